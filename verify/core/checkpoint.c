#include "core/checkpoint.h"

#include "base/signer.h"

#include <inttypes.h>

enum status checkpoint_parse(struct bytes in, struct checkpoint *out, struct error *err)
{
    if (note_parse(in, &out->note, err) != ST_OK)
        return error_wrap(err, "checkpoint");
    struct bytes rest = out->note.text, line;
    if (!bytes_take_line(&rest, &out->origin) || out->origin.len == 0)
        return error_set(err, ST_MALFORMED, "checkpoint: the origin is empty");
    if (!bytes_take_line(&rest, &line) || !bytes_to_u64(line, &out->tree.size))
        return error_set(err, ST_MALFORMED, "checkpoint: line 2 is not a decimal tree size");
    if (!bytes_take_line(&rest, &line) || !hash_parse_base64(line, &out->tree.root))
        return error_set(err, ST_MALFORMED, "checkpoint: line 3 is not a base64 root hash");
    while (bytes_take_line(&rest, &line)) {
        if (line.len == 0)
            return error_set(err, ST_MALFORMED, "checkpoint: an extension line is empty");
    }
    return ST_OK;
}

void checkpoint_sign(const struct tree_head *tree, const struct signer *const *signers,
                     size_t signer_count, struct buffer *out)
{
    struct buffer text = {0};
    buffer_printf(&text, "%s\n%" PRIu64 "\n", signer_public(signers[0])->name, tree->size);
    hash_append_base64(&text, &tree->root);
    buffer_append_str(&text, "\n");
    out->failed |= text.failed;
    buffer_append(out, buffer_view(&text));
    buffer_append_str(out, "\n");
    for (size_t i = 0; i < signer_count && !out->failed; i++)
        note_sign(buffer_view(&text), signers[i], out);
    buffer_free(&text);
}
