#include "core/dcbor.h"
#include "fuzz.h"

static void encode_again(struct bytes value, struct buffer *out)
{
    struct bytes rest = value, key, inner;
    struct dcbor_item item;
    struct dcbor_cursor cursor;
    struct error err;
    FUZZ_CHECK(dcbor_take(&rest, &item, &err) == ST_OK);
    switch (item.type) {
    case DCBOR_INT:
        FUZZ_CHECK(item.number >= -DCBOR_MAX_INT && item.number <= DCBOR_MAX_INT);
        dcbor_put_int(out, item.number);
        return;
    case DCBOR_BYTES:
        dcbor_put_bytes(out, item.string);
        return;
    case DCBOR_TEXT:
        dcbor_put_text(out, item.string);
        return;
    case DCBOR_BOOL:
        dcbor_put_bool(out, item.number == 1);
        return;
    case DCBOR_NULL:
        dcbor_put_null(out);
        return;
    case DCBOR_ARRAY:
        dcbor_put_array(out, (size_t)item.number);
        break;
    case DCBOR_MAP:
        dcbor_put_map(out, (size_t)item.number);
        break;
    }
    FUZZ_CHECK(dcbor_open(value, item.type, &cursor));
    while (dcbor_next(&cursor, &key, &inner)) {
        if (item.type == DCBOR_MAP)
            dcbor_put_text(out, key);
        encode_again(inner, out);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes in = bytes_of(data, size), value;
    struct buffer again = {0};
    struct error err;
    if (dcbor_take_value(&in, DCBOR_MAX_DEPTH, &value, &err) != ST_OK)
        return 0;
    encode_again(value, &again);
    FUZZ_CHECK(value.len + in.len == size && bytes_equal(buffer_view(&again), value));
    buffer_free(&again);
    return 0;
}
