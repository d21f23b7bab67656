/* The SHA256_* calls are the only ones in libcrypto 3 that neither allocate nor fail, so no hash
 * needs an error path. They use the same CPU instructions as EVP. */
#define OPENSSL_API_COMPAT 10101

#include "core/hash.h"

#include "core/text.h"

#include <openssl/evp.h>
#include <openssl/sha.h>
#include <sodium.h>

struct hash hash_parts(const struct bytes *parts, size_t count)
{
    struct hash out;
    SHA256_CTX context;
    SHA256_Init(&context);
    for (size_t i = 0; i < count; i++)
        SHA256_Update(&context, parts[i].ptr, parts[i].len);
    SHA256_Final(out.bytes, &context);
    return out;
}

struct hash hash_bytes(struct bytes data)
{
    return hash_parts(&data, 1);
}

bool hash_equal(const struct hash *a, const struct hash *b)
{
    return bytes_equal(hash_view(a), hash_view(b));
}

struct bytes hash_view(const struct hash *hash)
{
    return bytes_of(hash->bytes, HASH_BYTES);
}

struct hash_hex hash_hex(const struct hash *hash)
{
    struct hash_hex out;
    sodium_bin2hex(out.text, sizeof out.text, hash->bytes, HASH_BYTES);
    return out;
}

/* Several times as fast as base64_append(), whose constant time a public hash does not need. */
void hash_append_base64(struct buffer *out, const struct hash *hash)
{
    uint8_t text[45];
    buffer_append(out, bytes_of(text, (size_t)EVP_EncodeBlock(text, hash->bytes, HASH_BYTES)));
}

bool hash_parse_id(struct bytes in, struct hash *out)
{
    if (!bytes_skip_prefix(&in, "sha256:"))
        bytes_skip_prefix(&in, "SHA256:");
    return hex_decode(in, out->bytes, HASH_BYTES);
}

bool hash_parse_base64(struct bytes in, struct hash *out)
{
    size_t len;
    return base64_decode(in, out->bytes, HASH_BYTES, &len) && len == HASH_BYTES;
}
