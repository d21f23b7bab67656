#include "commands/copies.h"

#include "base/clock.h"
#include "base/home.h"
#include "base/json_text.h"
#include "base/program.h"
#include "core/blob.h"
#include "core/dcbor.h"
#include "core/evidence.h"
#include "core/names.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define ERASED "(erased)"
#define WAIT_MS 2000 /* For a hook's events to be delivered, or a sealed run's process to end. */
#define PAUSE_MS 10
#define FILE_MAX_BYTES (SIZE_MAX / 2)
#define ROW_ID_DIGITS 12 /* These two are as base/row.h writes a row. */
#define ROW_FACT_COLUMNS 4
#define DRAFT_DIGITS 8

static struct path run_folder(const struct copies *copies)
{
    return path_format("%s/" RECORDER_RUNS_FOLDER "/%s", copies->home, copies->run);
}

static struct path run_file(const struct copies *copies, const char *name)
{
    return path_join(run_folder(copies).text, name);
}

static struct path task_path(const struct copies *copies)
{
    return path_format("%s/" TASKS_FOLDER "/%s" TASK_FILE_SUFFIX, copies->home, copies->run);
}

/* Whether it has no commits, as the spool of a reported run has none once all are delivered. */
static bool spool_is_empty(struct bytes spool)
{
    struct bytes skipped;
    uint64_t type, len;
    if (!bytes_skip_prefix(&spool, SPOOL_VERSION_LINE) ||
        !bytes_take(&spool, 2 * (size_t)SPOOL_MARK_BYTES, &skipped))
        return false;
    while (!bytes_all_zero(spool))
        if (!bytes_take_be(&spool, 1, &type) || (type != SPOOL_HEADER && type != SPOOL_DELIVERED) ||
            !bytes_take_be(&spool, sizeof len, &len) || len > spool.len ||
            !bytes_take(&spool, (size_t)len + HASH_BYTES, &skipped))
            return false;
    return true;
}

/* A spool is never changed here: it may hold the only copy of signed evidence. */
static enum status check_spool(const struct copies *copies, struct error *err)
{
    struct path path = path_format("%s/" RECORDER_SPOOL_FOLDER "/%s", copies->home, copies->run);
    struct buffer spool = {0};
    enum status st = file_read(path.text, COMMIT_MAX_BYTES, &spool, err);
    if (st == ST_TOO_BIG || (st == ST_OK && !spool_is_empty(buffer_view(&spool))))
        st = error_set(
            err, ST_CONFLICT,
            "%s holds commits that the agent has to deliver, as its next run does (such as "
            "\"nightlog-agent exec true\")",
            path.text);
    buffer_free(&spool);
    return st == ST_NOT_FOUND ? ST_OK : st;
}

/* *out is NULL if the file is not JSON. The caller owns it. */
static enum status read_task(const struct copies *copies, json_t **out, struct error *err)
{
    struct buffer text = {0};
    enum status st = file_read(task_path(copies).text, FILE_MAX_BYTES, &text, err);
    *out = st == ST_OK ? json_text_parse(buffer_view(&text), NULL) : NULL;
    buffer_free(&text);
    return st;
}

static const json_t *finish_time(const json_t *task)
{
    return json_object_get(json_object_get(task, "status"), "finished");
}

bool copies_has_ended_task(const struct copies *copies)
{
    json_t *task;
    struct error ignored;
    bool ended = read_task(copies, &task, &ignored) == ST_OK && json_is_integer(finish_time(task));
    json_decref(task);
    return ended;
}

/* Until a task has finished, `serve` may write its file again from memory. */
static enum status check_task(const struct copies *copies, const json_t *task, struct error *err)
{
    if (json_is_null(finish_time(task)) && file_is_locked(path_join(copies->home, TASKS_LOCK).text))
        return error_set(err, ST_CONFLICT, "the service has to finish or cancel its task");
    return ST_OK;
}

