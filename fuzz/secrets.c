/* No value survives masking, and a stream comes out as the whole does. The first byte is the size
 * of the stream's pieces. */
#include "rules/secrets.h"
#include "fuzz.h"
#include "rules/words.h"

static const char *const values[] = {"open sesame", "sesame seeds", "abababab"};

static struct secrets *open_secrets(void)
{
    struct secrets *secrets;
    struct error err;
    FUZZ_CHECK(secrets_open(bytes_str("key"), &secrets, &err) == ST_OK);
    for (size_t i = 0; i < COUNT_OF(values); i++)
        FUZZ_CHECK(secrets_add(secrets, "VALUE", bytes_str(values[i]), &err) == ST_OK);
    return secrets;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct secrets *secrets;
    if (secrets == NULL)
        secrets = open_secrets();
    struct bytes text = text_from(bytes_of(data, size), 1);
    size_t piece = size > 0 ? data[0] % 32U + 1 : 1;
    struct buffer whole = {0}, streamed = {0};
    struct secrets_stream stream = {0};
    struct error err;
    FUZZ_CHECK(secrets_mask(secrets, text, &whole, &err) == ST_OK);
    for (struct bytes rest = text; rest.len > 0; rest = text_from(rest, piece))
        FUZZ_CHECK(secrets_stream_write(secrets, &stream, text_until(rest, piece), &streamed,
                                        &err) == ST_OK);
    FUZZ_CHECK(secrets_stream_finish(secrets, &stream, &streamed, &err) == ST_OK);
    FUZZ_CHECK(bytes_equal(buffer_view(&whole), buffer_view(&streamed)));
    FUZZ_CHECK((secrets_find(secrets, text) == NULL) == bytes_equal(buffer_view(&whole), text));
    for (size_t i = 0; i < COUNT_OF(values); i++)
        FUZZ_CHECK(text_find(buffer_view(&whole), 0, bytes_str(values[i])) == SIZE_MAX);
    FUZZ_CHECK(secrets_mask_around_gap(secrets, text_until(text, piece), text_from(text, piece),
                                       &whole, &whole, &err) == ST_OK);
    buffer_free(&whole);
    buffer_free(&streamed);
    return 0;
}
