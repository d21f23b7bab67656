#include "workspace/snapshot.h"

#include "base/files.h"
#include "workspace/git_state.h"
#include "workspace/originals.h"
#include "workspace/unsynced.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#define INDEX_FILE "start.index"
#define MAGIC "nightlog-start "
#define VERSION 3
#define MAX_INDEX_BYTES ((size_t)2 << 30)
#define MAX_DATA_BYTES ((uint64_t)1 << 42)

enum {
    FLAG_IGNORE_CASE = 1,
    FLAG_LACKS_EXCLUDES = 2,
    FLAG_ALIGNED = 4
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
                     (snapshot->lacks_excludes ? FLAG_LACKS_EXCLUDES : 0U) |
                     (snapshot->is_aligned ? FLAG_ALIGNED : 0U);
    buffer_printf(out, MAGIC "%d\n", snapshot->is_compact ? 3 : flags != 0 ? 2 : 1);
    append_string(out, buffer_view(&snapshot->copy));
    append_string(out, buffer_view(&snapshot->excludes));
    if (flags != 0 || snapshot->is_compact)
        buffer_append_be(out, 1, flags);
    if (snapshot->is_compact) {
        append_string(out, buffer_view(&snapshot->source));
        buffer_append_be(out, 4, 4 * snapshot->block_count);
        for (size_t i = 0; i < snapshot->block_count; i++)
            buffer_append_be(out, 4, snapshot->packed_sizes[i]);
    }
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
        if (snapshot->is_compact && !entry->ignored) {
            const struct origin *origin = &snapshot->origins[i];
            buffer_append_be(out, 1, origin->kind);
            buffer_append(out, bytes_of(origin->id.bytes, origin_id_bytes(origin->kind)));
        }
    }
}

static bool take_string(struct bytes *in, struct bytes *out)
{
    uint64_t len = 0;
    return bytes_take_be(in, 4, &len) && bytes_take(in, len, out);
}

static bool take_origin(struct bytes *in, struct origin *out)
{
    uint64_t kind = 0;
    if (!bytes_take_be(in, 1, &kind) || kind > ORIGIN_BLOB_SHA256)
        return false;
    out->kind = (enum origin_kind)kind;
    return bytes_take_copy(in, origin_id_bytes(out->kind), out->id.bytes);
}

static enum status decode_entry(struct bytes *in, struct snapshot *snapshot, struct buffer *origins,
                                struct error *err)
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
    struct origin origin = {0};
    if (snapshot->is_compact && !entry->ignored && !take_origin(in, &origin))
        return error_set(err, ST_MALFORMED, "the entry of %s has no origin", entry->path);
    buffer_append(origins, bytes_of(&origin, sizeof origin));
    return buffer_check(origins, err);
}

enum status snapshot_lay_out(struct snapshot *snapshot, struct error *err)
{
    snapshot->offsets = calloc(snapshot->tree.count + 1, sizeof *snapshot->offsets);
    if (snapshot->offsets == NULL)
        return error_no_memory(err);
    uint64_t end = 0;
    for (size_t i = 0; i < snapshot->tree.count; i++) {
        const struct tree_entry *entry = &snapshot->tree.entries[i];
        uint64_t size =
            entry->ignored || snapshot->origins[i].kind != ORIGIN_DATA ? 0 : entry->size;
        if (snapshot->is_aligned && size >= SNAPSHOT_ALIGNED_FROM_BYTES)
            end = roundup(end, (uint64_t)SNAPSHOT_PAGE_BYTES);
        if (size > MAX_DATA_BYTES - end)
            return error_set(err, ST_TOO_BIG, "the files that are not ignored are over 4 TiB");
        snapshot->offsets[i] = end;
        end += size;
    }
    snapshot->offsets[snapshot->tree.count] = end;
    snapshot->block_count = howmany(end, SNAPSHOT_BLOCK_BYTES);
    snapshot->packed_sizes = calloc(snapshot->block_count + 1, sizeof *snapshot->packed_sizes);
    return snapshot->packed_sizes != NULL ? ST_OK : error_no_memory(err);
}

