/* Making commits and their blobs. core/commit.c reads them. */
#include "base/signer.h"

#include "base/fields.h"
#include "core/dcbor.h"

#include <sodium.h>

enum status blob_make(struct bytes content, struct buffer *out, struct blob_ref *ref,
                      struct error *err)
{
    if (content.len > BLOB_MAX_CONTENT_BYTES)
        return error_set(err, ST_TOO_BIG, "%zu bytes is over a blob's limit of 8 MiB", content.len);
    uint8_t salt[BLOB_SALT_BYTES];
    size_t start = out->len;
    randombytes_buf(salt, sizeof salt);
    buffer_append(out, bytes_of(salt, sizeof salt));
    buffer_append(out, content);
    enum status st = buffer_check(out, err);
    if (st == ST_OK) {
        ref->hash = blob_hash(bytes_of(out->ptr + start, out->len - start));
        ref->length = content.len;
    }
    return st;
}

static void append_protected(struct buffer *out, const struct commit_draft *draft,
                             const struct public_key *key)
{
    buffer_append_str(out, COSE_PROTECTED_START);
    dcbor_put_bytes(out, bytes_of(key->bytes, KEY_BYTES));
    buffer_append_str(out, COSE_CLAIMS_START);
    dcbor_put_text(out, bytes_str(key->name));
    dcbor_put_int(out, 2);
    dcbor_put_text(out, draft->run);
    dcbor_put_int(out, 3);
    dcbor_put_text(out, draft->origin);
}

static void append_blob_refs(struct buffer *out, const struct commit_draft *draft)
{
    struct fields blobs = {0};
    for (size_t i = 0; i < draft->blob_count; i++) {
        struct buffer *value = fields_add(&blobs, draft->blobs[i].name);
        dcbor_put_array(value, 2);
        dcbor_put_bytes(value, hash_view(&draft->blobs[i].hash));
        dcbor_put_int(value, (int64_t)draft->blobs[i].length);
    }
    fields_finish(&blobs, out);
}

static void append_payload(struct buffer *out, const struct commit_draft *draft)
{
    dcbor_put_map(out, draft->blob_count > 0 ? 7 : 6);
    dcbor_put_text(out, bytes_str("v"));
    dcbor_put_int(out, 1);
    dcbor_put_text(out, bytes_str("seq"));
    dcbor_put_int(out, (int64_t)draft->seq);
    dcbor_put_text(out, bytes_str("body"));
    buffer_append(out, draft->body.len > 0 ? draft->body : bytes_str(COSE_EMPTY_MAP));
    dcbor_put_text(out, bytes_str("kind"));
    dcbor_put_text(out, draft->kind);
    dcbor_put_text(out, bytes_str("time"));
    dcbor_put_int(out, (int64_t)draft->time_ms);
    if (draft->blob_count > 0) {
        dcbor_put_text(out, bytes_str("blobs"));
        append_blob_refs(out, draft);
    }
    dcbor_put_text(out, bytes_str("parents"));
    dcbor_put_array(out, draft->parent_count);
    for (size_t i = 0; i < draft->parent_count; i++)
        dcbor_put_bytes(out, hash_view(&draft->parents[i]));
}

enum status commit_sign(const struct commit_draft *draft, const struct signer *signer,
                        struct buffer *out, struct hash *id, struct error *err)
{
    struct buffer protected = {0}, payload = {0}, message = {0};
    uint8_t signature[SIGNATURE_BYTES];
    struct commit made;
    size_t start = out->len;
    append_protected(&protected, draft, signer_public(signer));
    append_payload(&payload, draft);
    commit_signed_part(&message, buffer_view(&protected), buffer_view(&payload));
    message.failed |= protected.failed || payload.failed;
    enum status st = buffer_check(&message, err);
    if (st == ST_OK) {
        signer_sign(signer, buffer_view(&message), signature);
        buffer_append_str(out, COSE_SIGN1);
        dcbor_put_bytes(out, buffer_view(&protected));
        buffer_append_str(out, COSE_EMPTY_MAP);
        dcbor_put_bytes(out, buffer_view(&payload));
        dcbor_put_bytes(out, bytes_of(signature, sizeof signature));
        st = buffer_check(out, err);
    }
    if (st == ST_OK)
        st = commit_parse(bytes_of(out->ptr + start, out->len - start), &made, err);
    if (st == ST_OK)
        *id = made.id;
    else
        out->len = start;
    buffer_free(&protected);
    buffer_free(&payload);
    buffer_free(&message);
    return st;
}
