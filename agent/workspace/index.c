/* Works out and saves the state of git (git_state.h) from what the survey printed.
 *
 * Most files have the very bytes of their blob. The blobs of the others are read now, in the
 * sandbox, because a step may rewrite or delete the copy's repository. */
#include "workspace/prepare.h"

#include "core/manifest.h"
#include "workspace/convert.h"
#include "workspace/git_state.h"

#include <stdlib.h>
#include <string.h>

#define MAX_ATTRIBUTES_BYTES (1U << 20)
#define MAX_BLOB_BYTES SNAPSHOT_MAX_PATCHED_BYTES
#define MAX_BATCH_BLOBS 1500 /* Their IDs are one argument of a program. */
#define UNKNOWN_SIZE UINT64_MAX

struct row { /* Of the index. */
    struct bytes path, id;
    uint64_t blob_size;
    const struct tree_entry *file; /* NULL if the starting state lacks its content. */
    bool is_untouched;             /* The file has the size and time that the index notes. */
    bool is_sparse;                /* A sparse checkout has left it out. */
    bool needs_blob;
    struct git_indexed indexed;
};

static bool is_attributes_file(struct bytes path)
{
    return strcmp(tree_base_name(path_format("%.*s", (int)path.len, path.ptr).text),
                  ".gitattributes") == 0;
}

static bool is_off(const char *value)
{
    return strcasecmp(value, "false") == 0 || strcasecmp(value, "no") == 0 ||
           strcasecmp(value, "off") == 0 || strspn(value, "0") == strlen(value);
}

/* Each setting is "NAME\nVALUE", or "NAME" for true, and ends with a NUL. The last one decides. */
static unsigned read_flags(struct bytes settings)
{
    bool autocrlf = false, file_mode = true, symlinks = true, extensions = false;
    for (struct bytes value, name; bytes_take_until(&settings, '\0', &value);) {
        bool on = true;
        if (bytes_take_until(&value, '\n', &name))
            on = !is_off(path_format("%.*s", BYTES_ARG(value)).text);
        else
            name = value;
        autocrlf = bytes_is(name, "core.autocrlf") ? on : autocrlf;
        file_mode = bytes_is(name, "core.filemode") ? on : file_mode;
        symlinks = bytes_is(name, "core.symlinks") ? on : symlinks;
        extensions |= bytes_skip_prefix(&name, "lfs.extension.");
    }
    return (autocrlf ? GIT_STATE_AUTOCRLF : 0U) | (file_mode ? 0U : GIT_STATE_NO_FILE_MODE) |
           (symlinks ? 0U : GIT_STATE_NO_SYMLINKS) | (extensions ? GIT_STATE_LFS_EXTENSIONS : 0U);
}

static void add_filters(const struct copy *copy, struct buffer *out)
{
    struct bytes settings = copy->git.settings, setting;
    while (bytes_take_until(&settings, '\0', &setting)) {
        struct bytes name = bytes_take_before(&setting, "\n");
        const uint8_t *dot = bytes_skip_prefix(&name, "filter.") && setting.len > 1
                                 ? memrchr(name.ptr, '.', name.len)
                                 : NULL;
        if (dot != NULL)
            git_state_add(out, (struct git_item){.kind = GIT_ITEM_FILTER,
                                                 .name = {name.ptr, (size_t)(dot - name.ptr)}});
    }
    const struct strings *names = &copy->config->user_git->filter_names;
    for (size_t i = 0; i < names->count; i++)
        git_state_add(
            out, (struct git_item){.kind = GIT_ITEM_FILTER, .name = bytes_str(names->items[i])});
}

static enum status add_attributes(const struct copy *copy, struct buffer *out, struct error *err)
{
    struct buffer text = {0};
    struct bytes user = copy->git.user_attributes;
    bytes_skip_prefix(&user, "\xef\xbb\xbf"); /* Git allows a byte-order mark, at the start. */
    buffer_append(&text, buffer_view(&copy->config->user_git->files[USER_GIT_SYSTEM_ATTRIBUTES]));
    buffer_append_str(&text, "\n");
    buffer_append(&text, user);
    enum status st = buffer_check(&text, err);
    git_state_add(out,
                  (struct git_item){.kind = GIT_ITEM_USER_ATTRIBUTES, .value = buffer_view(&text)});
    git_state_add(out, (struct git_item){.kind = GIT_ITEM_INFO_ATTRIBUTES,
                                         .value = copy->git.info_attributes});
    for (size_t i = 0; st == ST_OK && i < copy->tree->count; i++) {
        const struct tree_entry *entry = &copy->tree->entries[i];
        const char *name = tree_base_name(entry->path);
        if (strcmp(name, ".gitattributes") != 0 || entry->removed ||
            (entry->mode != TREE_FILE && entry->mode != TREE_EXECUTABLE) ||
            entry->size > MAX_ATTRIBUTES_BYTES)
            continue;
        struct path folder = path_format("%.*s", (int)(name - entry->path), entry->path);
        if (!snapshot_tracks_folder(copy->snapshot, folder.text)) /* As in node_modules. */
            continue;
        buffer_clear(&text);
        st = tree_read(copy->root, entry, &text, err);
        git_state_add(out, (struct git_item){GIT_ITEM_ATTRIBUTES, bytes_str(entry->path),
                                             buffer_view(&text)});
    }
    buffer_free(&text);
    return st;
}

