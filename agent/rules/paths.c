#include "rules/paths.h"

#include "rules/words.h"

static bool is_not_slash(int c)
{
    return c != '/';
}

static void go_up(struct buffer *path)
{
    size_t name_len = word_basename(buffer_view(path)).len;
    if (name_len < path->len) {
        path->len -= name_len + 1;
    } else if (path->len > 0) { /* ".." from "~" leads to /home. */
        path->len = 0;
        buffer_append_str(path, "/home");
    }
}

static bool resolve(const struct folder *current, struct bytes path, struct buffer *out)
{
    int first = byte_at(path, 0);
    if (first == '~')
        buffer_append(out, text_take_while(&path, is_not_slash));
    else if (first != '/' && (first < 0 || byte_in(first, "$`") || current->path[0] == '\0'))
        return false;
    else if (first != '/' && !bytes_is(bytes_str(current->path), "/"))
        buffer_append_str(out, current->path);
    do {
        struct bytes name = text_take_while(&path, is_not_slash);
        if (bytes_is(name, "..")) {
            go_up(out);
        } else if (name.len > 0 && !bytes_is(name, ".")) {
            byte_append(out, '/');
            buffer_append(out, name);
        }
    } while (bytes_skip_prefix(&path, "/"));
    if (out->len == 0)
        byte_append(out, '/');
    return true;
}

void folder_change(struct folder *folder, struct bytes path)
{
    struct buffer full = {0};
    if (bytes_is(path, "-") || text_has(path, "$`") || !resolve(folder, path, &full) ||
        full.failed || !bytes_to_string(buffer_view(&full), folder->path, sizeof folder->path))
        folder->path[0] = '\0';
    buffer_free(&full);
}

static bool skip_folder(struct bytes *path, struct bytes folder)
{
    if (folder.len == 0 || !bytes_equal(text_until(*path, folder.len), folder) ||
        (path->len > folder.len && byte_at(*path, folder.len) != '/'))
        return false;
    *path = text_from(*path, folder.len);
    return true;
}

/* What follows the home folder in `path`; empty if it lies in none. */
static struct bytes below_home(struct bytes path)
{
    if (skip_folder(&path, bytes_str("/root")))
        return path;
    if (!bytes_skip_prefix(&path, "/home/"))
        return bytes_of(NULL, 0);
    text_take_while(&path, is_not_slash);
    return path;
}

static bool skip_workspace(struct bytes *path, struct bytes workspace)
{
    /* A step that starts in / or /tmp does not own all that is in it, so those never count as a
     * workspace. */
    if (word_in(workspace, "/ /tmp"))
        return false;
    struct bytes rest = *path;
    if (bytes_skip_prefix(&rest, "~"))
        workspace = below_home(workspace);
    if (!skip_folder(&rest, workspace))
        return false;
    *path = rest;
    return true;
}

void path_append(struct buffer *out, const struct folder *workspace, const struct folder *current,
                 struct bytes path)
{
    struct buffer full = {0};
    if (resolve(current, path, &full)) {
        path = buffer_view(&full);
        if (skip_workspace(&path, bytes_str(workspace->path)))
            byte_append(out, '.');
    }
    word_append_unbroken(out, path);
    out->failed |= full.failed;
    buffer_free(&full);
}
