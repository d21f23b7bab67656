#include "workspace/committed.h"

#include "base/files.h"
#include "core/text.h"
#include "workspace/originals.h"

#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>

#define SHA1_BYTES 20
#define SHA256_BYTES 32

struct file {
    size_t index;
    struct origin blob;
};

struct committed {
    struct path run_folder;
    struct buffer files; /* An array of struct file. */
    struct buffer text;
};

struct committed *committed_new(const char *run_folder)
{
    struct committed *committed = calloc(1, sizeof *committed);
    if (committed != NULL)
        committed->run_folder = path_format("%s", run_folder);
    return committed;
}

void committed_free(struct committed *committed)
{
    if (committed == NULL)
        return;
    buffer_free(&committed->files);
    buffer_free(&committed->text);
    free(committed);
}

void committed_add_file(struct committed *committed, size_t index, const struct origin *blob)
{
    const struct file file = {index, *blob};
    buffer_append(&committed->files, bytes_of(&file, sizeof file));
}

void committed_add_text(struct committed *committed, struct bytes text)
{
    buffer_append(&committed->text, text);
    buffer_append_be(&committed->text, 1, 0);
}

enum status committed_check(const struct committed *committed, struct error *err)
{
    return committed->files.failed ? error_no_memory(err) : buffer_check(&committed->text, err);
}

static bool contains(struct bytes content, struct bytes text)
{
    return content.len >= text.len && memmem(content.ptr, content.len, text.ptr, text.len) != NULL;
}

static bool has_object_id(struct bytes wanted, struct bytes content)
{
    struct buffer object = {0};
    uint8_t id[EVP_MAX_MD_SIZE];
    buffer_printf(&object, "blob %zu", content.len);
    buffer_append_be(&object, 1, 0);
    buffer_append(&object, content);
    const EVP_MD *digest = wanted.len <= SHA1_BYTES ? EVP_sha1() : EVP_sha256();
    bool same = !object.failed && EVP_Digest(object.ptr, object.len, id, NULL, digest, NULL) == 1 &&
                memcmp(id, wanted.ptr, wanted.len) == 0;
    buffer_free(&object);
    return same;
}

bool committed_is_blob(struct bytes id, struct bytes content)
{
    uint8_t raw[SHA256_BYTES];
    size_t len = id.len / 2;
    return len > 0 && (len <= SHA1_BYTES || len == SHA256_BYTES) &&
           hex_decode(bytes_of(id.ptr, 2 * len), raw, len) &&
           has_object_id(bytes_of(raw, len), content);
}

bool committed_holds(const struct committed *committed, struct bytes text)
{
    if (committed == NULL || text.len == 0)
        return false;
    bool found = contains(buffer_view(&committed->text), text);
    const struct file *files = (const void *)committed->files.ptr;
    size_t count = committed->files.len / sizeof *files;
    struct snapshot start = {0};
    struct buffer content = {0};
    struct error unread;
    bool loaded =
        !found && count > 0 && snapshot_load(committed->run_folder.text, &start, &unread) == ST_OK;
    for (size_t i = 0; loaded && !found && i < count && files[i].index < start.tree.count; i++) {
        const struct tree_entry *entry = &start.tree.entries[files[i].index];
        buffer_clear(&content);
        found = entry->size >= text.len && entry->size <= COMMITTED_MAX_FILE_BYTES &&
                originals_read(&start, entry, &content, &unread) == ST_OK &&
                contains(buffer_view(&content), text) &&
                origin_matches(&files[i].blob, buffer_view(&content));
    }
    buffer_free(&content);
    snapshot_free(&start);
    return found;
}
