/* Hands git the changed files as two commits, and takes the diff between them. */
#include "workspace/patch.h"

#include "core/blob.h"
#include "workspace/changes.h"
#include "workspace/prepare.h"
#include "workspace/withheld.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_LIST_BYTES (4U << 20)
#define DIFF_BLOBS_PER_PART (PATCH_PART_MAX_BLOBS - 1)
#define PART_BYTES ((size_t)DIFF_BLOBS_PER_PART * BLOB_MAX_CONTENT_BYTES)

struct maker {
    struct changes changes;
    struct secrets *secrets;
    struct patch *patch;
    struct buffer commits[2]; /* Before and after, as input for git fast-import. */
    struct buffer contents[2];
};

static void withhold(struct patch *patch, const char *secret)
{
    if (patch->withheld)
        return;
    patch->withheld = true;
    (void)snprintf(patch->withheld_reason, sizeof patch->withheld_reason,
                   secret != NULL ? "it holds a secret (%s)" : "it adds a secret's placeholder",
                   secret);
}

static void screen(struct maker *maker, struct bytes text)
{
    const char *secret = maker->patch->withheld ? NULL : secrets_find(maker->secrets, text);
    if (secret != NULL)
        withhold(maker->patch, secret);
}

/* The diff holds all of a binary file, old and new, in a form that no search would recognise. */
static void screen_contents(struct maker *maker, struct bytes before, struct bytes after)
{
    bool binary = (before.len > 0 && memchr(before.ptr, 0, before.len) != NULL) ||
                  (after.len > 0 && memchr(after.ptr, 0, after.len) != NULL);
    if (binary) {
        screen(maker, before);
        screen(maker, after);
    }
    if (secrets_count_placeholders(after) > secrets_count_placeholders(before))
        withhold(maker->patch, NULL);
}

/* A secret of several lines has a mark at the start of each, and may have the other side's lines
 * between its own. */
static enum status screen_diff(struct maker *maker, struct error *err)
{
    struct buffer side = {0};
    screen(maker, buffer_view(&maker->patch->diff));
    for (const char *other = "+-"; *other != '\0' && !side.failed; other++) {
        struct bytes rest = buffer_view(&maker->patch->diff);
        struct bytes line;
        struct bytes mark;
        buffer_clear(&side);
        while (bytes_take_line(&rest, &line)) {
            if (bytes_take(&line, 1, &mark) && mark.ptr[0] != (uint8_t)*other) {
                buffer_append(&side, line);
                buffer_append_str(&side, "\n");
            }
        }
        screen(maker, buffer_view(&side));
    }
    enum status st = buffer_check(&side, err);
    buffer_free(&side);
    return st;
}

static enum status list_file(struct maker *maker, const char *path, const char *change,
                             const char *reason, struct error *err)
{
    struct buffer *files = &maker->patch->files;
    if (files->len > MAX_LIST_BYTES)
        return ST_OK;
    struct buffer masked = {0};
    enum status st = secrets_mask(maker->secrets, bytes_str(path), &masked, err);
    json_t *item = json_pack("{s:o, s:s, s:s*}", "path", copy_path_json(buffer_str(&masked)),
                             "change", change, "reason", reason);
    char *text = json_dumps(item, JSON_COMPACT);
    if (st == ST_OK && text == NULL)
        st = error_no_memory(err);
    if (st == ST_OK)
        buffer_printf(files, "%s%s", files->len > 1 ? "," : "", text);
    free(text);
    json_decref(item);
    buffer_free(&masked);
    return st;
}

static void add_to_commit(struct buffer *commit, const struct tree_entry *entry,
                          struct bytes content)
{
    if (entry == NULL)
        return;
    buffer_printf(commit, "M %o inline \"", entry->mode);
    for (const char *c = entry->path; *c != '\0'; c++) {
        if (isalnum((unsigned char)*c) || *c == '/')
            buffer_append(commit, bytes_of(c, 1));
        else
            buffer_printf(commit, "\\%03o", (unsigned char)*c);
    }
    buffer_printf(commit, "\"\ndata %zu\n", content.len);
    buffer_append(commit, content);
    buffer_append_str(commit, "\n");
}

static enum status read_contents(struct maker *maker, const struct change *change,
                                 struct error *err)
{
    const struct changes *changes = &maker->changes;
    enum status st = ST_OK;
    buffer_clear(&maker->contents[0]);
    buffer_clear(&maker->contents[1]);
    if (change->before != NULL)
        st = snapshot_read(&changes->start, changes->data_fd, change->before, &maker->contents[0],
                           err);
    if (st == ST_OK && change->after != NULL)
        st = tree_read(changes->root, change->after, &maker->contents[1], err);
    return st;
}

