#include "workspace/withheld.h"

#include "base/files.h"
#include "core/blob.h"
#include "workspace/patch.h"

#include <sodium.h>

#define MAX_PATCH_BYTES ((size_t)1 << 30)

enum status withheld_save(const char *run_folder, struct bytes diff, struct hash *hash,
                          struct error *err)
{
    struct path salt_path = path_join(run_folder, PATCH_WITHHELD_SALT);
    uint8_t salt[BLOB_SALT_BYTES];
    randombytes_buf(salt, sizeof salt);
    struct buffer blob = {0};
    enum status st =
        file_create(&io_system, salt_path.text, bytes_of(salt, sizeof salt), 0600, err);
    if (st == ST_OK || st == ST_CONFLICT)
        st = file_read(salt_path.text, BLOB_SALT_BYTES, &blob, err);
    if (st == ST_OK)
        st = file_replace(&io_system, path_join(run_folder, PATCH_WITHHELD_FILE).text, diff, 0600,
                          err);
    buffer_append(&blob, diff);
    if (st == ST_OK)
        st = buffer_check(&blob, err);
    *hash = blob_hash(buffer_view(&blob));
    buffer_free(&blob);
    return st;
}

enum status withheld_load(const char *run_folder, const struct hash *hash, struct buffer *diff,
                          struct error *err)
{
    struct path path = path_join(run_folder, PATCH_WITHHELD_FILE);
    struct buffer blob = {0};
    enum status st =
        file_read(path_join(run_folder, PATCH_WITHHELD_SALT).text, BLOB_SALT_BYTES, &blob, err);
    if (st == ST_OK)
        st = file_read(path.text, MAX_PATCH_BYTES, &blob, err);
    struct bytes content = buffer_view(&blob);
    struct bytes salt;
    struct hash found = blob_hash(content);
    if (st == ST_OK && !(hash_equal(&found, hash) && bytes_take(&content, BLOB_SALT_BYTES, &salt)))
        st = error_set(err, ST_INVALID, "%s is not the patch whose hash the run signed", path.text);
    if (st == ST_OK) {
        buffer_append(diff, content);
        st = buffer_check(diff, err);
    }
    buffer_free(&blob);
    return st;
}
