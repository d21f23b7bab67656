#include "core/receipt.h"
#include "trust.h"

#define FIRST_LINE "c2sp.org/tlog-proof@v1\n"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes in = bytes_of(data, size), extra;
    struct receipt receipt;
    struct verified_checkpoint verified;
    struct buffer again = {0};
    struct error err;
    if (receipt_parse(in, &receipt, &err) != ST_OK)
        return 0;
    /* Only the extra line is lost on the way back. */
    receipt_encode(&receipt, &again);
    struct bytes encoded = buffer_view(&again);
    FUZZ_CHECK(bytes_skip_prefix(&in, FIRST_LINE) && bytes_skip_prefix(&encoded, FIRST_LINE));
    if (bytes_skip_prefix(&in, "extra "))
        FUZZ_CHECK(bytes_take_line(&in, &extra));
    FUZZ_CHECK(bytes_equal(in, encoded));
    buffer_free(&again);

    /* The trusted tree's entries are the digits 0 to 6. */
    struct hash leaf = merkle_leaf_hash(bytes_str("5"));
    if (receipt_verify(&receipt, &leaf, trusted_policy(), &verified, &err) == ST_OK)
        FUZZ_CHECK(receipt.index == 5 && bytes_is(verified.checkpoint.note.text, TRUSTED_TEXT));
    return 0;
}
