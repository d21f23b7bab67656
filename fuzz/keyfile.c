#include "base/key_import.h"
#include "base/signer.h"
#include "fuzz.h"

#include <sodium.h>
#include <string.h>

/* Only the case of the ID's hex digits may differ. */
static void check_same_text(struct bytes in, const char *again)
{
    FUZZ_CHECK(in.len == strlen(again) && strncasecmp((const char *)in.ptr, again, in.len) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes in = bytes_of(data, size);
    struct public_key key;
    struct signer *signer;
    struct buffer again = {0};
    struct error err;
    FUZZ_CHECK(sodium_init() >= 0);
    if (vkey_parse(in, KEY_ED25519, &key, &err) == ST_OK ||
        vkey_parse(in, KEY_COSIGNER, &key, &err) == ST_OK)
        check_same_text(in, vkey_text(&key).text);

    if (signer_parse(in, &signer, &err) == ST_OK) {
        signer_encode(signer, &again);
        check_same_text(in, buffer_str(&again));
    }
    signer_free(signer);
    buffer_free(&again);

    if (key_is_foreign(in)) {
        enum status st = key_import(in, bytes_str("name"), &signer, &err);
        FUZZ_CHECK((st == ST_OK) == (signer != NULL));
        signer_free(signer);
    }
    return 0;
}
