#include "fuzz.h"

#include "tools/lock.h"

static bool rewrite(struct bytes in, struct buffer *out)
{
    struct lock lock = {0};
    struct error err;
    bool valid = lock_parse(in, &lock, &err) == ST_OK;
    if (valid)
        lock_encode(&lock, out);
    free(lock.pins);
    return valid;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buffer once = {0};
    struct buffer twice = {0};
    if (rewrite(bytes_of(data, size), &once)) {
        FUZZ_CHECK(rewrite(buffer_view(&once), &twice));
        FUZZ_CHECK(bytes_equal(buffer_view(&once), buffer_view(&twice)));
    }
    buffer_free(&once);
    buffer_free(&twice);
    return 0;
}
