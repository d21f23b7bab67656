#include "base/blob_batch.h"
#include "fuzz.h"

#include <strings.h>

/* The input is read as a query, and as the reply to a query of each length. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes in = bytes_of(data, size), blobs[BLOB_BATCH_MAX];
    struct blob_batch batch;
    struct buffer again = {0};
    struct error err;
    if (blob_batch_parse_query(in, &batch, &err) == ST_OK) {
        blob_batch_encode_query(&batch, &again);
        FUZZ_CHECK(again.len == size);
        FUZZ_CHECK(strncasecmp(buffer_str(&again), (const char *)data, size) == 0);
    }
    buffer_free(&again);
    size_t counts_that_fit = 0;
    for (size_t count = 1; count <= BLOB_BATCH_MAX; count++) {
        if (blob_batch_parse_reply(in, count, blobs, &err) != ST_OK)
            continue;
        size_t total = 0;
        for (size_t i = 0; i < count; i++)
            total += 1 + blobs[i].len;
        FUZZ_CHECK(total <= size && ++counts_that_fit == 1);
    }
    return 0;
}