static enum status decode_blocks(struct bytes in, struct snapshot *snapshot, struct error *err)
{
    bool valid = in.len == 4 * snapshot->block_count;
    for (size_t i = 0; valid && i < snapshot->block_count; i++) {
        uint64_t size = 0;
        valid = bytes_take_be(&in, 4, &size) && size <= SNAPSHOT_BLOCK_BYTES;
        snapshot->packed_sizes[i] = (uint32_t)size;
    }
    return valid ? ST_OK : error_set(err, ST_MALFORMED, "the list of blocks is damaged");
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
    struct bytes source = {0}, blocks = {0};
    out->is_compact = version == 3;
    if ((version > 1 && (!bytes_take_be(&in, 1, &flags) || flags >= 2 * FLAG_ALIGNED)) ||
        (version == 2 && (flags == 0 || flags >= FLAG_ALIGNED)) ||
        (out->is_compact && (!take_string(&in, &source) || !take_string(&in, &blocks))))
        return error_set(err, ST_MALFORMED, "the header is damaged");
    out->ignore_case = (flags & FLAG_IGNORE_CASE) != 0;
    out->lacks_excludes = (flags & FLAG_LACKS_EXCLUDES) != 0;
    out->is_aligned = (flags & FLAG_ALIGNED) != 0;
    buffer_append(&out->copy, copy);
    buffer_append(&out->excludes, excludes);
    buffer_append(&out->source, source);
    bool has_memory = !out->copy.failed && !out->excludes.failed && !out->source.failed;
    enum status st = has_memory ? ST_OK : error_no_memory(err);
    struct buffer origins = {0};
    out->tree = (struct tree){0};
    while (st == ST_OK && in.len > 0)
        st = decode_entry(&in, out, &origins, err);
    out->origins = (void *)origins.ptr;
    if (st == ST_OK)
        st = snapshot_lay_out(out, err);
    return st == ST_OK && out->is_compact ? decode_blocks(blocks, out, err) : st;
}

/* A file that was made within the current tick of the file system's clock could change again and
 * keep its ctime. Forgetting the ctime has it compared by content. */
static void distrust_recent(struct tree *tree, uint64_t now_ns)
{
    for (size_t i = 0; i < tree->count; i++)
        if (!tree->entries[i].ignored && tree->entries[i].changed_ns >= now_ns)
            tree->entries[i].changed_ns = 0;
}

enum status snapshot_save(struct snapshot *snapshot, const char *run_folder, int root,
                          struct error *err)
{
    struct buffer index = {0};
    uint64_t now_ns = 0;
    enum status st = originals_keep(snapshot, run_folder, root, &now_ns, err);
    if (st == ST_OK) {
        distrust_recent(&snapshot->tree, now_ns);
        snapshot_encode(snapshot, &index);
        st = buffer_check(&index, err);
    }
    if (st == ST_OK)
        st = unsynced_mark(run_folder, err);
    if (st == ST_OK)
        st = file_replace(&io_system, path_join(run_folder, INDEX_FILE).text, buffer_view(&index),
                          0600, err);
    buffer_free(&index);
    return st;
}

enum status snapshot_load(const char *run_folder, struct snapshot *out, struct error *err)
{
    struct path index_path = path_join(run_folder, INDEX_FILE);
    struct buffer index = {0};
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
    return originals_open(out, run_folder, err);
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
    static const char *const names[] = {INDEX_FILE, SNAPSHOT_DATA_FILE, SNAPSHOT_OBJECTS_FOLDER,
                                        GIT_STATE_FILE, UNSYNCED_FILE};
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
    buffer_free(&snapshot->source);
    free(snapshot->origins);
    free(snapshot->offsets);
    free(snapshot->packed_sizes);
    originals_close(snapshot->originals);
    *snapshot = (struct snapshot){0};
}