static enum status add_change(struct maker *maker, const struct change *change, struct error *err)
{
    if (change->omitted != NULL) {
        maker->patch->omitted_count++;
        return list_file(maker, change->path, "omitted", change->omitted, err);
    }
    enum status st = read_contents(maker, change, err);
    if (st != ST_OK)
        return st;
    struct bytes before = buffer_view(&maker->contents[0]);
    struct bytes after = buffer_view(&maker->contents[1]);
    add_to_commit(&maker->commits[0], change->before, before);
    add_to_commit(&maker->commits[1], change->after, after);
    screen(maker, bytes_str(change->path));
    screen_contents(maker, before, after);
    maker->patch->file_count++;
    const char *kind = change->after == NULL ? "deleted" : "modified";
    return list_file(maker, change->path, change->before == NULL ? "added" : kind, NULL, err);
}

static enum status take_diff(struct maker *maker, struct error *err)
{
    static const char *const import[] = {"fast-import", "--quiet", "--depth=0", NULL};
    static const char *const diff[] = {
        "diff-tree", "-r", "--binary", "--no-renames", "refs/before", "refs/after", NULL,
    };
    struct buffer *stream = &maker->commits[0];
    buffer_append(stream, buffer_view(&maker->commits[1]));
    enum status st = maker->commits[1].failed ? error_no_memory(err) : buffer_check(stream, err);
    buffer_free(&maker->commits[1]);
    if (st == ST_OK)
        st = git_run(&maker->changes.git, import, buffer_view(stream), NULL, err);
    buffer_free(stream);
    if (st == ST_OK)
        st = git_run(&maker->changes.git, diff, (struct bytes){0}, &maker->patch->diff, err);
    return st == ST_OK ? screen_diff(maker, err) : st;
}

static enum status make(struct maker *maker, struct error *err)
{
    static const char *const names[] = {"before", "after"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        buffer_printf(&maker->commits[i], "commit refs/%s\ncommitter agent <> 0 +0000\ndata 0\n",
                      names[i]);
    enum status st = ST_OK;
    buffer_append_str(&maker->patch->files, "[");
    for (size_t i = 0; st == ST_OK && i < maker->changes.count; i++)
        st = add_change(maker, &maker->changes.items[i], err);
    buffer_append_str(&maker->patch->files, "]");
    if (st == ST_OK)
        st = buffer_check(&maker->patch->files, err);
    return st == ST_OK && maker->patch->file_count > 0 ? take_diff(maker, err) : st;
}

enum status patch_make(const char *run_folder, struct secrets *secrets, struct patch *out,
                       struct error *err)
{
    *out = (struct patch){0};
    struct maker maker = {.secrets = secrets, .patch = out};
    enum status st = changes_find(run_folder, &maker.changes, err);
    bool has_copy = maker.changes.root >= 0;
    if (st == ST_OK)
        st = make(&maker, err);
    if (st == ST_OK && out->withheld)
        st = withheld_save(run_folder, buffer_view(&out->diff), &out->withheld_hash, err);
    for (size_t i = 0; i < 2; i++) {
        buffer_free(&maker.commits[i]);
        buffer_free(&maker.contents[i]);
    }
    changes_free(&maker.changes);
    if (st == ST_NOT_FOUND && has_copy) /* That status would say that there was no workspace. */
        st = error_recast(err, ST_IO);
    return st == ST_OK ? ST_OK : error_wrap(err, "make the patch");
}

void patch_free(struct patch *patch)
{
    buffer_free(&patch->diff);
    buffer_free(&patch->files);
    *patch = (struct patch){0};
}

size_t patch_part_count(const struct patch *patch)
{
    return patch->withheld || patch->diff.len == 0 ? 1 : (patch->diff.len - 1) / PART_BYTES + 1;
}

size_t patch_part_blobs(const struct patch *patch, size_t part,
                        struct patch_blob out[PATCH_PART_MAX_BLOBS])
{
    static const char *const names[DIFF_BLOBS_PER_PART] = {"patch", "patch.01", "patch.02"};
    size_t count = 0;
    struct bytes rest = buffer_view(&patch->diff);
    struct bytes piece;
    if (patch->withheld || !bytes_take(&rest, (part - 1) * PART_BYTES, &piece))
        rest.len = 0;
    while (count < COUNT_OF(names) && rest.len > 0) {
        size_t len = rest.len < BLOB_MAX_CONTENT_BYTES ? rest.len : BLOB_MAX_CONTENT_BYTES;
        if (!bytes_take(&rest, len, &piece))
            break;
        out[count] = (struct patch_blob){names[count], piece};
        count++;
    }
    if (part == 1)
        out[count++] = (struct patch_blob){"files", buffer_view(&patch->files)};
    return count;
}
