/* What a user would not expect a step to read, although it lies in the workspace. */
#include "workspace/prepare.h"

#include "base/beneath.h"
#include "base/io.h"
#include "base/url.h"
#include "workspace/credentials.h"
#include "workspace/workspace.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#define MAX_SCRUBBED_BYTES (64U << 20)
#define MAX_NAMED 10

static enum status list(struct copy *copy, const char *path, const char *reason, struct error *err)
{
    if (json_array_size(copy->left_out) < MAX_NAMED)
        copy_note(copy, "left out of the copy: %s (%s)", path, reason);
    else if (json_array_size(copy->left_out) == MAX_NAMED)
        copy_note(copy, "the run's record lists what else was left out");
    json_t *item = json_pack("{s:o, s:s}", "path", json_text_of(bytes_str(path)), "reason", reason);
    return json_array_append_new(copy->left_out, item) == 0 ? ST_OK : error_no_memory(err);
}

static enum status drop(struct copy *copy, struct tree_entry *entry, const char *reason,
                        struct error *err)
{
    enum status st = tree_remove(copy->root, entry, err);
    return st == ST_OK ? list(copy, entry->path, reason, err) : st;
}

static enum status scrub(struct copy *copy, struct tree_entry *entry,
                         void (*scrubber)(struct bytes, struct buffer *), struct error *err)
{
    if (entry->size > MAX_SCRUBBED_BYTES)
        return drop(copy, entry, "too large to search for git credentials", err);
    struct buffer before = {0};
    struct buffer after = {0};
    enum status st = tree_read(copy->root, entry, &before, err);
    scrubber(buffer_view(&before), &after);
    if (st == ST_OK && !bytes_equal(buffer_view(&before), buffer_view(&after))) {
        st = tree_rewrite(copy->root, entry, &after, err);
        if (st == ST_OK)
            st = list(copy, entry->path, "the git credentials in it", err);
    }
    buffer_free(&after);
    buffer_free(&before);
    return st;
}

static enum status clean_git_file(struct copy *copy, struct tree_entry *entry, size_t folder_len,
                                  struct error *err)
{
    const char *inside = entry->path + folder_len;
    const char *name = tree_base_name(inside);
    if (entry->mode != TREE_FILE && entry->mode != TREE_EXECUTABLE)
        return ST_OK;
    if (strstr(inside, "/logs/") != NULL || strcmp(name, "FETCH_HEAD") == 0)
        return scrub(copy, entry, url_scrub, err);
    if (strstr(inside, "/refs/") != NULL || strstr(inside, "/hooks/") != NULL)
        return ST_OK; /* A branch may have any name. */
    if (strstr(name, "credential") != NULL)
        return drop(copy, entry, "git credentials", err);
    if (strstr(name, "config") != NULL)
        return scrub(copy, entry, credentials_scrub_config, err);
    return ST_OK;
}

static enum status clean_git_folder(struct copy *copy, const char *folder, struct error *err)
{
    int fd = beneath_open(copy->root, folder, O_PATH | O_DIRECTORY);
    if (fd < 0 && errno == ENOTDIR) /* A .git file or link. */
        return ST_OK;
    io_close(&fd);
    struct tree files = {0};
    enum status st = tree_list(copy->root, folder, "objects", &files, err);
    for (size_t i = 0; st == ST_OK && i < files.count; i++)
        st = clean_git_file(copy, &files.entries[i], strlen(folder), err);
    tree_free(&files);
    return st;
}

static enum status clean_file(struct copy *copy, struct tree_entry *entry, struct error *err)
{
    const char *name = tree_base_name(entry->path);
    if (entry->mode == TREE_PRUNED)
        return clean_git_folder(copy, entry->path, err);
    if (entry->tracked || entry->mode == TREE_TOO_DEEP)
        return ST_OK;
    if (strncmp(name, ".env", strlen(".env")) == 0)
        return drop(copy, entry, "an untracked .env file", err);
    if (strcmp(name, ".git-credentials") == 0 || strcmp(name, ".netrc") == 0)
        return drop(copy, entry, "git credentials", err);
    if (strcmp(name, ".gitconfig") != 0 || entry->mode == TREE_LINK)
        return ST_OK;
    entry->ignored = true;
    return scrub(copy, entry, credentials_scrub_config, err);
}

/* Lists the hidden paths, which workspace_create() has already left out. */
static enum status list_hidden(struct copy *copy, struct error *err)
{
    const char *source = workspace_source(copy->start->workspace);
    size_t len = strlen(source);
    enum status st = ST_OK;
    for (size_t i = 0; st == ST_OK && i < copy->config->hidden_count; i++) {
        char *path = realpath(copy->config->hidden[i], NULL);
        if (path != NULL && strncmp(path, source, len) == 0 && path[len] == '/')
            st = list(copy, path + len + 1, "the agent's own", err);
        free(path);
    }
    uint64_t skipped = workspace_totals(copy->start->workspace).left_out;
    if (skipped > json_array_size(copy->left_out))
        copy_note(copy, "left out of the copy: %zu unreadable or special files",
                  (size_t)skipped - json_array_size(copy->left_out));
    return st;
}

enum status copy_leave_out(struct copy *copy, struct error *err)
{
    enum status st = list_hidden(copy, err);
    for (size_t i = 0; st == ST_OK && i < copy->tree->count; i++)
        st = clean_file(copy, &copy->tree->entries[i], err);
    return st;
}
