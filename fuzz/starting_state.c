#include "fuzz.h"

#include "workspace/snapshot.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct snapshot snapshot = {0};
    struct buffer again = {0};
    struct error err;
    if (snapshot_decode(bytes_of(data, size), &snapshot, &err) == ST_OK) {
        snapshot_encode(&snapshot, &again);
        FUZZ_CHECK(bytes_equal(buffer_view(&again), bytes_of(data, size)));
    }
    buffer_free(&again);
    snapshot_free(&snapshot);
    return 0;
}
