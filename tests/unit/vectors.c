#include "unit/vectors.h"

#include "base/files.h"
#include "base/signer.h"
#include "core/text.h"

#include <sodium.h>
#include <string.h>
#include <unistd.h>

#define SHARED_FOLDER "../shared/vectors"

/* Whatever is on this list is still reachable at exit, so it is no leak. */
static struct kept {
    struct kept *next;
    void *memory;
} *volatile kept_list;

static void *keep(void *memory)
{
    struct kept *node = malloc(sizeof *node);
    REQUIRE(node != NULL && memory != NULL, "out of memory");
    *node = (struct kept){kept_list, memory};
    kept_list = node;
    return memory;
}

struct bytes exact_copy(struct bytes in)
{
    if (in.len == 0)
        return (struct bytes){0};
    return bytes_of(memcpy(keep(malloc(in.len)), in.ptr, in.len), in.len);
}

struct bytes exact_take(struct buffer *buf)
{
    REQUIRE(!buf->failed, "the buffer has failed");
    struct bytes copy = exact_copy(buffer_view(buf));
    buffer_free(buf);
    return copy;
}

struct bytes exact_hex(const char *hex)
{
    size_t len = strlen(hex) / 2;
    uint8_t *out = len > 0 ? keep(malloc(len)) : NULL;
    REQUIRE(len == 0 || hex_decode(bytes_str(hex), out, len), "not hex: %s", hex);
    return bytes_of(out, len);
}

/* Jansson refuses integers from 2^63 on, so every number is turned into a string. */
static void quote_numbers(struct buffer *out, struct bytes json)
{
    bool in_string = false, in_number = false, escaped = false;
    for (size_t i = 0; i < json.len; i++) {
        uint8_t c = json.ptr[i];
        if (!in_string && in_number != (c >= '0' && c <= '9')) {
            buffer_append_str(out, "\"");
            in_number = !in_number;
        }
        in_string ^= c == '"' && !escaped;
        escaped = c == '\\' && !escaped;
        buffer_append(out, bytes_of(&c, 1));
    }
}

static const json_t *load(const char *folder, const char *file)
{
    struct buffer raw = {0}, text = {0};
    struct error err;
    json_error_t error;
    REQUIRE(file_read(path_join(folder, file).text, SIZE_MAX, &raw, &err) == ST_OK,
            "%s (tests run from the repository's root)", err.message);
    quote_numbers(&text, buffer_view(&raw));
    json_t *json = json_loads(buffer_str(&text), JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, &error);
    buffer_free(&raw);
    buffer_free(&text);
    REQUIRE(json != NULL, "%s: %s", file, error.text);
    return keep(json);
}

const json_t *vectors_own(const char *file)
{
    const json_t *json = load("spec/vectors", file), *cases = vector_field(json, "cases");
    REQUIRE(vector_number(json, "version") == 1, "%s: unknown version", file);
    REQUIRE(json_array_size(cases) > 0, "%s: no cases", file);
    return cases;
}

const json_t *vectors_shared(const char *file)
{
    if (access(SHARED_FOLDER, F_OK) != 0) {
        print_message("skipped: there is no folder " SHARED_FOLDER "\n");
        skip();
    }
    return load(SHARED_FOLDER, file);
}

const json_t *vector_field(const json_t *item, const char *field)
{
    const json_t *value = field != NULL ? json_object_get(item, field) : item;
    REQUIRE(value != NULL, "a vector lacks %s", field != NULL ? field : "an item");
    return value;
}

const char *vector_string(const json_t *item, const char *field)
{
    const char *text = json_string_value(vector_field(item, field));
    REQUIRE(text != NULL, "a vector's field is not a string");
    return text;
}

struct bytes vector_text(const json_t *item, const char *field)
{
    const json_t *value = vector_field(item, field);
    if (json_is_object(value))
        return vector_base64(value, "base64");
    return exact_copy(bytes_of(vector_string(value, NULL), json_string_length(value)));
}

struct bytes vector_base64(const json_t *item, const char *field)
{
    struct bytes text = bytes_str(vector_string(item, field));
    struct buffer out = {0};
    uint8_t *room = buffer_reserve(&out, text.len);
    REQUIRE(room != NULL && base64_decode(text, room, text.len, &out.len), "not base64");
    return exact_take(&out);
}

struct bytes vector_hex(const json_t *item, const char *field)
{
    return exact_hex(vector_string(item, field));
}

struct hash vector_hash(const json_t *item, const char *field)
{
    struct hash hash;
    REQUIRE(hash_parse_base64(bytes_str(vector_string(item, field)), &hash), "not a hash");
    return hash;
}

uint64_t vector_number(const json_t *item, const char *field)
{
    uint64_t number;
    REQUIRE(bytes_to_u64(bytes_str(vector_string(item, field)), &number), "not a number");
    return number;
}

bool vector_flag(const json_t *item, const char *field)
{
    const json_t *value = vector_field(item, field);
    REQUIRE(json_is_boolean(value), "not a boolean");
    return json_is_true(value);
}

struct merkle_proof vector_proof(const json_t *item, const char *field)
{
    const json_t *hashes = vector_field(item, field);
    struct merkle_proof proof = {.count = json_array_size(hashes)};
    REQUIRE(proof.count <= MERKLE_MAX_PROOF, "the proof is too long");
    for (size_t i = 0; i < proof.count; i++)
        proof.hashes[i] = vector_hash(json_array_get(hashes, i), NULL);
    return proof;
}

struct commit vector_commit(const json_t *item, const char *field)
{
    struct commit commit;
    struct error err;
    REQUIRE_OK(commit_parse(vector_base64(item, field), &commit, &err), err);
    return commit;
}

bool vector_expect(const json_t *item, enum status got, const struct error *err)
{
    static const char *const names[ST_IO + 1] = {[ST_OK] = "ok",
                                                 [ST_MALFORMED] = "malformed",
                                                 [ST_TOO_BIG] = "too-big",
                                                 [ST_NEWER] = "newer",
                                                 [ST_INVALID] = "invalid",
                                                 [ST_DENIED] = "denied",
                                                 [ST_CONFLICT] = "conflict"};
    const char *want = vector_string(item, "result");
    const char *name = names[got] != NULL ? names[got] : "another status";
    REQUIRE(strcmp(name, want) == 0, "%s: got %s, want %s (%s)", vector_string(item, "name"), name,
            want, got == ST_OK ? "" : err->message);
    VECTOR_CHECK(item, got == ST_OK || (err->status == got && err->message[0] != '\0'));
    return got == ST_OK;
}

const struct signer *named_signer(const char *name)
{
    struct hash seed = hash_bytes(bytes_str(name));
    struct signer *signer;
    struct error err;
    REQUIRE(sodium_init() >= 0, "libsodium does not start");
    REQUIRE_OK(signer_create(bytes_str(name), seed.bytes, &signer, &err), err);
    return keep(signer);
}

struct commit signed_commit(struct commit_draft draft, const struct signer *signer)
{
    struct buffer entry = {0};
    struct commit commit;
    struct error err;
    draft.origin = draft.origin.len > 0 ? draft.origin : bytes_str("log.example");
    draft.run = draft.run.len > 0 ? draft.run : bytes_str("night");
    draft.kind = draft.kind.len > 0 ? draft.kind : bytes_str("step");
    REQUIRE_OK(commit_sign(&draft, signer, &entry, &commit.id, &err), err);
    REQUIRE_OK(commit_parse(exact_take(&entry), &commit, &err), err);
    return commit;
}
