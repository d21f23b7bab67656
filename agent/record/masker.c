#include "record/masker.h"

#include "base/fields.h"
#include "core/dcbor.h"
#include "core/text.h"

/* A secret may end inside a character, so what is left of text needs repair. */
static enum status mask_text(struct masker masker, struct bytes text, struct buffer *out,
                             struct error *err)
{
    struct buffer masked = {0};
    enum status st = masker.mask(masker.context, text, &masked, err);
    utf8_repair(out, buffer_view(&masked));
    buffer_free(&masked);
    return st == ST_OK ? buffer_check(out, err) : st;
}

static enum status mask_map(struct masker masker, struct dcbor_cursor cursor, struct buffer *out,
                            struct error *err)
{
    struct fields map = {0};
    struct buffer masked_key = {0};
    struct bytes key;
    struct bytes value;
    enum status st = ST_OK;
    while (st == ST_OK && dcbor_next(&cursor, &key, &value)) {
        buffer_clear(&masked_key);
        st = mask_text(masker, key, &masked_key, err);
        if (st == ST_OK)
            st = masker_apply(masker, value, fields_add(&map, buffer_view(&masked_key)), err);
    }
    fields_finish(&map, out);
    buffer_free(&masked_key);
    return st;
}

enum status masker_apply(struct masker masker, struct bytes value, struct buffer *out,
                         struct error *err)
{
    struct dcbor_cursor cursor;
    struct dcbor_item item;
    struct bytes element;
    struct buffer masked = {0};
    enum status st = ST_OK;
    if (dcbor_open(value, DCBOR_MAP, &cursor)) {
        st = mask_map(masker, cursor, out, err);
    } else if (dcbor_open(value, DCBOR_ARRAY, &cursor)) {
        dcbor_put_array(out, (size_t)cursor.left);
        while (st == ST_OK && dcbor_next(&cursor, NULL, &element))
            st = masker_apply(masker, element, out, err);
    } else if (dcbor_as(value, DCBOR_TEXT, &item)) {
        st = mask_text(masker, item.string, &masked, err);
        dcbor_put_text(out, buffer_view(&masked));
    } else if (dcbor_as(value, DCBOR_BYTES, &item)) {
        st = masker.mask(masker.context, item.string, &masked, err);
        dcbor_put_bytes(out, buffer_view(&masked));
    } else {
        buffer_append(out, value);
    }
    buffer_free(&masked);
    return st == ST_OK ? buffer_check(out, err) : st;
}
