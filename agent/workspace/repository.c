/* Questions that only git can answer about a copy. Its configuration is not ours, so git runs in a
 * sandbox. */
#include "workspace/prepare.h"

#include "base/files.h"
#include "core/text.h"
#include "workspace/originals.h"

#define MAX_ROOTS 16
#define MAX_CHANGE_BYTES (4U << 20)
/* Of committed files that the working tree has in another form, or not at all. */
#define MAX_FETCHED_FILES 1000
#define MAX_FETCHED_BYTES (16U << 20)

#define INCLUDE(name) ".incbin \"agent/workspace/scripts/" name ".sh\"\n"
#define SCRIPT(name, parts)                                                                        \
    __asm__(".pushsection .rodata\n" #name ":\n" parts ".byte 0\n.popsection");                    \
    extern const char(name)[] __attribute__((visibility("hidden")))

SCRIPT(survey_script, INCLUDE("prelude") INCLUDE("survey"));
SCRIPT(blobs_script, INCLUDE("prelude") INCLUDE("blobs"));
SCRIPT(change_script, INCLUDE("prelude") INCLUDE("change"));
SCRIPT(filter_script, INCLUDE("filter"));

struct fetch { /* The arguments of blobs.sh. */
    struct strings arguments;
    size_t files;
    uint64_t bytes;
};

enum status copy_run_script(const struct copy *copy, const char *script,
                            const struct strings *arguments, struct process_result *answer,
                            struct error *err)
{
    const struct patch_config *config = copy->config;
    struct strings argv = {0};
    strings_add_all(&argv, (const char *const[]){"/bin/sh", "-c", script, "sh", NULL});
    strings_add_all(&argv, strings_view(arguments));
    enum status st =
        argv.failed || arguments->failed
            ? error_no_memory(err)
            : config->run_sandboxed(config->context, copy->start, strings_view(&argv), answer, err);
    strings_free(&argv);
    return st;
}

static struct bytes first_error(const struct process_result *answer)
{
    struct bytes said = buffer_view(&answer->err);
    struct bytes line;
    return bytes_take_line(&said, &line) ? line : bytes_str("it was stopped");
}

static void read_commit_id(struct bytes text, char out[PATCH_COMMIT_ID_SIZE])
{
    uint8_t id[PATCH_COMMIT_ID_SIZE / 2];
    text = bytes_trim(text);
    bool valid = hex_decode(text, id, 20) || hex_decode(text, id, sizeof id);
    if (!valid || !bytes_to_string(text, out, PATCH_COMMIT_ID_SIZE))
        out[0] = '\0';
}

static void read_roots(struct bytes lines, struct strings *roots)
{
    char id[PATCH_COMMIT_ID_SIZE];
    for (struct bytes line; roots->count < MAX_ROOTS && bytes_take_line(&lines, &line);) {
        read_commit_id(line, id);
        if (id[0] != '\0')
            strings_add(roots, id);
    }
}

static struct bytes take_item(struct bytes *answer)
{
    struct bytes item;
    return bytes_take_until(answer, '\0', &item) ? item : (struct bytes){0};
}

static struct tree_entry *find_file(const struct copy *copy, const char *folder, struct bytes name)
{
    struct path path = path_format("%s%.*s", folder, (int)name.len, (const char *)name.ptr);
    struct tree_entry *entry = tree_find(copy->tree, path.text);
    /* A submodule is listed as its folder. */
    return entry != NULL ? entry : tree_find(copy->tree, path_join(path.text, ".git").text);
}

static void read_ignore_settings(struct copy *copy, struct bytes *answer)
{
    copy->snapshot->ignore_case = bytes_is(take_item(answer), "true\n");
    struct bytes unread = take_item(answer);
    struct bytes file;
    if (bytes_take_line(&unread, &file)) {
        copy->snapshot->lacks_excludes = true;
        copy_note(copy,
                  "the project's git settings name %s, which steps cannot read: the patch will "
                  "delete no untracked file",
                  tree_base_name(path_format("%.*s", BYTES_ARG(file)).text));
    }
    buffer_clear(&copy->user_excludes);
    buffer_append(&copy->user_excludes, take_item(answer));
}

/* Takes items up to an empty one, and returns them with their NULs. */
static struct bytes take_list(struct bytes *answer)
{
    struct bytes whole = *answer;
    while (take_item(answer).len > 0)
        continue;
    struct bytes list = bytes_before(whole, *answer);
    list.len -= list.len > 0;
    return list;
}

static void read_storage(struct copy_git *git, struct bytes *answer)
{
    git->settings = take_list(answer);
    git->user_attributes = take_item(answer);
    git->info_attributes = take_item(answer);
    git->index = take_list(answer);
}

/* The line is "MODE blob ID SIZE\tPATH", with the size padded by spaces. */
bool copy_take_blob(struct bytes *line, struct bytes *id, uint64_t *size)
{
    struct bytes mode, digits;
    return bytes_take_until(line, ' ', &mode) && bytes_skip_prefix(line, "blob ") &&
           bytes_take_until(line, ' ', id) && bytes_take_until(line, '\t', &digits) &&
           bytes_to_u64(bytes_trim(digits), size);
}

static void read_committed(struct copy *copy, const char *folder, struct bytes line,
                           struct fetch *fetch, struct buffer *ids)
{
    struct bytes id;
    uint64_t size = 0;
    if (!copy_take_blob(&line, &id, &size))
        return;
    const struct tree_entry *entry = find_file(copy, folder, line);
    struct origin blob = {.kind = id.len == 2 * HASH_BYTES ? ORIGIN_BLOB_SHA256 : ORIGIN_BLOB_SHA1};
    bool is_searched = size <= COMMITTED_MAX_FILE_BYTES;
    if (entry != NULL && entry->tracked && entry->size == size &&
        hex_decode(id, blob.id.bytes, origin_id_bytes(blob.kind))) {
        size_t index = (size_t)(entry - copy->tree->entries);
        copy->snapshot->origins[index] = blob;
        if (is_searched)
            committed_add_file(copy->start->committed, index, &blob);
    } else if (is_searched && fetch->files < MAX_FETCHED_FILES &&
               fetch->bytes + size <= MAX_FETCHED_BYTES) {
        buffer_printf(ids, "%.*s\n", BYTES_ARG(id));
        fetch->files++;
        fetch->bytes += size;
    }
}

static void read_lists(struct copy *copy, const char *folder, struct bytes *answer,
                       struct fetch *fetch, struct buffer *ids)
{
    struct bytes item;
    struct tree_entry *entry;
    while ((item = take_item(answer)).len > 0)
        if ((entry = find_file(copy, folder, item)) != NULL)
            entry->tracked = true;
    struct bytes head = take_list(answer);
    if (*folder == '\0')
        copy->git.head = head;
    while (ids != NULL && (item = take_item(&head)).len > 0)
        read_committed(copy, folder, item, fetch, ids);
    while ((item = take_item(answer)).len > 0)
        if ((entry = find_file(copy, folder, item)) != NULL && !entry->tracked)
            entry->ignored = true;
    while ((item = take_item(answer)).len > 0)
        if ((entry = find_file(copy, folder, item)) != NULL)
            entry->filtered = true;
}

enum status copy_read_blobs(const struct copy *copy, const struct strings *arguments,
                            struct process_result *answer, struct error *err)
{
    return copy_run_script(copy, blobs_script, arguments, answer, err);
}

bool copy_take_content(struct bytes *answer, struct bytes *id, struct bytes *content)
{
    struct bytes header; /* "ID blob SIZE", "ID missing", or the empty line after a blob. */
    uint64_t size = 0;
    while (bytes_take_line(answer, &header))
        if (bytes_take_until(&header, ' ', id) && bytes_skip_prefix(&header, "blob "))
            return bytes_to_u64(header, &size) && bytes_take(answer, size, content);
    return false;
}

static enum status fetch_committed(struct copy *copy, const struct fetch *fetch, struct error *err)
{
    struct process_result answer = {0};
    enum status st = copy_read_blobs(copy, &fetch->arguments, &answer, err);
    struct bytes rest = buffer_view(&answer.out), id, content;
    while (copy_take_content(&rest, &id, &content))
        committed_add_text(copy->start->committed, content);
    process_result_free(&answer);
    return st;
}

/* scripts/survey.sh describes the answer. */
static enum status read_survey(struct copy *copy, const char *const *folders, struct bytes answer,
                               struct error *err)
{
    struct fetch fetch = {0};
    struct buffer ids = {0};
    read_commit_id(take_item(&answer), copy->start->head);
    read_roots(take_item(&answer), &copy->start->roots);
    read_ignore_settings(copy, &answer);
    read_storage(&copy->git, &answer);
    for (; *folders != NULL; folders++) {
        const struct tree_entry *git = find_file(copy, *folders, bytes_str(".git"));
        bool is_part_of_project = **folders == '\0' || (git != NULL && git->tracked);
        buffer_clear(&ids);
        read_lists(copy, *folders, &answer, &fetch, is_part_of_project ? &ids : NULL);
        if (ids.len > 0)
            strings_add_all(&fetch.arguments,
                            (const char *const[]){*folders, buffer_str(&ids), NULL});
    }
    enum status st = fetch.files > 0 ? fetch_committed(copy, &fetch, err) : ST_OK;
    buffer_free(&ids);
    strings_free(&fetch.arguments);
    return st;
}

static void take_user_settings(struct copy *copy)
{
    const struct user_git *user = copy->config->user_git;
    buffer_append(&copy->user_excludes, buffer_view(&user->files[USER_GIT_EXCLUDES]));
    copy->snapshot->ignore_case = user->ignore_case;
    copy->snapshot->lacks_excludes = user->problems.count > 0;
    if (user->problems.count > 0)
        copy_note(
            copy,
            "steps lack some of your git settings, so the patch will delete no untracked file: %s",
            user->problems.items[0]);
}

enum status copy_survey(struct copy *copy, struct error *err)
{
    struct strings folders = {0}; /* Those with a .git. Each is empty or ends in a slash. */
    for (size_t i = 0; i < copy->tree->count; i++) {
        const char *path = copy->tree->entries[i].path;
        if (copy->tree->entries[i].mode == TREE_PRUNED)
            strings_printf(&folders, "%.*s", (int)(tree_base_name(path) - path), path);
    }
    strings_sort(&folders); /* A repository comes before its submodules. */
    struct strings arguments = {0};
    strings_add(&arguments, filter_script);
    strings_printf(&arguments, "%.*s", BYTES_ARG(buffer_view(&copy->config->user_git->filters)));
    strings_add_all(&arguments, strings_view(&folders));
    take_user_settings(copy);

    struct process_result answer = {0};
    enum status st = folders.failed ? error_no_memory(err) : ST_OK;
    if (st == ST_OK && folders.count > 0)
        st = copy_run_script(copy, survey_script, &arguments, &answer, err);
    if (st == ST_OK && answer.exit_status != 0)
        st = error_set(err, ST_IO, "git cannot list the files: %.*s",
                       BYTES_ARG(first_error(&answer)));
    if (st == ST_OK && answer.err.len > 0 && tree_find(copy->tree, ".git") != NULL)
        copy_note(copy, "git cannot read all of the copy: %.*s", BYTES_ARG(first_error(&answer)));
    if (st == ST_OK && folders.count > 0)
        st = read_survey(copy, strings_view(&folders), buffer_view(&answer.out), err);
    copy->git.answer = answer.out;
    answer.out = (struct buffer){0};
    process_result_free(&answer);
    strings_free(&arguments);
    strings_free(&folders);
    return st == ST_OK ? buffer_check(&copy->user_excludes, err) : st;
}

static enum status keep_change(struct patch_start *start, struct bytes answer, struct error *err)
{
    struct bytes id;
    if (bytes_take_line(&answer, &id))
        read_commit_id(id, start->base);
    buffer_append(&start->change, utf8_cut(answer, MAX_CHANGE_BYTES));
    if (answer.len > MAX_CHANGE_BYTES)
        buffer_append_str(&start->change, "\n[The rest of the change is not shown.]\n");
    return buffer_check(&start->change, err);
}

enum status copy_read_change(struct copy *copy, struct error *err)
{
    const char *base = copy->config->base;
    if (copy->start->head[0] == '\0')
        return error_set(err, ST_USAGE,
                         "--base needs the top folder of a git repository with a commit, and %s "
                         "is not one",
                         copy->config->source);
    struct process_result answer = {0};
    struct strings arguments = {0};
    strings_add(&arguments, base);
    enum status st = copy_run_script(copy, change_script, &arguments, &answer, err);
    strings_free(&arguments);
    if (st == ST_OK && answer.exit_status == 3)
        st =
            error_set(err, ST_USAGE, "--base: %s has no commit \"%s\"", copy->config->source, base);
    else if (st == ST_OK && answer.exit_status == 4)
        st = error_set(
            err, ST_USAGE,
            "--base: this is a partial clone that lacks files of \"%s\", and the sandbox cannot "
            "fetch them. To fetch them, run this in %s: git diff --merge-base %s >/dev/null",
            base, copy->config->source, base);
    else if (st == ST_OK && answer.exit_status != 0)
        st = error_set(err, ST_IO, "--base: git diff: %.*s", BYTES_ARG(first_error(&answer)));
    if (st == ST_OK)
        st = keep_change(copy->start, buffer_view(&answer.out), err);
    process_result_free(&answer);
    return st;
}
