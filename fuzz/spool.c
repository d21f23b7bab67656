#include "fuzz.h"

#include "record/spool.h"

static void check(struct bytes file)
{
    struct spool_contents contents;
    struct error err;
    if (spool_parse(file, &contents, &err) == ST_OK) {
        FUZZ_CHECK(contents.whole_bytes <= file.len);
        struct bytes items = buffer_view(&contents.pending);
        uint64_t seq = contents.delivered;
        for (; items.len > 0; seq++) {
            struct spool_item item;
            FUZZ_CHECK(spool_take_item(&items, &item, &err) == ST_OK && item.commit.seq == seq);
        }
        FUZZ_CHECK(seq == contents.chain.commits);
    }
    buffer_free(&contents.pending);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check(bytes_of(data, size));
    /* Once more under good checksums, which the fuzzer cannot make. */
    static const uint8_t signer[KEY_BYTES];
    struct buffer file = {0};
    spool_put_header(&file, "log.invalid", signer, &(struct chain){0});
    spool_put_items(&file, bytes_of(data, size));
    spool_put_delivered(&file, size % 3);
    check(buffer_view(&file));
    buffer_free(&file);
    return 0;
}
