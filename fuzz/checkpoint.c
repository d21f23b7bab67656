#include "core/text.h"
#include "trust.h"

#include <inttypes.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct checkpoint checkpoint;
    struct verified_checkpoint verified;
    struct buffer again = {0};
    struct error err;
    if (checkpoint_parse(bytes_of(data, size), &checkpoint, &err) != ST_OK)
        return 0;
    FUZZ_CHECK(checkpoint.note.text.len + 1 + checkpoint.note.signatures.len == size);
    buffer_append(&again, checkpoint.origin);
    buffer_printf(&again, "\n%" PRIu64 "\n", checkpoint.tree.size);
    base64_append(&again, hash_view(&checkpoint.tree.root));
    buffer_append_str(&again, "\n");
    FUZZ_CHECK(bytes_skip_prefix(&checkpoint.note.text, buffer_str(&again)));
    buffer_free(&again);

    if (policy_verify(trusted_policy(), bytes_of(data, size), &verified, &err) == ST_OK) {
        FUZZ_CHECK(bytes_is(verified.checkpoint.note.text, TRUSTED_TEXT));
        FUZZ_CHECK(verified.witnessed == (verified.witnesses == 1));
    }
    return 0;
}
