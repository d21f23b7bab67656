#include "base/blob_batch.h"

#include "core/dcbor.h"
#include "core/text.h"

void blob_batch_encode_query(const struct blob_batch *batch, struct buffer *out)
{
    for (size_t i = 0; i < batch->count; i++) {
        buffer_append_str(out, i > 0 ? "," : "");
        buffer_append_str(out, hash_hex(&batch->hashes[i]).text);
    }
}

enum status blob_batch_parse_query(struct bytes in, struct blob_batch *out, struct error *err)
{
    out->count = 0;
    do {
        struct bytes hex;
        if (out->count == BLOB_BATCH_MAX)
            return error_set(err, ST_MALFORMED, "\"hashes\" names more than %d", BLOB_BATCH_MAX);
        if (!bytes_take(&in, 2 * HASH_BYTES, &hex) ||
            !hex_decode(hex, out->hashes[out->count++].bytes, HASH_BYTES))
            break;
        if (in.len == 0)
            return ST_OK;
    } while (bytes_skip_prefix(&in, ","));
    return error_set(err, ST_MALFORMED, "\"hashes\" needs 64 hex digits each, and commas between");
}

enum status blob_batch_parse_reply(struct bytes in, size_t count, struct bytes *out,
                                   struct error *err)
{
    for (size_t i = 0; i < count; i++) {
        struct dcbor_item item;
        if (dcbor_take(&in, &item, err) != ST_OK)
            return error_status(err);
        if (item.type != DCBOR_BYTES && item.type != DCBOR_NULL)
            return error_set(err, ST_MALFORMED, "item %zu is neither a blob nor null", i + 1);
        out[i] = item.type == DCBOR_BYTES ? item.string : bytes_of(NULL, 0);
    }
    return in.len == 0 ? ST_OK : error_set(err, ST_MALFORMED, "it has too many items");
}
