#include "base/signer.h"

#include "core/text.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

struct signer {
    uint8_t secret[crypto_sign_SECRETKEYBYTES]; /* The seed comes first. */
    struct public_key public_key;
};

enum status signer_create(struct bytes name, const uint8_t *seed, struct signer **out,
                          struct error *err)
{
    *out = NULL;
    struct signer *signer = sodium_malloc(sizeof *signer);
    if (signer == NULL)
        return error_no_memory(err);
    uint8_t public_bytes[KEY_BYTES];
    if (seed != NULL)
        crypto_sign_seed_keypair(public_bytes, signer->secret, seed);
    else
        crypto_sign_keypair(public_bytes, signer->secret);
    enum status st = public_key_make(name, KEY_ED25519, public_bytes, &signer->public_key, err);
    if (st != ST_OK) {
        sodium_free(signer);
        return st;
    }
    sodium_mprotect_readonly(signer);
    *out = signer;
    return ST_OK;
}

enum status signer_rename(const struct signer *signer, struct bytes name, struct signer **out,
                          struct error *err)
{
    return signer_create(name, signer->secret, out, err);
}

enum status signer_parse(struct bytes in, struct signer **out, struct error *err)
{
    struct bytes name;
    uint32_t id;
    uint8_t typed[TYPED_KEY_BYTES];
    *out = NULL;
    if (!bytes_skip_prefix(&in, PRIVATE_KEY_PREFIX))
        return error_set(err, ST_MALFORMED, "a private key begins with " PRIVATE_KEY_PREFIX);
    enum status st = key_text_split(in, KEY_ED25519, &name, &id, typed, err);
    if (st == ST_OK)
        st = signer_create(name, typed + 1, out, err);
    sodium_memzero(typed, sizeof typed);
    if (st == ST_OK)
        st = public_key_check_id(&(*out)->public_key, id, err);
    if (st != ST_OK) {
        signer_free(*out);
        *out = NULL;
    }
    return st;
}

void signer_encode(const struct signer *signer, struct buffer *out)
{
    uint8_t typed[TYPED_KEY_BYTES] = {KEY_ED25519};
    memcpy(typed + 1, signer->secret, KEY_BYTES);
    buffer_reserve(out, 512); /* So that growing leaves no copy behind. */
    buffer_printf(out, PRIVATE_KEY_PREFIX "%s+%08" PRIx32 "+", signer->public_key.name,
                  signer->public_key.id);
    base64_append(out, bytes_of(typed, sizeof typed));
    sodium_memzero(typed, sizeof typed);
}

const struct public_key *signer_public(const struct signer *signer)
{
    return &signer->public_key;
}

void signer_sign(const struct signer *signer, struct bytes message, uint8_t out[SIGNATURE_BYTES])
{
    crypto_sign_detached(out, NULL, message.ptr, message.len, signer->secret);
}

void signer_free(struct signer *signer)
{
    sodium_free(signer);
}

void secret_buffer_free(struct buffer *buf)
{
    if (buf->ptr != NULL)
        sodium_memzero(buf->ptr, buf->capacity);
    buffer_free(buf);
}

static void append_line(struct buffer *out, const struct public_key *key, uint8_t *raw, size_t len)
{
    store_be(raw, NOTE_KEY_ID_BYTES, key->id);
    buffer_printf(out, NOTE_LINE_PREFIX "%s ", key->name);
    base64_append(out, bytes_of(raw, len));
    buffer_append_str(out, "\n");
}

void note_sign(struct bytes text, const struct signer *signer, struct buffer *out)
{
    uint8_t raw[NOTE_KEY_ID_BYTES + SIGNATURE_BYTES];
    signer_sign(signer, text, raw + NOTE_KEY_ID_BYTES);
    append_line(out, signer_public(signer), raw, sizeof raw);
}

void note_cosign(struct bytes text, const struct signer *signer, uint64_t time_s,
                 struct buffer *out)
{
    uint8_t raw[NOTE_KEY_ID_BYTES + NOTE_TIME_BYTES + SIGNATURE_BYTES];
    struct public_key key = note_cosigner_key(signer);
    struct buffer message = {0};
    note_cosigned_message(&message, text, time_s);
    if (message.failed) {
        out->failed = true;
    } else {
        store_be(raw + NOTE_KEY_ID_BYTES, NOTE_TIME_BYTES, time_s);
        signer_sign(signer, buffer_view(&message), raw + NOTE_KEY_ID_BYTES + NOTE_TIME_BYTES);
        append_line(out, &key, raw, sizeof raw);
    }
    buffer_free(&message);
}

struct public_key note_cosigner_key(const struct signer *signer)
{
    const struct public_key *own = signer_public(signer);
    struct public_key key;
    struct error err;
    if (public_key_make(bytes_str(own->name), KEY_COSIGNER, own->bytes, &key, &err) != ST_OK)
        abort(); /* A signer's name has passed the same check. */
    return key;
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
