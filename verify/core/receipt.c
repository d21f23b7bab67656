#include "core/receipt.h"

#include "core/text.h"

#include <inttypes.h>

#define RECEIPT_FORMAT "c2sp.org/tlog-proof@v"

enum status proof_take_lines(struct bytes *in, struct merkle_proof *out, struct error *err)
{
    struct bytes rest = *in, line;
    for (out->count = 0; bytes_take_line(&rest, &line) && line.len > 0; out->count++) {
        if (out->count == MERKLE_MAX_PROOF)
            return error_set(err, ST_MALFORMED, "the proof has over %d hashes", MERKLE_MAX_PROOF);
        if (!hash_parse_base64(line, &out->hashes[out->count]))
            return error_set(err, ST_MALFORMED, "hash %zu of the proof is not 32 bytes of base64",
                             out->count + 1);
        *in = rest;
    }
    return ST_OK;
}

void proof_append_lines(const struct merkle_proof *proof, struct buffer *out)
{
    for (size_t i = 0; i < proof->count; i++) {
        hash_append_base64(out, &proof->hashes[i]);
        buffer_append_str(out, "\n");
    }
}

enum status receipt_parse(struct bytes in, struct receipt *out, struct error *err)
{
    struct bytes line;
    uint64_t version;
    size_t len;
    if (!bytes_skip_prefix(&in, RECEIPT_FORMAT) || !bytes_take_line(&in, &line) ||
        !bytes_to_u64(line, &version) || version == 0)
        return error_set(err, ST_MALFORMED, "receipt: the first line is not " RECEIPT_FORMAT "1");
    if (version > 1)
        return error_set(err, ST_NEWER, "receipt: version %" PRIu64 " is newer than this program",
                         version);
    if (bytes_skip_prefix(&in, "extra ") &&
        !(bytes_take_line(&in, &line) && base64_valid(line, &len)))
        return error_set(err, ST_MALFORMED, "receipt: the extra line is not base64");
    if (!bytes_skip_prefix(&in, "index ") || !bytes_take_line(&in, &line) ||
        !bytes_to_u64(line, &out->index))
        return error_set(err, ST_MALFORMED, "receipt: the index line is missing or malformed");
    if (proof_take_lines(&in, &out->proof, err) != ST_OK)
        return error_wrap(err, "receipt");
    if (!bytes_skip_prefix(&in, "\n") || in.len == 0)
        return error_set(err, ST_MALFORMED, "receipt: no checkpoint follows the proof");
    out->checkpoint = in;
    return ST_OK;
}

void receipt_encode(const struct receipt *receipt, struct buffer *out)
{
    buffer_printf(out, RECEIPT_FORMAT "1\nindex %" PRIu64 "\n", receipt->index);
    proof_append_lines(&receipt->proof, out);
    buffer_append_str(out, "\n");
    buffer_append(out, receipt->checkpoint);
}

enum status receipt_verify(const struct receipt *receipt, const struct hash *leaf,
                           const struct policy *policy, struct verified_checkpoint *out,
                           struct error *err)
{
    enum status st = policy_verify(policy, receipt->checkpoint, out, err);
    if (st == ST_OK)
        st = merkle_verify_inclusion(leaf, receipt->index, &out->checkpoint.tree, &receipt->proof,
                                     err);
    return st == ST_OK ? ST_OK : error_wrap(err, "receipt");
}
