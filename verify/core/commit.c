#include "core/commit.h"

#include "core/dcbor.h"
#include "core/merkle.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define ENCODED_HASH_BYTES (2 + HASH_BYTES)

static bool all_from(struct bytes in, const char *first, const char *rest, size_t max_len)
{
    for (size_t i = 0; i < in.len; i++) {
        if (in.ptr[i] == 0 || (!strchr(first, in.ptr[i]) && (i == 0 || !strchr(rest, in.ptr[i]))))
            return false;
    }
    return in.len >= 1 && in.len <= max_len;
}

bool run_name_valid(struct bytes name)
{
    return all_from(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789", "._-",
                    RUN_NAME_MAX_BYTES);
}

bool run_name_is_trial(struct bytes name)
{
    struct bytes date, time;
    return bytes_skip_prefix(&name, TRIAL_RUN_PREFIX) && bytes_take_until(&name, '-', &date) &&
           bytes_take_until(&name, '-', &time) && date.len == 8 && time.len == 6 && name.len == 8 &&
           all_from(date, "0123456789", "", 8) && all_from(time, "0123456789", "", 6) &&
           all_from(name, "0123456789abcdef", "", 8);
}

bool kind_valid(struct bytes kind)
{
    return all_from(kind, "abcdefghijklmnopqrstuvwxyz", "0123456789._-", KIND_MAX_BYTES);
}

static enum status take_fixed(struct bytes *in, size_t len, struct bytes *out, struct error *err)
{
    enum status st = dcbor_take_string(in, DCBOR_BYTES, out, err);
    if (st == ST_OK && out->len != len)
        return error_set(err, ST_MALFORMED, "expected %zu bytes, found %zu", len, out->len);
    return st;
}

static enum status take_claim(struct bytes *in, const char *label, struct bytes *out,
                              struct error *err)
{
    if (!bytes_skip_prefix(in, label))
        return error_set(err, ST_MALFORMED, "label 15 must be {1: key name, 2: run, 3: origin}");
    return dcbor_take_string(in, DCBOR_TEXT, out, err);
}

static enum status parse_protected(struct bytes in, struct commit *out, struct error *err)
{
    struct bytes key;
    if (!bytes_skip_prefix(&in, COSE_PROTECTED_START))
        return error_set(err, ST_MALFORMED,
                         "it must be the deterministic encoding of {1: -8, 3: \"" COSE_CONTENT_TYPE
                         "\", 4: key, 15: claims}");
    if (take_fixed(&in, KEY_BYTES, &key, err) != ST_OK)
        return error_wrap(err, "key");
    out->signer = key.ptr;
    if (take_claim(&in, COSE_CLAIMS_START, &out->key_name, err) != ST_OK ||
        take_claim(&in, "\x02", &out->run, err) != ST_OK ||
        take_claim(&in, "\x03", &out->origin, err) != ST_OK)
        return error_wrap(err, "claims");
    if (in.len > 0)
        return error_set(err, ST_MALFORMED, "trailing bytes");
    if (!key_name_valid(out->key_name))
        return error_set(err, ST_MALFORMED, "\"%.*s\" is not a key's name",
                         BYTES_ARG(out->key_name));
    if (!run_name_valid(out->run))
        return error_set(err, ST_MALFORMED,
                         "the run \"%.*s\" does not match [A-Za-z0-9][A-Za-z0-9._-]{0,127}",
                         BYTES_ARG(out->run));
    return ST_OK;
}

static enum status take_seq(struct bytes *in, struct commit *out, struct error *err)
{
    return dcbor_take_uint(in, &out->seq, err);
}

static enum status take_time(struct bytes *in, struct commit *out, struct error *err)
{
    return dcbor_take_uint(in, &out->time_ms, err);
}

static enum status take_body(struct bytes *in, struct commit *out, struct error *err)
{
    struct bytes peek = *in;
    struct dcbor_item item;
    enum status st = dcbor_take_as(&peek, DCBOR_MAP, &item, err);
    return st == ST_OK ? dcbor_take_value(in, DCBOR_MAX_DEPTH, &out->body, err) : st;
}

static enum status take_kind(struct bytes *in, struct commit *out, struct error *err)
{
    enum status st = dcbor_take_string(in, DCBOR_TEXT, &out->kind, err);
    if (st == ST_OK && !kind_valid(out->kind))
        return error_set(err, ST_MALFORMED, "\"%.*s\" does not match [a-z][a-z0-9._-]{0,31}",
                         BYTES_ARG(out->kind));
    return st;
}

