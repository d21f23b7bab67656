#include "bucket/head.h"

#include "base/json_text.h"
#include "core/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAGIC "nightlog-bucket "
#define VERSION 1

struct part_key part_key(const struct part_ref *ref)
{
    struct part_key key;
    snprintf(key.text, sizeof key.text, BUCKET_PARTS "%020" PRIu64 "-%s-%" PRIu64 "-%" PRIu64 ".%s",
             ref->tree.size, hash_hex(&ref->tree.root).text, ref->term, ref->serial,
             ref->is_catalog ? "list" : "part");
    return key;
}

static bool take_number(struct bytes *in, char end, uint64_t *out)
{
    struct bytes digits;
    if (!bytes_take_until(in, end, &digits))
        return false;
    while (digits.len > 1 && bytes_skip_prefix(&digits, "0"))
        continue;
    return bytes_to_u64(digits, out);
}

bool part_key_parse(struct bytes key, struct part_ref *out)
{
    struct bytes rest = key, root;
    *out = (struct part_ref){0};
    if (!bytes_skip_prefix(&rest, BUCKET_PARTS) || !take_number(&rest, '-', &out->tree.size) ||
        !bytes_take_until(&rest, '-', &root) || !hash_parse_id(root, &out->tree.root) ||
        !take_number(&rest, '-', &out->term) || !take_number(&rest, '.', &out->serial))
        return false;
    out->is_catalog = bytes_is(rest, "list");
    return out->tree.size > 0 && bytes_is(key, part_key(out).text);
}

size_t parts_count(const struct buffer *parts)
{
    return parts->len / sizeof(struct part_ref);
}

struct part_ref parts_at(const struct buffer *parts, size_t i)
{
    struct part_ref ref;
    memcpy(&ref, parts->ptr + i * sizeof ref, sizeof ref);
    return ref;
}

void parts_add(struct buffer *parts, struct part_ref ref)
{
    buffer_append(parts, bytes_of(&ref, sizeof ref));
}

void parts_add_range(struct buffer *parts, const struct buffer *from, size_t begin, size_t end)
{
    for (size_t i = begin; i < end; i++)
        parts_add(parts, parts_at(from, i));
    parts->failed |= from->failed;
}

struct tree_head head_tree(const struct head *head)
{
    size_t count = parts_count(&head->parts);
    return count > 0 ? parts_at(&head->parts, count - 1).tree : head->catalog.tree;
}

void head_copy(struct head *to, const struct head *from)
{
    *to = *from;
    to->parts = to->witnessed = (struct buffer){0};
    parts_add_range(&to->parts, &from->parts, 0, parts_count(&from->parts));
    buffer_append(&to->witnessed, buffer_view(&from->witnessed));
}

void head_free(struct head *head)
{
    buffer_free(&head->parts);
    buffer_free(&head->witnessed);
    *head = (struct head){0};
}

/* NULL if memory ran out, now or while the list was made. */
static json_t *describe_parts(const struct buffer *parts)
{
    json_t *list = parts->failed ? NULL : json_array();
    for (size_t i = 0; list != NULL && i < parts_count(parts); i++) {
        struct part_ref ref = parts_at(parts, i);
        json_t *item = json_pack("[s, I]", part_key(&ref).text, (json_int_t)ref.bytes);
        if (json_array_append_new(list, item) != 0) {
            json_decref(list);
            list = NULL;
        }
    }
    return list;
}

/* Takes `json`. */
static enum status seal(json_t *json, struct buffer *out, struct error *err)
{
    char *text = json != NULL ? json_dumps(json, JSON_COMPACT) : NULL;
    json_decref(json);
    if (text == NULL)
        return error_no_memory(err);
    struct hash sum = hash_bytes(bytes_str(text));
    buffer_printf(out, MAGIC "%d\n%s\n%s", VERSION, hash_hex(&sum).text, text);
    free(text);
    return buffer_check(out, err);
}

static enum status damaged(struct error *err)
{
    return error_set(err, ST_INVALID, "it is damaged, or is not a Nightlog log's");
}

static enum status unseal(struct bytes in, json_t **out, struct error *err)
{
    struct bytes line;
    uint64_t version;
    *out = NULL;
    if (!bytes_skip_prefix(&in, MAGIC) || !take_number(&in, '\n', &version) || version == 0)
        return damaged(err);
    if (version > VERSION)
        return error_set(err, ST_NEWER, "bucket format %" PRIu64 " is newer than this program",
                         version);
    if (!bytes_take_until(&in, '\n', &line) || in.len == 0)
        return damaged(err);
    struct hash sum = hash_bytes(in);
    if (bytes_is(line, hash_hex(&sum).text))
        *out = json_text_parse(in, NULL);
    return *out != NULL ? ST_OK : damaged(err);
}

