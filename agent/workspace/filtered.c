#include "workspace/filtered.h"

#include "base/beneath.h"
#include "workspace/originals.h"

#include <fcntl.h>
#include <string.h>

#define PREFIX_BYTES 64

/* How a file begins that only a filter can make usable. */
static bool is_stored_form(struct bytes start)
{
    static const char git_crypt[] = "\0GITCRYPT";
    return bytes_skip_prefix(&start, "version https://git-lfs.github.com/spec/") ||
           bytes_skip_prefix(&start, "/annex/objects/") ||
           (start.len >= sizeof git_crypt && memcmp(start.ptr, git_crypt, sizeof git_crypt) == 0);
}

static bool has_stored_form(int root, const char *path)
{
    uint8_t start[PREFIX_BYTES];
    size_t len = 0;
    int fd = tree_open(root, path);
    bool found = fd >= 0 && io_read_at(fd, start, sizeof start, 0, &len) == 0 &&
                 is_stored_form(bytes_of(start, len));
    io_close(&fd);
    return found;
}

static bool lost_its_content(const struct changes *changes, const struct change *change)
{
    const struct tree_entry *before = change->before;
    if (before == NULL || before->ignored || !has_stored_form(changes->root, change->path))
        return false;
    struct buffer content = {0};
    struct error unread;
    bool lost = before->size > SNAPSHOT_MAX_PATCHED_BYTES ||
                originals_read(&changes->start, before, &content, &unread) != ST_OK ||
                !is_stored_form(buffer_view(&content));
    buffer_free(&content);
    return lost;
}

static enum status list_marks(const struct changes *changes, struct tree *marks, struct error *err)
{
    enum status st = ST_OK;
    for (size_t i = 0; st == ST_OK && i < changes->now.count; i++) {
        if (changes->now.entries[i].mode != TREE_PRUNED)
            continue;
        struct path folder = path_format("%s" FILTERED_MARKS_FOLDER, changes->now.entries[i].path);
        int fd = beneath_open(changes->root, path_trimmed(folder.text).text, O_PATH | O_DIRECTORY);
        if (fd >= 0)
            st = tree_list(fd, ".", ".git", marks, err);
        io_close(&fd);
    }
    return st;
}

enum status filtered_omit(struct changes *changes, struct error *err)
{
    struct tree marks = {0};
    enum status st = list_marks(changes, &marks, err);
    for (size_t i = 0; st == ST_OK && i < changes->count; i++) {
        struct change *change = &changes->items[i];
        if (change->after != NULL &&
            (tree_find(&marks, change->path) != NULL || lost_its_content(changes, change)))
            change->omitted = "git checked it out without its filter";
    }
    tree_free(&marks);
    return st;
}
