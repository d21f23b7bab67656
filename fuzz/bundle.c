#include "core/bundle.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes in = bytes_of(data, size), rest = in;
    struct bundle_item item;
    struct buffer again = {0};
    struct error err;
    if (bundle_header_take(&rest, &err) != ST_OK)
        return 0;
    bundle_header_encode(&again);
    for (struct bytes next = rest; bundle_item_take(&next, &item, &err) == ST_OK; rest = next)
        bundle_item_encode(&item, &again);
    FUZZ_CHECK(bytes_equal(bytes_before(in, rest), buffer_view(&again)));
    buffer_free(&again);
    return 0;
}
