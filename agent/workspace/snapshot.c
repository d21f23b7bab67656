#include "workspace/snapshot.h"

#include "base/files.h"
#include "workspace/git_state.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#define INDEX_FILE "start.index"
#define MAGIC "nightlog-start "
#define VERSION 2
#define MAX_INDEX_BYTES ((size_t)2 << 30)

enum {
    FLAG_IGNORE_CASE = 1,
    FLAG_LACKS_EXCLUDES = 2
};
enum {
    STATE_PLAIN,
    STATE_IGNORED,
    STATE_TRACKED
};

static void append_string(struct buffer *out, struct bytes text)
{
    buffer_append_be(out, 4, text.len);
    buffer_append(out, text);
}

void snapshot_encode(const struct snapshot *snapshot, struct buffer *out)
{
    unsigned flags = (snapshot->ignore_case ? FLAG_IGNORE_CASE : 0U) |
                     (snapshot->lacks_excludes ? FLAG_LACKS_EXCLUDES : 0U);
    buffer_printf(out, MAGIC "%d\n", flags != 0 ? VERSION : 1);
    append_string(out, buffer_view(&snapshot->copy));
    append_string(out, buffer_view(&snapshot->excludes));
    if (flags != 0)
        buffer_append_be(out, 1, flags);
    for (size_t i = 0; i < snapshot->tree.count; i++) {
        const struct tree_entry *entry = &snapshot->tree.entries[i];
        append_string(out, bytes_str(entry->path));
        buffer_append_be(out, 4, entry->mode);
        buffer_append_be(out, 8, entry->size);
        buffer_append_be(out, 8, entry->removed ? 0 : entry->inode);
        buffer_append_be(out, 8, entry->changed_ns);
        bool tracked = snapshot->lacks_excludes && entry->tracked;
        buffer_append_be(out, 1,
                         entry->ignored ? STATE_IGNORED
                         : tracked      ? STATE_TRACKED
                                        : STATE_PLAIN);
    }
}

static bool take_string(struct bytes *in, struct bytes *out)
{
    uint64_t len = 0;
    return bytes_take_be(in, 4, &len) && bytes_take(in, len, out);
}

static enum status decode_entry(struct bytes *in, struct snapshot *snapshot, struct error *err)
{
    struct tree *tree = &snapshot->tree;
    struct bytes path;
    if (!take_string(in, &path) || path.len == 0 || memchr(path.ptr, 0, path.len) != NULL)
        return error_set(err, ST_MALFORMED, "entry %zu has no path", tree->count);
    struct tree_entry *entry = tree_add(tree, path);
    if (entry == NULL)
        return error_no_memory(err);
    uint64_t mode = 0;
    uint64_t state = 0;
    if (!bytes_take_be(in, 4, &mode) || !bytes_take_be(in, 8, &entry->size) ||
        !bytes_take_be(in, 8, &entry->inode) || !bytes_take_be(in, 8, &entry->changed_ns) ||
        !bytes_take_be(in, 1, &state))
        return error_set(err, ST_MALFORMED, "the entry of %s is cut short", entry->path);
    bool has_content = mode == TREE_FILE || mode == TREE_EXECUTABLE || mode == TREE_LINK;
    bool is_marker = mode == TREE_PRUNED || mode == TREE_TOO_DEEP;
    if (state > (snapshot->lacks_excludes ? STATE_TRACKED : STATE_IGNORED) ||
        !(has_content || (is_marker && state == STATE_IGNORED)) ||
        (tree->count > 1 && strcmp(entry[-1].path, entry->path) >= 0))
        return error_set(err, ST_MALFORMED, "the entry of %s is damaged", entry->path);
    entry->mode = (enum tree_mode)mode;
    entry->ignored = state == STATE_IGNORED;
    entry->tracked = state == STATE_TRACKED;
    entry->removed = entry->ignored && entry->inode == 0;
    return ST_OK;
}