static bool read_blob_ref(struct bytes value, struct blob_ref *out)
{
    struct bytes hash;
    struct error ignored;
    return bytes_skip_prefix(&value, "\x82") &&
           take_fixed(&value, HASH_BYTES, &hash, &ignored) == ST_OK &&
           bytes_take_copy(&hash, HASH_BYTES, &out->hash) &&
           dcbor_take_uint(&value, &out->length, &ignored) == ST_OK;
}

static enum status take_blobs(struct bytes *in, struct commit *out, struct error *err)
{
    struct dcbor_cursor cursor;
    struct blob_ref ref;
    struct bytes value;
    enum status st = dcbor_take_value(in, 2, &out->blobs, err);
    if (st != ST_OK)
        return st;
    if (!dcbor_open(out->blobs, DCBOR_MAP, &cursor) || cursor.left < 1 ||
        cursor.left > COMMIT_MAX_BLOBS)
        return error_set(err, ST_MALFORMED, "expected a map of 1 to %d blobs", COMMIT_MAX_BLOBS);
    for (; dcbor_next(&cursor, &ref.name, &value); out->blob_count++) {
        if (!read_blob_ref(value, &ref))
            return error_set(err, ST_MALFORMED, "\"%.*s\" is not [32-byte hash, length]",
                             BYTES_ARG(ref.name));
    }
    return ST_OK;
}

static enum status take_parents(struct bytes *in, struct commit *out, struct error *err)
{
    struct bytes parents[COMMIT_MAX_PARENTS];
    struct dcbor_item array;
    enum status st = dcbor_take_as(in, DCBOR_ARRAY, &array, err);
    if (st != ST_OK)
        return st;
    if (array.number > COMMIT_MAX_PARENTS)
        return error_set(err, ST_MALFORMED, "there are over %d", COMMIT_MAX_PARENTS);
    out->parents = *in;
    out->parent_count = (size_t)array.number;
    for (size_t i = 0; st == ST_OK && i < out->parent_count; i++) {
        st = take_fixed(in, HASH_BYTES, &parents[i], err);
        for (size_t j = 0; st == ST_OK && j < i; j++) {
            if (bytes_equal(parents[i], parents[j]))
                st = error_set(err, ST_MALFORMED, "one is named twice");
        }
    }
    return st;
}

/* Takes the key if it is the next one. */
static bool skip_key(struct bytes *in, const char *key)
{
    const char head[] = {(char)(0x60 + strlen(key)), '\0'}; /* Of text under 24 bytes. */
    struct bytes rest = *in;
    if (!bytes_skip_prefix(&rest, head) || !bytes_skip_prefix(&rest, key))
        return false;
    *in = rest;
    return true;
}

static enum status refuse_field(struct bytes in, const char *expected, struct error *err)
{
    struct bytes found;
    if (dcbor_take_string(&in, DCBOR_TEXT, &found, err) != ST_OK)
        return error_wrap(err, "the field \"%s\" is missing", expected);
    return error_set(err, ST_MALFORMED,
                     "expected the field \"%s\", found \"%.*s\" (the fields are v, seq, body, "
                     "kind, time, blobs and parents, in that order)",
                     expected, BYTES_ARG(found));
}

static enum status take_version(struct bytes *in, struct error *err)
{
    uint64_t version;
    if (!skip_key(in, "v"))
        return refuse_field(*in, "v", err);
    if (dcbor_take_uint(in, &version, err) != ST_OK)
        return error_wrap(err, "v");
    if (version == 0)
        return error_set(err, ST_MALFORMED, "v: there is no version 0");
    if (version > 1)
        return error_set(err, ST_NEWER, "version %" PRIu64 " is newer than this program", version);
    return ST_OK;
}

static enum status parse_payload(struct bytes in, struct commit *out, struct error *err)
{
    static const struct {
        const char *key;
        enum status (*take)(struct bytes *, struct commit *, struct error *);
    } fields[] = {{"seq", take_seq},   {"body", take_body},   {"kind", take_kind},
                  {"time", take_time}, {"blobs", take_blobs}, {"parents", take_parents}};
    struct dcbor_item map;
    if (dcbor_take_as(&in, DCBOR_MAP, &map, err) != ST_OK || take_version(&in, err) != ST_OK)
        return error_status(err);
    int64_t count = 1;
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        if (!skip_key(&in, fields[i].key)) {
            if (fields[i].take == take_blobs)
                continue;
            return refuse_field(in, fields[i].key, err);
        }
        if (fields[i].take(&in, out, err) != ST_OK)
            return error_wrap(err, "%s", fields[i].key);
        count++;
    }
    if (map.number > count)
        return error_set(err, ST_MALFORMED, "it has an unknown field");
    if (map.number < count || in.len > 0)
        return error_set(err, ST_MALFORMED, "trailing bytes");
    return ST_OK;
}