static enum status try_lock(struct copies *copies, struct error *err)
{
    struct path folder = run_folder(copies);
    copies->lock_fd = open(folder.text, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (copies->lock_fd < 0 && errno != ENOENT)
        return error_system(err, errno, "open %s", folder.text);
    if (copies->lock_fd >= 0 && flock(copies->lock_fd, LOCK_EX | LOCK_NB) != 0)
        return errno == EWOULDBLOCK ? error_set(err, ST_CONFLICT, "it is running, and has to end")
                                    : error_system(err, errno, "lock %s", folder.text);
    json_t *task = NULL;
    enum status st = check_spool(copies, err);
    if (st == ST_OK && read_task(copies, &task, err) == ST_OK)
        st = check_task(copies, task, err);
    json_decref(task);
    return st;
}

void copies_open(struct copies *copies, const char *home, const char *run,
                 const struct table *blobs)
{
    bool whole = blobs == NULL;
    *copies = (struct copies){.home = home,
                              .run = run,
                              .blobs = blobs,
                              .rows.value_size = sizeof(bool),
                              .erases_task = whole,
                              .erases_answer = whole,
                              .erases_reason = whole,
                              .erases_patch = whole,
                              .erases_withheld = whole};
    uint64_t until_ms = clock_steady_ms() + WAIT_MS;
    while ((copies->busy.status = try_lock(copies, &copies->busy)) != ST_OK) {
        io_close(&copies->lock_fd);
        if (copies->busy.status != ST_CONFLICT || clock_steady_ms() >= until_ms)
            break;
        clock_sleep_ms(PAUSE_MS);
    }
}

void copies_close(struct copies *copies)
{
    io_close(&copies->lock_fd);
    table_free(&copies->rows);
    buffer_free(&copies->reason);
}

static bool read_patch_hash(const struct commit *commit, const char *field, struct hash *out)
{
    struct bytes value;
    return bytes_is(commit->kind, KIND_PATCH) && dcbor_get_bytes(commit->body, field, &value) &&
           bytes_take_copy(&value, HASH_BYTES, out->bytes);
}

static size_t withheld_hashes(const struct commit *commit, struct hash out[2])
{
    size_t count = read_patch_hash(commit, FIELD_WITHHELD, out);
    return count + read_patch_hash(commit, FIELD_WITHHELD_MANIFEST, out + count);
}

size_t erasable_hashes(const struct commit *commit, struct hash out[ERASABLE_MAX])
{
    struct blob_ref refs[COMMIT_MAX_BLOBS];
    size_t count = commit_blobs(commit, refs);
    for (size_t i = 0; i < count; i++)
        out[i] = refs[i].hash;
    return count + withheld_hashes(commit, out + count);
}

static bool loses_any(const struct copies *copies, const struct hash *hashes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (table_find(copies->blobs, &hashes[i]) != NULL)
            return true;
    return false;
}

static bool loses_blob(const struct copies *copies, const struct commit *commit, const char *name)
{
    struct blob_ref ref;
    return commit_find_blob(commit, name, &ref) && loses_any(copies, &ref.hash, 1);
}

static enum status note_row(struct copies *copies, const struct hash *id, bool loses_text,
                            struct error *err)
{
    struct hash key = hash_bytes(bytes_of(hash_hex(id).text, ROW_ID_DIGITS));
    bool *value = table_put(&copies->rows, &key);
    if (value == NULL)
        return error_no_memory(err);
    *value |= loses_text;
    return ST_OK;
}

enum status copies_note(struct copies *copies, const struct commit *commit, struct error *err)
{
    struct hash hashes[ERASABLE_MAX];
    struct bytes reason;
    copies->in_log = true;
    copies->sealed = bytes_is(commit->kind, KIND_SEAL);
    copies->has_withheld |= read_patch_hash(commit, FIELD_WITHHELD, &copies->withheld);
    if (copies->sealed && dcbor_get_text(commit->body, FIELD_REASON, &reason))
        buffer_append(&copies->reason, reason);
    if (copies->blobs == NULL || !loses_any(copies, hashes, erasable_hashes(commit, hashes)))
        return note_row(copies, &commit->id, false, err);