/* Reads the indented lines that `git ls-files --debug` prints after a path. */
static void take_details(struct bytes *index, struct row *row)
{
    uint64_t seconds = 0, nanoseconds = 0, size = UNKNOWN_SIZE;
    for (struct bytes line, word;
         bytes_skip_prefix(index, "  ") && bytes_take_line(index, &line);) {
        if (bytes_skip_prefix(&line, "mtime: ") &&
            !(bytes_take_until(&line, ':', &word) && bytes_to_u64(word, &seconds) &&
              bytes_to_u64(line, &nanoseconds)))
            seconds = 0;
        if (bytes_skip_prefix(&line, "size: ") && bytes_take_until(&line, '\t', &word) &&
            bytes_to_u64(word, &size))
            row->is_sparse = bytes_skip_prefix(&line, "flags: 4") && line.len == 7;
    }
    row->is_untouched = row->file != NULL && row->file->size == size &&
                        row->file->modified_ns == seconds * 1000000000 + nanoseconds;
}

/* Each entry begins "MODE ID STAGE\tPATH". Of a conflict, git goes by stage 2. */
static void read_rows(const struct copy *copy, struct buffer *rows)
{
    struct bytes index = copy->git.index, previous = {0}, mode, stage;
    for (struct row row = {0}; bytes_take_until(&index, '\0', &row.path); row = (struct row){0}) {
        if (!bytes_take_until(&row.path, ' ', &mode) ||
            !bytes_take_until(&row.path, ' ', &row.id) ||
            !bytes_take_until(&row.path, '\t', &stage))
            return;
        const struct tree_entry *file =
            tree_find(copy->tree, path_format("%.*s", (int)row.path.len, row.path.ptr).text);
        row.file = file != NULL && !file->ignored && file->size <= MAX_BLOB_BYTES ? file : NULL;
        row.blob_size = UNKNOWN_SIZE;
        row.indexed.mode = bytes_is(mode, "100755")   ? TREE_EXECUTABLE
                           : bytes_is(mode, "120000") ? TREE_LINK
                                                      : TREE_FILE;
        take_details(&index, &row);
        if (bytes_is(mode, "160000") || !(bytes_is(stage, "0") || bytes_is(stage, "2")) ||
            manifest_compare_paths(previous, row.path) >= 0)
            continue;
        previous = row.path;
        buffer_append(rows, bytes_of(&row, sizeof row));
    }
}

static int compare_rows(const void *a, const void *b)
{
    return manifest_compare_paths(((const struct row *)a)->path, ((const struct row *)b)->path);
}

static void read_blob_sizes(struct bytes head, struct row *rows, size_t count)
{
    struct row key;
    while (count > 0 && bytes_take_until(&head, '\0', &key.path)) {
        struct row *row = copy_take_blob(&key.path, &key.id, &key.blob_size)
                              ? bsearch(&key, rows, count, sizeof key, compare_rows)
                              : NULL;
        if (row != NULL && bytes_equal(row->id, key.id))
            row->blob_size = key.blob_size;
    }
}

/* Decides what can be told without the blob. A conversion of line ends changes the size, but the
 * others need not. */
static enum status compare_with_blob(const struct copy *copy, bool converts, bool trusts_size,
                                     struct row *row, struct error *err)
{
    const struct tree_entry *file = row->file;
    bool has_size = file != NULL && file->size == row->blob_size;
    bool is_same = row->is_untouched && has_size && trusts_size;
    bool matters = row->is_untouched || (converts && !row->is_sparse) ||
                   (file == NULL && is_attributes_file(row->path));
    enum status st = ST_OK;
    if (!is_same && matters && file != NULL && (has_size || row->blob_size == UNKNOWN_SIZE)) {
        struct buffer content = {0};
        st = tree_read(copy->root, file, &content, err);
        is_same = committed_is_blob(row->id, buffer_view(&content));
        buffer_free(&content);
    }
    row->indexed.blob = is_same             ? GIT_BLOB_SAME
                        : row->is_untouched ? GIT_BLOB_UNREADABLE
                                            : GIT_BLOB_EDITED;
    row->needs_blob =
        !is_same && matters && (row->blob_size <= MAX_BLOB_BYTES || row->blob_size == UNKNOWN_SIZE);
    return st;
}

