#include "drivers/reported/line.h"

#include "base/json_text.h"
#include "core/dcbor.h"
#include "core/text.h"
#include "tools/user_json.h"

#include <ctype.h>
#include <string.h>

#define WHOLE_BODY "body.json"
#define STAND_IN "[in " WHOLE_BODY "]"
#define BODY_MAX_BYTES 8192
#define NAME_MAX_BYTES 128
#define INNER_KIND_MAX_BYTES 64

bool line_kind_valid(struct bytes kind)
{
    for (size_t i = 0; i < kind.len; i++)
        if (!isalnum(kind.ptr[i]) && (kind.ptr[i] == '\0' || !strchr("._-:/", kind.ptr[i])))
            return false;
    return kind.len > 0 && kind.len <= INNER_KIND_MAX_BYTES;
}

static bool fits(const json_t *value, unsigned depth)
{
    if (json_is_integer(value))
        return json_integer_value(value) >= -DCBOR_MAX_INT &&
               json_integer_value(value) <= DCBOR_MAX_INT;
    if (json_is_string(value))
        return json_string_length(value) <= LINE_TEXT_MAX_BYTES;
    if (json_is_array(value) || json_is_object(value))
        return depth <= DCBOR_MAX_DEPTH;
    return !json_is_real(value);
}

/* In these, *whole becomes false if anything is left out. */
static void put_value(json_t *value, unsigned depth, struct buffer *out, bool *whole);

static void put_object(json_t *object, unsigned depth, struct bytes target, struct buffer *out,
                       bool *whole)
{
    struct fields map = {0};
    struct buffer value = {0};
    for (void *at = json_object_iter(object); at != NULL; at = json_object_iter_next(object, at)) {
        struct bytes key = bytes_str(json_object_iter_key(at));
        if (key.len > LINE_TEXT_MAX_BYTES || map.pairs.len > BODY_MAX_BYTES) {
            *whole = false;
            continue;
        }
        buffer_clear(&value);
        if (target.len > EVIDENCE_TARGET_MAX_BYTES && bytes_is(key, FIELD_TARGET)) {
            dcbor_put_text(&value, utf8_cut(target, EVIDENCE_TARGET_MAX_BYTES));
            *whole = false;
        } else {
            put_value(json_object_iter_value(at), depth + 1, &value, whole);
        }
        struct buffer *slot = fields_add(&map, key);
        if (value.failed || value.len > BODY_MAX_BYTES / 2) {
            dcbor_put_text(slot, bytes_str(STAND_IN));
            *whole = false;
        } else {
            buffer_append(slot, buffer_view(&value));
        }
    }
    fields_finish(&map, out);
    buffer_free(&value);
}

static void put_value(json_t *value, unsigned depth, struct buffer *out, bool *whole)
{
    if (!fits(value, depth)) {
        dcbor_put_text(out, bytes_str(STAND_IN));
        *whole = false;
    } else if (json_is_object(value)) {
        put_object(value, depth, bytes_str(""), out, whole);
    } else if (json_is_array(value)) {
        dcbor_put_array(out, json_array_size(value));
        for (size_t i = 0; i < json_array_size(value); i++)
            put_value(json_array_get(value, i), depth + 1, out, whole);
    } else if (json_is_string(value)) {
        dcbor_put_text(out, json_text_view(value));
    } else if (json_is_integer(value)) {
        dcbor_put_int(out, json_integer_value(value));
    } else if (json_is_boolean(value)) {
        dcbor_put_bool(out, json_is_true(value));
    } else {
        dcbor_put_null(out);
    }
}

static enum status add_blob(struct record *record, const char *name, struct bytes content,
                            struct error *err)
{
    if (content.len > BLOB_MAX_CONTENT_BYTES)
        return error_set(err, ST_TOO_BIG, "the blob \"%s\" is over 8 MiB", name);
    if (record->blob_count == COMMIT_MAX_BLOBS)
        return error_set(err, ST_TOO_BIG, "a commit has at most %d blobs, " WHOLE_BODY " included",
                         COMMIT_MAX_BLOBS);
    record->blobs[record->blob_count++] = (struct record_blob){name, content, true};
    return ST_OK;
}

static enum status add_blobs(struct record *record, json_t *blobs, struct error *err)
{
    enum status st = ST_OK;
    for (void *at = json_object_iter(blobs); st == ST_OK && at != NULL;
         at = json_object_iter_next(blobs, at)) {
        const char *name = json_object_iter_key(at);
        const json_t *content = json_object_iter_value(at);
        if (name[0] == '\0' || strlen(name) > NAME_MAX_BYTES || strcmp(name, WHOLE_BODY) == 0)
            st = error_set(err, ST_MALFORMED,
                           "a blob's name is 1 to %d bytes, and \"" WHOLE_BODY "\" is reserved",
                           NAME_MAX_BYTES);
        else if (!json_is_string(content))
            st = error_set(err, ST_MALFORMED, "the blob \"%s\" must be a string", name);
        else
            st = add_blob(record, name, json_text_view(content), err);
    }
    return st;
}

static enum status check_members(json_t *root, struct error *err)
{
    static const char *const known[] = {"kind", "body", "blobs", NULL};
    if (user_json_check_keys(root, known, err) != ST_OK)
        return error_recast(err, ST_MALFORMED);
    if (!line_kind_valid(json_text_field(root, "kind")))
        return error_set(err, ST_MALFORMED,
                         "\"kind\" must be a string of 1 to %d letters, digits and \"._-:/\"",
                         INNER_KIND_MAX_BYTES);
    for (const char *const *name = known + 1; *name != NULL; name++) {
        const json_t *member = json_object_get(root, *name);
        if (member != NULL && !json_is_object(member) && !json_is_null(member))
            return error_set(err, ST_MALFORMED, "\"%s\" must be an object, in { and }", *name);
    }
    return ST_OK;
}

enum status line_parse(struct bytes text, struct secrets *secrets, struct line *out,
                       struct error *err)
{
    *out = (struct line){.record.kind = KIND_REPORTED};
    if (text.len > LINE_MAX_BYTES)
        return error_set(err, ST_TOO_BIG, "it is over %u MiB", LINE_MAX_BYTES >> 20);
    enum status st = masked_json_read(text, secrets, &out->json, err);
    if (st == ST_OK)
        st = check_members(out->json.root, err);
    if (st == ST_OK)
        st = add_blobs(&out->record, json_object_get(out->json.root, "blobs"), err);
    if (st != ST_OK)
        return st;
    struct bytes kind = json_text_field(out->json.root, "kind");
    json_t *body = json_object_get(out->json.root, "body");
    struct bytes target =
        json_text_field(bytes_is(kind, KIND_EVIDENCE) ? body : NULL, FIELD_TARGET);
    bool whole = true;
    fields_text(&out->record.body, FIELD_KIND, kind);
    put_object(body, 2, target, fields_add(&out->record.body, bytes_str(FIELD_BODY)), &whole);
    return whole ? ST_OK : add_blob(&out->record, WHOLE_BODY, out->json.body, err);
}

void line_free(struct line *line)
{
    fields_free(&line->record.body);
    masked_json_free(&line->json);
}
