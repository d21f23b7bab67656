#include "core/checkpoint.h"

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
