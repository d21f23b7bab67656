#include "core/blob.h"

#include <inttypes.h>

struct hash blob_hash(struct bytes blob)
{
    struct bytes parts[] = {bytes_of("\x02", 1), blob};
    return hash_parts(parts, COUNT_OF(parts));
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