    copies->erases_task |= bytes_is(commit->kind, KIND_TASK);
    copies->erases_patch |= bytes_is(commit->kind, KIND_PATCH);
    copies->erases_withheld |= loses_any(copies, hashes, withheld_hashes(commit, hashes));
    if (copies->sealed) {
        copies->erases_answer = loses_blob(copies, commit, BLOB_NAME_ANSWER);
        copies->erases_reason = loses_blob(copies, commit, BLOB_NAME_QUOTED);
    }
    /* A row of several commits has the ID of its first. */
    struct evidence evidence = evidence_read(commit, false);
    if (evidence.part == EVIDENCE_LATER && note_row(copies, &evidence.continues, true, err))
        return error_status(err);
    return note_row(copies, &commit->id, true, err);
}

struct row {
    struct bytes facts; /* Time, step, class and outcome, with the spaces after them. */
    struct bytes id;    /* "sha256:…" */
    const bool *noted;  /* Its value in copies->rows, or NULL if the run has no such commit. */
};

/* False for what a crash has left of a line. */
static bool parse_row(const struct copies *copies, struct bytes line, struct row *out)
{
    struct bytes rest = line, skipped, digits;
    for (int column = 1; column <= ROW_FACT_COLUMNS + 1; column++) {
        const uint8_t *gap = rest.len > 0 ? memmem(rest.ptr, rest.len, "  ", 2) : NULL;
        if (gap == NULL || !bytes_take(&rest, (size_t)(gap - rest.ptr) + 2, &skipped))
            return false;
        if (column == ROW_FACT_COLUMNS)
            out->facts = bytes_before(line, rest);
    }
    out->id = rest;
    if (!bytes_skip_prefix(&rest, "sha256:") || !bytes_take(&rest, ROW_ID_DIGITS, &digits) ||
        !bytes_is(rest, "…"))
        return false;
    struct hash key = hash_bytes(digits);
    out->noted = table_find(&copies->rows, &key);
    return true;
}

static bool has_foreign_rows(const struct copies *copies, struct bytes provenance)
{
    bool has_rows = false;
    struct row row;
    for (struct bytes line; bytes_take_line(&provenance, &line);) {
        if (!parse_row(copies, line, &row))
            continue;
        if (row.noted != NULL)
            return false;
        has_rows = true;
    }
    return has_rows;
}

static bool has_foreign_patch(const struct copies *copies)
{
    struct buffer blob = {0};
    struct error ignored;
    bool is_there =
        !file_read(run_file(copies, PATCH_WITHHELD_SALT).text, BLOB_SALT_BYTES, &blob, &ignored) &&
        !file_read(run_file(copies, PATCH_WITHHELD_FILE).text, FILE_MAX_BYTES, &blob, &ignored);
    struct hash hash = blob_hash(buffer_view(&blob));
    buffer_free(&blob);
    return is_there && !(copies->has_withheld && hash_equal(&hash, &copies->withheld));
}

/* The file stays, with a line for each finding, as an empty one stands for a clean run. */
static enum status clear_provenance(const struct copies *copies, struct bytes old,
                                    struct error *err)
{
    struct buffer text = {0};
    struct row row;
    for (struct bytes rest = old, line; bytes_take_line(&rest, &line);) {
        if (!parse_row(copies, line, &row))
            continue;
        if (copies->blobs == NULL || (row.noted != NULL && *row.noted))
            buffer_printf(&text, "%.*s" ERASED "  %.*s\n", BYTES_ARG(row.facts), BYTES_ARG(row.id));
        else
            buffer_printf(&text, "%.*s\n", BYTES_ARG(line));
    }
    enum status st = buffer_check(&text, err);
    if (st == ST_OK && !bytes_equal(buffer_view(&text), old))
        st = file_replace(&io_system, run_file(copies, RECORDER_PROVENANCE_FILE).text,
                          buffer_view(&text), 0600, err);
    buffer_free(&text);
    return st;
}

static bool has_suffix(const char *name, const char *suffix)
{
    size_t len = strlen(name), suffix_len = strlen(suffix);
    return len >= suffix_len && strcmp(name + len - suffix_len, suffix) == 0;
}

/* Idempotency records hold only hashes. Without them, a retry would record the content again. */
static bool is_run_copy(const struct copies *copies, const char *name)
{
    static const char *const kept[] = {RECORDER_PROVENANCE_FILE, IDEMPOTENCY_FOLDER, NULL};
    static const char *const withheld[] = {PATCH_WITHHELD_FILE, PATCH_WITHHELD_SALT,
                                           PATCH_WITHHELD_LOOKALIKES, PATCH_WITHHELD_MANIFEST,
                                           NULL};
    if (copies->blobs == NULL)
        return !strings_contain(kept, name);
    return has_suffix(name, FILE_DRAFT_SUFFIX) ||
           (copies->erases_withheld && strings_contain(withheld, name));
}

/* What a crash left of the task's file, or what `serve` set aside. */
static bool is_task_copy(const struct copies *copies, const char *name)
{
    struct bytes rest = bytes_str(name), digits;
    return bytes_skip_prefix(&rest, copies->run) && bytes_skip_prefix(&rest, TASK_FILE_SUFFIX) &&
           (bytes_is(rest, TASK_DAMAGED_SUFFIX) ||
            (bytes_skip_prefix(&rest, ".") && bytes_take(&rest, DRAFT_DIGITS, &digits) &&
             bytes_is(rest, FILE_DRAFT_SUFFIX)));
}

static bool is_in_trash(const struct copies *copies, const char *name)
{
    struct bytes rest = bytes_str(name);
    return bytes_skip_prefix(&rest, copies->run) && bytes_skip_prefix(&rest, TRASH_MARK);
}

static enum status remove_copies(const struct copies *copies, const char *folder,
                                 bool (*is_copy)(const struct copies *, const char *),
                                 struct error *err)
{
    struct strings names;
    enum status st = folder_list(folder, "", &names, err);
    if (st != ST_OK)
        return st == ST_NOT_FOUND ? ST_OK : st;
    for (size_t i = 0; st == ST_OK && i < names.count; i++) {
        const char *name = names.items[i];
        struct path path = path_join(folder, name);
        if (!is_copy(copies, name))
            continue;
        if (!folder_remove(path.text))
            st = error_system(err, errno, "remove %s", path.text);
        else if (strcmp(name, PATCH_WITHHELD_FILE) == 0 || strcmp(name, PATCH_UNSAVED_FOLDER) == 0)
            program_say("removed %s", path.text);
    }
    strings_free(&names);
    int code = st == ST_OK ? io_system.sync_folder(NULL, folder) : 0;
    return code == 0 ? st : error_system(err, code, "sync %s", folder);
}

/* A home that writes to several logs may have used the name for a run in another. */
static enum status clear_run_folder(const struct copies *copies, struct error *err)
{
    struct path folder = run_folder(copies);
    struct buffer provenance = {0};
    enum status st = file_read(run_file(copies, RECORDER_PROVENANCE_FILE).text, FILE_MAX_BYTES,
                               &provenance, err);
    if (st != ST_OK && st != ST_NOT_FOUND)
        goto out;
    if (has_foreign_rows(copies, buffer_view(&provenance)) || has_foreign_patch(copies)) {
        program_say("%s stays: its findings or its patch are not those that this run signed. "
                    "Remove it yourself, unless it is of another log's run",
                    folder.text);
        st = ST_OK;
        goto out;
    }
    st = clear_provenance(copies, buffer_view(&provenance), err);
    if (st == ST_OK)
        st = remove_copies(copies, folder.text, is_run_copy, err);
    if (st == ST_OK && path_exists(run_file(copies, PATCH_WITHHELD_FILE).text))
        program_say("the withheld patch of the run %s stays; to remove it, erase sha256:%s",
                    copies->run, hash_hex(&copies->withheld).text);
out:
    buffer_free(&provenance);
    return st;
}

/* False if memory ran out. */
static bool clear_status(const struct copies *copies, json_t *status)
{
    json_t *cleared = json_pack("{sn}", "progress");
    int failed = 0;
    if (copies->erases_task)
        failed |=
            json_object_update_new(cleared, json_pack("{ss sn}", "task", ERASED, "workspace"));
    if (copies->erases_answer)
        failed |= json_object_set_new(cleared, "answer", json_null());
    if (copies->erases_reason)
        failed |= json_object_set_new(cleared, "reason",
                                      copies->reason.len > 0 ? json_text_string(&copies->reason)
                                                             : json_null());
    /* Its service was killed. With no request it cannot be queued, so the next one recovers it. */
    if (bytes_is(json_text_field(status, "state"), "queued"))
        failed |= json_object_set_new(cleared, "state", json_string("running"));
    return (json_object_update_new(status, cleared) | failed) == 0;
}

static enum status clear_task(const struct copies *copies, struct error *err)
{
    struct path path = task_path(copies);
    struct buffer text = {0};
    json_t *task;
    enum status st = read_task(copies, &task, err);
    if (st != ST_OK)
        return st == ST_NOT_FOUND ? ST_OK : st;
    json_t *status = json_object_get(task, "status");
    json_int_t version = json_integer_value(json_object_get(task, "version"));
    if (version > TASK_FILE_VERSION) {
        st = error_set(err, ST_NEWER, "%s needs a newer nightlog-logd", path.text);
    } else if (!json_is_object(status)) { /* It is damaged, so `serve` would set it aside. */
        if (!folder_remove(path.text))
            st = error_system(err, errno, "remove %s", path.text);
    } else {
        json_object_del(task, "request");
        json_text_append(&text, clear_status(copies, status) ? task : NULL);
        st = buffer_check(&text, err);
        if (st == ST_OK)
            st = file_replace(&io_system, path.text, buffer_view(&text), 0600, err);
        if (st == ST_OK) /* A service that has started meanwhile may have read the old file. */
            st = check_task(copies, task, err);
    }
    json_decref(task);
    buffer_free(&text);
    return st;
}

static bool is_latest_run_of(const struct copies *copies, const char *conversation)
{
    struct buffer text = {0};
    struct error ignored;
    bool found = file_read(conversation, PATH_MAX, &text, &ignored) == ST_OK;
    struct bytes rest = buffer_view(&text), line;
    found = found && bytes_take_line(&rest, &line) && bytes_take_line(&rest, &line) &&
            bytes_is(line, copies->run);
    buffer_free(&text);
    return found;
}

/* Removes the path of a hook's workspace, and its drafts. An open conversation keeps it, or else
 * its next event could choose another folder to change freely. */
static enum status clear_conversation(const struct copies *copies, struct error *err)
{
    struct path folder = path_join(copies->home, CONVERSATIONS_FOLDER);
    struct strings names;
    enum status st = folder_list(folder.text, "", &names, err);
    if (st != ST_OK)
        return st == ST_NOT_FOUND ? ST_OK : st;
    for (size_t i = 0; st == ST_OK && i < names.count; i++) {
        const char *name = names.items[i], *suffix = strstr(name, CONVERSATION_WORKSPACE_SUFFIX);
        struct path path = path_join(folder.text, name);
        if (suffix == NULL ||
            !is_latest_run_of(copies,
                              path_format("%s/%.*s", folder.text, (int)(suffix - name), name).text))
            continue;
        if (!copies->sealed)
            program_say("%s stays: the rules need the path of the conversation's project. Erase "
                        "again once it has ended",
                        path.text);
        else if (unlink(path.text) != 0 && errno != ENOENT)
            st = error_system(err, errno, "remove %s", path.text);
    }
    strings_free(&names);
    int code = st == ST_OK ? io_system.sync_folder(NULL, folder.text) : 0;
    return code == 0 ? st : error_system(err, code, "sync %s", folder.text);
}

/* These hold the user's own files as they were before `apply`, perhaps the only copy. */
static void say_journals(const struct copies *copies)
{
    struct path top = path_join(copies->home, JOURNALS_FOLDER);
    struct strings journals, names;
    struct error ignored;
    if (folder_list(top.text, "", &journals, &ignored) != ST_OK)
        return;
    for (size_t i = 0; i < journals.count; i++) {
        struct path journal = path_join(top.text, journals.items[i]);
        if (folder_list(journal.text, "", &names, &ignored) != ST_OK)
            continue;
        for (size_t k = 0; k < names.count; k++) {
            const char *run = strchr(names.items[k], '-'), *end = strrchr(names.items[k], '.');
            if (run != NULL && end != NULL && end > run &&
                bytes_is(bytes_of(run + 1, (size_t)(end - run - 1)), copies->run))
                program_say("%s/%s stays: it has the patch's paths, and your own files that "
                            "\"apply\" replaced. Remove it once you will not need --undo",
                            journal.text, names.items[k]);
        }
        strings_free(&names);
    }
    strings_free(&journals);
}

enum status copies_clear(const struct copies *copies, struct error *err)
{
    *err = copies->busy;
    enum status st = err->status;
    if (st == ST_OK && copies->in_log)
        st = clear_run_folder(copies, err);
    if (st == ST_OK)
        st = remove_copies(copies, path_join(copies->home, TRASH_FOLDER).text, is_in_trash, err);
    if (st == ST_OK && copies->erases_task)
        st = clear_conversation(copies, err);
    if (st == ST_OK)
        st = clear_task(copies, err);
    if (st == ST_OK)
        st = remove_copies(copies, path_join(copies->home, TASKS_FOLDER).text, is_task_copy, err);
    if (st != ST_OK)
        return error_set(err, st, "the home still has copies of the run %s: %s. Then erase again",
                         copies->run, err->message);
    if (copies->erases_patch)
        say_journals(copies);
    return ST_OK;
}
