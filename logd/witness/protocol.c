#include "witness/protocol.h"

#include <inttypes.h>

#define MAX_PROOF_LINES 63

enum status witness_request_parse(struct bytes in, struct witness_request *out, struct error *err)
{
    struct bytes line;
    if (!bytes_skip_prefix(&in, "old ") || !bytes_take_until(&in, '\n', &line) ||
        !bytes_to_u64(line, &out->old_size))
        return error_set(err, ST_MALFORMED, "the first line is not \"old SIZE\"");
    if (proof_take_lines(&in, &out->proof, err) != ST_OK)
        return error_status(err);
    if (out->proof.count > MAX_PROOF_LINES)
        return error_set(err, ST_MALFORMED, "the proof has over %d hashes", MAX_PROOF_LINES);
    if (!bytes_skip_prefix(&in, "\n"))
        return error_set(err, ST_MALFORMED, "no checkpoint follows the proof");
    out->checkpoint = in;
    return ST_OK;
}

void witness_request_encode(const struct witness_request *request, struct buffer *out)
{
    buffer_printf(out, "old %" PRIu64 "\n", request->old_size);
    proof_append_lines(&request->proof, out);
    buffer_append_str(out, "\n");
    buffer_append(out, request->checkpoint);
}

struct hash_hex witness_origin_hash(struct bytes origin)
{
    struct hash hash = hash_bytes(origin);
    return hash_hex(&hash);
}
