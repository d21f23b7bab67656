#include "base/append.h"
#include "core/dcbor.h"
#include "fuzz.h"

#include <sodium.h>

/* The commits and the blobs that they name account for every byte of the request. */
static void check_whole(const struct append *append, size_t size)
{
    struct buffer again = {0};
    struct error err;
    FUZZ_CHECK(append->count >= 1 && append->count <= APPEND_MAX_COMMITS);
    for (size_t i = 0; i < append->count; i++) {
        const struct commit *commit = &append->commits[i];
        struct blob_ref refs[COMMIT_MAX_BLOBS];
        FUZZ_CHECK(commit->seq == append->commits[0].seq + i);
        FUZZ_CHECK(bytes_equal(commit->run, append->commits[0].run));
        buffer_append(&again, commit->entry);
        for (size_t j = commit_blobs(commit, refs); j-- > 0;) {
            const struct append_blob *sent = table_find(&append->blobs, &refs[j].hash);
            FUZZ_CHECK(sent != NULL && sent->length == refs[j].length);
            FUZZ_CHECK(sent->blob.len == 0 ||
                       blob_check(sent->blob, &refs[j], NULL, &err) == ST_OK);
        }
    }
    for (size_t i = 0; i < append->blobs.count; i++) {
        const struct append_blob *sent = table_value_at(&append->blobs, i);
        if (sent->blob.len > 0)
            dcbor_put_bytes(&again, sent->blob);
    }
    FUZZ_CHECK(again.len == size);
    buffer_free(&again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct append append;
    struct error err;
    FUZZ_CHECK(sodium_init() >= 0);
    if (append_parse(bytes_of(data, size), &append, &err) == ST_OK)
        check_whole(&append, size);
    append_free(&append);
    return 0;
}