static enum status take_envelope(struct bytes *in, struct commit *out, struct error *err)
{
    struct bytes start = *in;
    if (!bytes_skip_prefix(in, COSE_SIGN1))
        return error_set(err, ST_MALFORMED, "it is not a tagged COSE_Sign1 (bytes d2 84)");
    if (dcbor_take_string(in, DCBOR_BYTES, &out->protected, err) != ST_OK)
        return error_wrap(err, "protected header");
    if (!bytes_skip_prefix(in, COSE_EMPTY_MAP))
        return error_set(err, ST_MALFORMED, "the unprotected header is not the empty map");
    if (dcbor_take_string(in, DCBOR_BYTES, &out->payload, err) != ST_OK)
        return error_wrap(err, "payload");
    if (take_fixed(in, SIGNATURE_BYTES, &out->signature, err) != ST_OK)
        return error_wrap(err, "signature");
    out->entry = bytes_before(start, *in);
    if (out->entry.len > COMMIT_MAX_BYTES)
        return error_set(err, ST_TOO_BIG, "%zu bytes is over the limit of %d", out->entry.len,
                         COMMIT_MAX_BYTES);
    return ST_OK;
}

enum status commit_take(struct bytes *in, struct commit *out, struct error *err)
{
    *out = (struct commit){0};
    if (take_envelope(in, out, err) != ST_OK)
        return error_wrap(err, "commit");
    out->id = merkle_leaf_hash(out->entry);
    /* The payload first: a newer version may have changed the header too. */
    if (parse_payload(out->payload, out, err) != ST_OK)
        return error_wrap(err, "commit: payload");
    if (parse_protected(out->protected, out, err) != ST_OK)
        return error_wrap(err, "commit: protected header");
    return ST_OK;
}

enum status commit_parse(struct bytes entry, struct commit *out, struct error *err)
{
    enum status st = commit_take(&entry, out, err);
    if ((st == ST_OK || st == ST_NEWER) && entry.len > 0)
        return error_set(err, ST_MALFORMED, "commit: trailing bytes");
    return st;
}

enum status commit_parse_header(struct bytes entry, struct commit *out, struct error *err)
{
    *out = (struct commit){0};
    if (take_envelope(&entry, out, err) != ST_OK ||
        parse_protected(out->protected, out, err) != ST_OK)
        return error_wrap(err, "commit");
    return ST_OK;
}

void commit_signed_part(struct buffer *out, struct bytes protected, struct bytes payload)
{
    buffer_reserve(out, protected.len + payload.len + 32);
    dcbor_put_array(out, 4);
    dcbor_put_text(out, bytes_str("Signature1"));
    dcbor_put_bytes(out, protected);
    dcbor_put_bytes(out, bytes_str(""));
    dcbor_put_bytes(out, payload);
}

enum status commit_verify(const struct commit *commit, struct error *err)
{
    struct buffer message = {0};
    commit_signed_part(&message, commit->protected, commit->payload);
    enum status st = buffer_check(&message, err);
    if (st == ST_OK && !signature_valid(commit->signer, buffer_view(&message), commit->signature))
        st = error_set(err, ST_INVALID, "commit: the signature is not valid");
    buffer_free(&message);
    return st;
}

struct hash commit_parent(const struct commit *commit, size_t i)
{
    struct bytes rest = commit->parents, skipped;
    struct hash parent;
    if (i >= commit->parent_count || !bytes_take(&rest, i * ENCODED_HASH_BYTES + 2, &skipped) ||
        !bytes_take_copy(&rest, HASH_BYTES, &parent))
        abort();
    return parent;
}

size_t commit_blobs(const struct commit *commit, struct blob_ref out[COMMIT_MAX_BLOBS])
{
    struct dcbor_cursor cursor;
    struct bytes value;
    size_t count = 0;
    if (!dcbor_open(commit->blobs, DCBOR_MAP, &cursor))
        return 0;
    while (count < COMMIT_MAX_BLOBS && dcbor_next(&cursor, &out[count].name, &value) &&
           read_blob_ref(value, &out[count]))
        count++;
    return count;
}

bool commit_find_blob(const struct commit *commit, const char *name, struct blob_ref *out)
{
    struct blob_ref refs[COMMIT_MAX_BLOBS];
    size_t count = commit_blobs(commit, refs);
    for (size_t i = 0; i < count; i++) {
        if (bytes_is(refs[i].name, name)) {
            *out = refs[i];
            return true;
        }
    }
    return false;
}

struct public_key commit_signer(const struct commit *commit)
{
    struct public_key key;
    struct error err;
    if (public_key_make(commit->key_name, KEY_ED25519, commit->signer, &key, &err) != ST_OK)
        abort(); /* Parsing has checked the name. */
    return key;
}
