#include "core/blob.h"

#include "base/signer.h"

#include <inttypes.h>
#include <sodium.h>

struct hash blob_hash(struct bytes blob)
{
    struct bytes parts[] = {bytes_of("\x02", 1), blob};
    return hash_parts(parts, COUNT_OF(parts));
}

enum status blob_make(struct bytes content, struct buffer *out, struct blob_ref *ref,
                      struct error *err)
{
    if (content.len > BLOB_MAX_CONTENT_BYTES)
        return error_set(err, ST_TOO_BIG, "%zu bytes is over a blob's limit of 8 MiB", content.len);
    uint8_t salt[BLOB_SALT_BYTES];
    size_t start = out->len;
    randombytes_buf(salt, sizeof salt);
    buffer_append(out, bytes_of(salt, sizeof salt));
    buffer_append(out, content);
    enum status st = buffer_check(out, err);
    if (st == ST_OK) {
        ref->hash = blob_hash(bytes_of(out->ptr + start, out->len - start));
        ref->length = content.len;
    }
    return st;
}

enum status blob_check(struct bytes blob, const struct blob_ref *ref, struct bytes *content,
                       struct error *err)
{
    struct hash found = blob_hash(blob);
    struct bytes salt;
    if (!hash_equal(&found, &ref->hash))
        return error_set(err, ST_INVALID, "the blob \"%.*s\" does not have its hash sha256:%s",
                         BYTES_ARG(ref->name), hash_hex(&ref->hash).text);
    if (!bytes_take(&blob, BLOB_SALT_BYTES, &salt) || blob.len != ref->length)
        return error_set(err, ST_INVALID,
                         "the blob \"%.*s\" does not hold a salt and its stated %" PRIu64 " bytes",
                         BYTES_ARG(ref->name), ref->length);
    if (content != NULL)
        *content = blob;
    return ST_OK;
}
