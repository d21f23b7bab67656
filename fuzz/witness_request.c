#include "fuzz.h"
#include "witness/protocol.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct witness_request request;
    struct buffer again = {0};
    struct error err;
    if (witness_request_parse(bytes_of(data, size), &request, &err) != ST_OK)
        return 0;
    witness_request_encode(&request, &again);
    FUZZ_CHECK(bytes_equal(buffer_view(&again), bytes_of(data, size)));
    buffer_free(&again);
    return 0;
}
