/* Reads test vectors (spec/vectors/README.md). Any fault fails the test. Whatever these return
 * lasts until the program ends. */
#ifndef NIGHTLOG_TESTS_VECTORS_H
#define NIGHTLOG_TESTS_VECTORS_H

#include "base/signer.h"
#include "core/commit.h"
#include "core/merkle.h"
#include "unit/unit.h"

#include <jansson.h>

#define FOR_EACH_ITEM(item, array)                                                                 \
    for (size_t item##_at = 0; ((item) = json_array_get(array, item##_at)) != NULL; item##_at++)

/* A string literal, which may hold NULs, as an initialiser of struct bytes. */
#define LITERAL(text)                                                                              \
    {                                                                                              \
        (const uint8_t *)(text), sizeof(text) - 1                                                  \
    }

/* The cases of a file in spec/vectors. There is at least one. */
const json_t *vectors_own(const char *file);
/* A whole file of the shared/vectors folder beside the checkout. Skips the test if it is absent. */
const json_t *vectors_shared(const char *file);

/* Each reads a field of `item`, or `item` itself if the field is NULL. Bytes come in memory of
 * their exact size, so that ASan sees any read past them. */
const json_t *vector_field(const json_t *item, const char *field);
const char *vector_string(const json_t *item, const char *field);
struct bytes vector_text(const json_t *item, const char *field);
struct bytes vector_base64(const json_t *item, const char *field);
struct bytes vector_hex(const json_t *item, const char *field);
struct hash vector_hash(const json_t *item, const char *field);
uint64_t vector_number(const json_t *item, const char *field);
bool vector_flag(const json_t *item, const char *field);
struct merkle_proof vector_proof(const json_t *item, const char *field);
struct commit vector_commit(const json_t *item, const char *field);

/* Requires the case's "result", and a message with any refusal. True if it is "ok". */
bool vector_expect(const json_t *item, enum status got, const struct error *err);

#define VECTOR_CHECK(item, condition)                                                              \
    REQUIRE(condition, "%s: %s", vector_string(item, "name"), #condition)

struct bytes exact_copy(struct bytes in);
/* The buffer's content as an exact copy. The buffer is freed. */
struct bytes exact_take(struct buffer *buf);
struct bytes exact_hex(const char *hex);

/* The same key for the same name. */
const struct signer *named_signer(const char *name);
/* Signs and parses. An empty origin, run or kind becomes "log.example", "night" or "step". */
struct commit signed_commit(struct commit_draft draft, const struct signer *signer);

#endif
