#include "fuzz.h"

#include "apply/verified.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct verified_patch patch = {0};
    struct error err;
    if (verified_patch_read(bytes_of(data, size), &patch, &err) == ST_OK)
        FUZZ_CHECK(patch.diff.len < size);
    verified_patch_free(&patch);
    return 0;
}
