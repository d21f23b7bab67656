/* SHA-256 and the ways that its values are written. */
#ifndef NIGHTLOG_CORE_HASH_H
#define NIGHTLOG_CORE_HASH_H

#include "core/buffer.h"

#define HASH_BYTES 32

struct hash {
    uint8_t bytes[HASH_BYTES];
};

struct hash_hex {
    char text[2 * HASH_BYTES + 1];
};

/* SHA-256 of the parts, joined. Thread-safe, and it cannot fail. */
struct hash hash_parts(const struct bytes *parts, size_t count);
struct hash hash_bytes(struct bytes data);

bool hash_equal(const struct hash *a, const struct hash *b);
struct bytes hash_view(const struct hash *hash);

/* Lower case, with no prefix: printf("sha256:%s", hash_hex(&id).text). */
struct hash_hex hash_hex(const struct hash *hash);
/* As people pass IDs on: 64 hex digits in either case, with or without "sha256:". */
MUST_CHECK bool hash_parse_id(struct bytes in, struct hash *out);
void hash_append_base64(struct buffer *out, const struct hash *hash);
MUST_CHECK bool hash_parse_base64(struct bytes in, struct hash *out);

#endif