static enum status locate_contents(struct snapshot *snapshot, struct error *err)
{
    snapshot->offsets = calloc(snapshot->tree.count + 1, sizeof *snapshot->offsets);
    if (snapshot->offsets == NULL)
        return error_no_memory(err);
    for (size_t i = 0; i < snapshot->tree.count; i++) {
        const struct tree_entry *entry = &snapshot->tree.entries[i];
        snapshot->offsets[i + 1] = snapshot->offsets[i] + (entry->ignored ? 0 : entry->size);
    }
    return ST_OK;
}

enum status snapshot_decode(struct bytes in, struct snapshot *out, struct error *err)
{
    struct bytes digits;
    struct bytes copy;
    struct bytes excludes;
    uint64_t version = 0;
    if (!bytes_skip_prefix(&in, MAGIC) || !bytes_take_until(&in, '\n', &digits) ||
        !bytes_to_u64(digits, &version) || version == 0)
        return error_set(err, ST_MALFORMED, "not a starting state");
    if (version > VERSION)
        return error_set(err, ST_NEWER, "format %" PRIu64 " needs a newer nightlog-agent", version);
    if (!take_string(&in, &copy) || !take_string(&in, &excludes))
        return error_set(err, ST_MALFORMED, "the header is cut short");
    uint64_t flags = 0;
    if (version > 1 && (!bytes_take_be(&in, 1, &flags) || flags == 0 ||
                        flags > (FLAG_IGNORE_CASE | FLAG_LACKS_EXCLUDES)))
        return error_set(err, ST_MALFORMED, "the header is damaged");
    out->ignore_case = (flags & FLAG_IGNORE_CASE) != 0;
    out->lacks_excludes = (flags & FLAG_LACKS_EXCLUDES) != 0;
    buffer_append(&out->copy, copy);
    buffer_append(&out->excludes, excludes);
    enum status st = out->copy.failed || out->excludes.failed ? error_no_memory(err) : ST_OK;
    while (st == ST_OK && in.len > 0)
        st = decode_entry(&in, out, err);
    return st == ST_OK ? locate_contents(out, err) : st;
}

static int append_file(int root, const struct tree_entry *entry, int data_fd)
{
    int fd = tree_open(root, entry->path);
    if (fd < 0)
        return errno;
    int code = 0;
    for (uint64_t left = entry->size; code == 0 && left > 0;) {
        ssize_t sent = sendfile(data_fd, fd, NULL, left);
        if (sent > 0)
            left -= (uint64_t)sent;
        else if (sent == 0 || errno != EINTR)
            code = sent == 0 ? EIO : errno;
    }
    close(fd);
    return code;
}

static enum status append_content(int root, const struct tree_entry *entry, int data_fd,
                                  struct error *err)
{
    struct buffer target = {0};
    enum status st = ST_OK;
    int code = 0;
    if (entry->mode == TREE_LINK) {
        st = tree_read(root, entry, &target, err);
        code = io_write_stream(data_fd, buffer_view(&target));
    } else if (entry->size > 0) {
        code = append_file(root, entry, data_fd);
    }
    buffer_free(&target);
    return code == 0 ? st : error_system(err, code, "keep %s", entry->path);
}

/* A file that was made within the current tick of the file system's clock could change again and
 * keep its ctime. Forgetting the ctime has it compared by content. */
static void distrust_recent(struct tree *tree, const struct stat *now)
{
    uint64_t now_ns = tree_changed_ns(now);
    for (size_t i = 0; i < tree->count; i++)
        if (!tree->entries[i].ignored && tree->entries[i].changed_ns >= now_ns)
            tree->entries[i].changed_ns = 0;
}

static enum status save_data(struct tree *tree, const char *path, int root, struct error *err)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_system(err, errno, "create %s", path);
    enum status st = ST_OK;
    for (size_t i = 0; st == ST_OK && i < tree->count; i++)
        if (!tree->entries[i].ignored)
            st = append_content(root, &tree->entries[i], fd, err);
    struct stat info;
    if (st == ST_OK && fdatasync(fd) == 0 && fstat(fd, &info) == 0)
        distrust_recent(tree, &info);
    else if (st == ST_OK)
        st = error_system(err, errno, "sync %s", path);
    close(fd);
    return st;
}

