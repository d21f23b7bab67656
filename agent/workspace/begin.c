/* Makes the copy ready and keeps its starting state. */
#include "workspace/prepare.h"

#include "core/text.h"
#include "workspace/ignore.h"
#include "workspace/snapshot.h"
#include "workspace/workspace.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_EXCLUDES_BYTES (1U << 20)

void copy_note(struct copy *copy, const char *format, ...)
{
    char line[512];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    text_escape(&copy->start->notes, bytes_str(line));
    buffer_append_str(&copy->start->notes, "\n");
}

static bool tracks_node_modules(const struct tree *tree)
{
    for (size_t i = 0; i < tree->count; i++) {
        const struct tree_entry *entry = &tree->entries[i];
        if (entry->tracked && strstr(entry->path, "node_modules/") != NULL)
            return true;
    }
    return false;
}

/* Always ignore __pycache__ and node_modules. Many projects leave them to a global ignore file,
 * which this user may lack, or have no rules at all. Of two patterns, the later one decides. */
static enum status gather_excludes(const struct copy *copy, struct buffer *out, struct error *err)
{
    buffer_append_str(out, "__pycache__/\n");
    if (!tracks_node_modules(copy->tree))
        buffer_append_str(out, "node_modules/\n");
    struct bytes user = buffer_view(&copy->user_excludes);
    bytes_skip_prefix(&user, "\xef\xbb\xbf"); /* Git allows a byte-order mark, at the start. */
    buffer_append(out, user);
    buffer_append_str(out, user.len > 0 ? "\n" : "");
    int fd = tree_open(copy->root, ".git/info/exclude");
    if (fd < 0)
        return errno == ESTALE ? buffer_check(out, err)
                               : error_system(err, errno, "open .git/info/exclude");
    size_t len = 0;
    uint8_t *room = buffer_reserve(out, MAX_EXCLUDES_BYTES);
    int code = room != NULL ? io_read_at(fd, room, MAX_EXCLUDES_BYTES, 0, &len) : ENOMEM;
    out->len += len;
    close(fd);
    return code == 0 ? ST_OK : error_system(err, code, "read .git/info/exclude");
}

static enum status mark_ignored(const struct copy *copy, struct snapshot *snapshot,
                                struct error *err)
{
    struct git git;
    enum status st = gather_excludes(copy, &snapshot->excludes, err);
    if (st == ST_OK)
        st = git_open(path_join(copy->config->run_folder, SNAPSHOT_SCRATCH_FOLDER).text,
                      buffer_view(&snapshot->excludes), &git, err);
    if (st != ST_OK)
        return st;
    st = ignore_mark(&git, copy->root, copy->tree, snapshot->ignore_case, copy->tree, err);
    git_close(&git);
    for (size_t i = 0; i < copy->tree->count; i++) {
        struct tree_entry *entry = &copy->tree->entries[i];
        if (entry->mode == TREE_PRUNED || entry->mode == TREE_TOO_DEEP)
            entry->ignored = true;
    }
    return st;
}

static enum status describe(const struct copy *copy, struct error *err)
{
    struct patch_start *start = copy->start;
    json_t *value =
        json_pack("{s:o, s:O}", "path", json_text_of(bytes_str(workspace_source(start->workspace))),
                  "left_out", copy->left_out);
    json_text_append(&start->description, value);
    json_decref(value);
    return start->notes.failed ? error_no_memory(err) : buffer_check(&start->description, err);
}

static enum status prepare(struct copy *copy, struct snapshot *snapshot, struct error *err)
{
    enum status st = copy_import_history(copy, err);
    if (st == ST_OK &&
        (snapshot->origins = calloc(copy->tree->count + 1, sizeof *snapshot->origins)) == NULL)
        st = error_no_memory(err);
    if (st == ST_OK)
        st = copy_survey(copy, err);
    if (st == ST_OK)
        st = copy_leave_out(copy, err);
    if (st == ST_OK)
        st = copy_relocate(copy, err);
    if (st == ST_OK)
        st = copy_name_links(copy, err);
    if (st == ST_OK)
        st = mark_ignored(copy, snapshot, err);
    if (st == ST_OK)
        st = copy_save_git_state(copy, err);
    if (st == ST_OK)
        st = snapshot_save(snapshot, copy->config->run_folder, copy->root, err);
    if (st == ST_OK)
        st = committed_check(copy->start->committed, err);
    /* Last, because git may run the repository's filters: what they change is in the patch. */
    if (st == ST_OK && copy->config->base != NULL)
        st = copy_read_change(copy, err);
    if (st == ST_OK)
        st = copy_read_instructions(copy, err);
    if (st == ST_OK)
        st = tracker_open(copy->config->run_folder, copy->tree, copy->config->base == NULL,
                          &copy->start->tracker, err);
    return st == ST_OK ? describe(copy, err) : st;
}