static bool read_parts(json_t *list, uint64_t size, struct buffer *out)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        struct part_ref ref;
        const char *key;
        json_int_t bytes;
        if (json_unpack(json_array_get(list, i), "[s, I!]", &key, &bytes) != 0 || bytes < 0 ||
            bytes > UINT32_MAX || !part_key_parse(bytes_str(key), &ref) || ref.is_catalog ||
            ref.tree.size <= size)
            return false;
        ref.bytes = (uint64_t)bytes;
        size = ref.tree.size;
        parts_add(out, ref);
    }
    return json_is_array(list);
}

enum status head_encode(const struct head *head, struct buffer *out, struct error *err)
{
    struct bytes note = buffer_view(&head->witnessed);
    note.len = utf8_valid(note) && (note.len == 0 || !memchr(note.ptr, 0, note.len)) ? note.len : 0;
    return seal(json_pack("{s:I, s:I, s:s, s:I, s:b, s:[s, s], s:I, s:s%, s:s, s:o}", "term",
                          (json_int_t)head->term, "beat", (json_int_t)head->beat, "writer",
                          head->writer, "lease_ms", (json_int_t)head->lease_ms, "moved",
                          head->moved, "keys", hash_hex(&head->keys[0]).text,
                          hash_hex(&head->keys[1]).text, "erased", (json_int_t)head->erased,
                          "witnessed", note.len > 0 ? (const char *)note.ptr : "", note.len,
                          "catalog",
                          head->catalog.tree.size > 0 ? part_key(&head->catalog).text : "", "parts",
                          describe_parts(&head->parts)),
                out, err);
}

static bool read_head(json_t *json, struct head *out)
{
    json_int_t term, beat, lease_ms, erased;
    const char *writer, *keys[HEAD_MAX_KEYS], *witnessed, *catalog;
    json_t *parts;
    int moved;
    if (json_unpack(json, "{s:I, s:I, s:s, s:I, s:b, s:[s, s!], s:I, s:s, s:s, s:o!}", "term",
                    &term, "beat", &beat, "writer", &writer, "lease_ms", &lease_ms, "moved", &moved,
                    "keys", &keys[0], &keys[1], "erased", &erased, "witnessed", &witnessed,
                    "catalog", &catalog, "parts", &parts) != 0 ||
        term < 0 || beat < 0 || lease_ms < 0 || erased < 0)
        return false;
    *out = (struct head){.term = (uint64_t)term,
                         .beat = (uint64_t)beat,
                         .lease_ms = (uint64_t)lease_ms,
                         .moved = moved != 0,
                         .erased = (uint64_t)erased};
    buffer_append_str(&out->witnessed, witnessed);
    return bytes_to_string(bytes_str(writer), out->writer, sizeof out->writer) &&
           hash_parse_id(bytes_str(keys[0]), &out->keys[0]) &&
           hash_parse_id(bytes_str(keys[1]), &out->keys[1]) &&
           (catalog[0] == '\0' ||
            (part_key_parse(bytes_str(catalog), &out->catalog) && out->catalog.is_catalog)) &&
           read_parts(parts, out->catalog.tree.size, &out->parts) && head_tree(out).size > 0;
}

enum status head_parse(struct bytes in, struct head *out, struct error *err)
{
    json_t *json;
    *out = (struct head){0};
    enum status st = unseal(in, &json, err);
    if (st == ST_OK && !read_head(json, out))
        st = damaged(err);
    json_decref(json);
    return st == ST_OK ? buffer_check(&out->parts, err) : st;
}

enum status catalog_encode(const struct buffer *parts, struct buffer *out, struct error *err)
{
    return seal(describe_parts(parts), out, err);
}

enum status catalog_parse(struct bytes in, const struct tree_head *end, struct buffer *out,
                          struct error *err)
{
    json_t *json;
    enum status st = unseal(in, &json, err);
    if (st == ST_OK && (!read_parts(json, 0, out) || parts_count(out) == 0))
        st = damaged(err);
    json_decref(json);
    if (st != ST_OK || buffer_check(out, err) != ST_OK)
        return error_status(err);
    struct tree_head last = parts_at(out, parts_count(out) - 1).tree;
    return last.size == end->size && hash_equal(&last.root, &end->root) ? ST_OK : damaged(err);
}