enum status snapshot_save(struct snapshot *snapshot, const char *run_folder, int root,
                          struct error *err)
{
    struct buffer index = {0};
    enum status st =
        save_data(&snapshot->tree, path_join(run_folder, SNAPSHOT_DATA_FILE).text, root, err);
    if (st == ST_OK) {
        snapshot_encode(snapshot, &index);
        st = buffer_check(&index, err);
    }
    if (st == ST_OK)
        st = file_replace(&io_system, path_join(run_folder, INDEX_FILE).text, buffer_view(&index),
                          0600, err);
    buffer_free(&index);
    return st == ST_OK ? locate_contents(snapshot, err) : st;
}

enum status snapshot_load(const char *run_folder, struct snapshot *out, int *data_fd,
                          struct error *err)
{
    struct path index_path = path_join(run_folder, INDEX_FILE);
    struct path data_path = path_join(run_folder, SNAPSHOT_DATA_FILE);
    struct buffer index = {0};
    *data_fd = -1;
    enum status st = file_read(index_path.text, MAX_INDEX_BYTES, &index, err);
    if (st == ST_OK && snapshot_decode(buffer_view(&index), out, err) != ST_OK)
        st = error_wrap(err, "%s", index_path.text);
    buffer_free(&index);
    if (st != ST_OK)
        return st;
    struct stat info;
    if (stat(index_path.text, &info) != 0)
        return error_system(err, errno, "examine %s", index_path.text);
    out->saved_ns = tree_changed_ns(&info);
    *data_fd = open(data_path.text, O_RDONLY | O_CLOEXEC);
    return *data_fd >= 0 ? ST_OK : error_system(err, errno, "open %s", data_path.text);
}

enum status snapshot_read(const struct snapshot *snapshot, int data_fd,
                          const struct tree_entry *entry, struct buffer *out, struct error *err)
{
    uint8_t *room = buffer_reserve(out, entry->size + 1);
    if (room == NULL)
        return error_no_memory(err);
    size_t len = 0;
    uint64_t offset = snapshot->offsets[entry - snapshot->tree.entries];
    int code = io_read_at(data_fd, room, entry->size, offset, &len);
    if (code != 0)
        return error_system(err, code, "read " SNAPSHOT_DATA_FILE);
    if (len != entry->size)
        return error_set(err, ST_MALFORMED, SNAPSHOT_DATA_FILE " ends before %s", entry->path);
    out->len += len;
    return ST_OK;
}

bool snapshot_tracks_folder(const struct snapshot *snapshot, const char *folder)
{
    const struct tree *tree = &snapshot->tree;
    size_t low = 0, len = strlen(folder);
    for (size_t high = tree->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(tree->entries[middle].path, folder) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < tree->count && strncmp(tree->entries[low].path, folder, len) == 0; low++)
        if (!tree->entries[low].ignored)
            return true;
    return false;
}

static enum status remove_part(const char *run_folder, const char *name, struct error *err)
{
    struct path path = path_join(run_folder, name);
    return folder_remove(path.text) ? ST_OK : error_system(err, errno, "remove %s", path.text);
}

enum status snapshot_invalidate(const char *run_folder, struct error *err)
{
    return remove_part(run_folder, INDEX_FILE, err);
}

enum status snapshot_remove(const char *run_folder, struct error *err)
{
    static const char *const names[] = {INDEX_FILE, SNAPSHOT_DATA_FILE, GIT_STATE_FILE};
    enum status st = ST_OK;
    for (size_t i = 0; st == ST_OK && i < COUNT_OF(names); i++)
        st = remove_part(run_folder, names[i], err);
    return st;
}

void snapshot_free(struct snapshot *snapshot)
{
    buffer_free(&snapshot->copy);
    buffer_free(&snapshot->excludes);
    tree_free(&snapshot->tree);
    free(snapshot->offsets);
    snapshot->offsets = NULL;
}