static enum status prepare_copy(const struct patch_config *config, struct snapshot *snapshot,
                                struct patch_start *start, struct error *err)
{
    const char *path = workspace_path(start->workspace);
    struct bytes relative = bytes_str(path);
    if (!bytes_skip_prefix(&relative, config->run_folder) || !bytes_skip_prefix(&relative, "/"))
        return error_set(err, ST_IO, "%s is not in the run's folder", path);
    struct copy copy = {
        .config = config, .start = start, .tree = &snapshot->tree, .snapshot = snapshot};
    copy.root = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (copy.root < 0)
        return error_system(err, errno, "open %s", path);
    start->disk_bytes = workspace_totals(start->workspace).disk_bytes;
    copy.left_out = json_array();
    buffer_append(&snapshot->copy, relative);
    buffer_append_str(&snapshot->source, workspace_source(start->workspace));
    start->committed = committed_new(config->run_folder);
    enum status st = start->committed != NULL && !snapshot->source.failed
                         ? buffer_check(&snapshot->copy, err)
                         : error_no_memory(err);
    if (st == ST_OK)
        st = prepare(&copy, snapshot, err);
    json_decref(copy.left_out);
    buffer_free(&copy.user_excludes);
    buffer_free(&copy.git.answer);
    close(copy.root);
    return st;
}

enum status patch_begin(const struct patch_config *config, struct patch_start *out,
                        struct error *err)
{
    *out = (struct patch_start){0};
    struct path run_folder;
    if (realpath(config->run_folder, run_folder.text) == NULL)
        return error_system(err, errno, "open %s", config->run_folder);
    struct patch_config resolved = *config;
    resolved.run_folder = run_folder.text;
    struct path folder = path_join(run_folder.text, SNAPSHOT_COPY_FOLDER);
    struct snapshot snapshot = {0};
    struct workspace_config copying = {
        .source = config->source,
        .folder = folder.text,
        .excluded = config->hidden,
        .excluded_count = config->hidden_count,
        .owner = config->owner,
        .watcher = config->watcher,
        .listing = &snapshot.tree,
    };
    enum status st = git_require(err);
    if (st == ST_OK)
        st = workspace_create(&copying, &out->workspace, err);
    if (st == ST_OK)
        st = prepare_copy(&resolved, &snapshot, out, err);
    snapshot_free(&snapshot);
    if (st == ST_OK || out->workspace == NULL)
        return st;
    struct error later;
    bool destroyed = workspace_destroy(out->workspace, &later) == ST_OK;
    if (patch_discard(run_folder.text, &later) != ST_OK || !destroyed)
        st = error_wrap(err, "files are left in %s", run_folder.text);
    patch_start_free(out);
    *out = (struct patch_start){0};
    return st;
}

void patch_start_free(struct patch_start *start)
{
    buffer_free(&start->description);
    buffer_free(&start->notes);
    buffer_free(&start->change);
    buffer_free(&start->instructions);
    strings_free(&start->roots);
    committed_free(start->committed);
    start->committed = NULL;
    tracker_close(start->tracker);
    start->tracker = NULL;
}

enum status patch_discard(const char *run_folder, struct error *err)
{
    static const char *const folders[] = {SNAPSHOT_SCRATCH_FOLDER, SNAPSHOT_COPY_FOLDER,
                                          PATCH_SANDBOX_FOLDER};
    /* The starting state goes first. If it outlived half of the copy, recovery would make a patch
     * that deletes that half. */
    if (snapshot_remove(run_folder, err) != ST_OK)
        return error_status(err);
    if (!path_exists(path_join(run_folder, PATCH_WITHHELD_FILE).text))
        folder_remove(path_join(run_folder, PATCH_WITHHELD_LOOKALIKES).text);
    enum status st = ST_OK;
    for (size_t i = 0; i < COUNT_OF(folders); i++) /* One that stays must not keep the others. */
        if (workspace_remove_folder(path_join(run_folder, folders[i]).text, err) != ST_OK)
            st = error_status(err);
    return st;
}