static void note_blob(struct row *row, struct bytes blob, struct buffer *out)
{
    bool has_crlf = convert_is_crlf_text(blob);
    if (row->is_untouched) {
        row->indexed.blob = has_crlf ? GIT_BLOB_OTHER_CRLF : GIT_BLOB_OTHER;
        row->indexed.hash = hash_bytes(blob);
    } else if (has_crlf) {
        row->indexed.blob = GIT_BLOB_EDITED_CRLF;
    }
    /* Git reads this from the index if the working tree lacks it. */
    if (row->file == NULL && is_attributes_file(row->path) && tree_path_allowed(row->path, false) &&
        blob.len <= MAX_ATTRIBUTES_BYTES)
        git_state_add(out, (struct git_item){GIT_ITEM_ATTRIBUTES, row->path, blob});
}

/* Reads as many blobs as one sandbox is given, from the row *next on, and moves *next past them. */
static enum status read_blobs(const struct copy *copy, struct row **next, const struct row *end,
                              struct buffer *out, struct error *err)
{
    struct buffer ids = {0};
    struct row *row = *next;
    for (uint64_t count = 0, bytes = 0;
         *next < end && count < MAX_BATCH_BLOBS && bytes < MAX_BLOB_BYTES; ++*next) {
        if (!(*next)->needs_blob)
            continue;
        buffer_printf(&ids, "%.*s\n", BYTES_ARG((*next)->id));
        count++;
        bytes += (*next)->blob_size != UNKNOWN_SIZE ? (*next)->blob_size : MAX_BLOB_BYTES / 64;
    }
    struct strings arguments = {0};
    struct process_result answer = {0};
    strings_add_all(&arguments, (const char *const[]){"", buffer_str(&ids), NULL});
    enum status st = buffer_check(&ids, err);
    if (st == ST_OK && ids.len > 0)
        st = copy_read_blobs(copy, &arguments, &answer, err);
    struct bytes rest = buffer_view(&answer.out), id, blob;
    while (copy_take_content(&rest, &id, &blob)) {
        while (row < *next && !(row->needs_blob && bytes_equal(row->id, id)))
            row++;
        if (row < *next)
            note_blob(row++, blob, out);
    }
    process_result_free(&answer);
    strings_free(&arguments);
    buffer_free(&ids);
    return st;
}

/* `out` holds the settings and the attributes so far. */
static enum status add_index(const struct copy *copy, struct buffer *out, struct error *err)
{
    struct git_state so_far;
    enum status st = git_state_decode(buffer_view(out), &so_far, err);
    bool trusts_size = !git_state_names_conversions(&so_far);
    bool converts = !trusts_size || git_state_names_line_ends(&so_far) ||
                    (so_far.flags & GIT_STATE_AUTOCRLF) != 0;
    git_state_free(&so_far);

    struct buffer array = {0};
    read_rows(copy, &array);
    struct row *rows = (void *)array.ptr;
    size_t count = array.len / sizeof *rows;
    read_blob_sizes(copy->git.head, rows, count);
    for (size_t i = 0; st == ST_OK && i < count; i++)
        st = compare_with_blob(copy, converts, trusts_size, &rows[i], err);
    for (struct row *next = rows; st == ST_OK && count > 0 && next < rows + count;)
        st = read_blobs(copy, &next, rows + count, out, err);
    for (size_t i = 0; i < count; i++)
        git_state_add_indexed(out, rows[i].path, &rows[i].indexed);
    out->failed |= array.failed;
    buffer_free(&array);
    return st;
}

enum status copy_save_git_state(const struct copy *copy, struct error *err)
{
    struct buffer state = {0};
    enum status st = ST_OK;
    bool is_repository = tree_find(copy->tree, ".git") != NULL;
    git_state_begin(&state, is_repository ? read_flags(copy->git.settings) : 0);
    if (is_repository) {
        add_filters(copy, &state);
        st = add_attributes(copy, &state, err);
    }
    if (is_repository && st == ST_OK && !state.failed)
        st = add_index(copy, &state, err);
    if (st == ST_OK)
        st = buffer_check(&state, err);
    if (st == ST_OK)
        st = file_replace(&io_system, path_join(copy->config->run_folder, GIT_STATE_FILE).text,
                          buffer_view(&state), 0600, err);
    buffer_free(&state);
    return st;
}
