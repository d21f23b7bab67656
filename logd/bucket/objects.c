#include "bucket/objects.h"

#define CATALOG_EXPECTED_BYTES (1024 * 1024)

enum status head_get(struct s3 *s3, struct head *out, struct etag *etag, struct error *err)
{
    struct buffer text = {0};
    *out = (struct head){0};
    enum status st = s3_get(s3, BUCKET_HEAD, 0, &text, etag, err);
    if (st == ST_OK && head_parse(buffer_view(&text), out, err) != ST_OK)
        st = error_wrap(err, "the bucket's " BUCKET_HEAD);
    buffer_free(&text);
    return st;
}

enum status head_swap(struct s3 *s3, struct head *head, struct etag *etag, struct error *err)
{
    struct buffer text = {0};
    head->beat++;
    enum status st = head_encode(head, &text, err);
    if (st == ST_OK)
        st = s3_swap(s3, BUCKET_HEAD, buffer_view(&text), etag, err);
    buffer_free(&text);
    return st;
}

enum status catalog_get(struct s3 *s3, const struct head *head, struct buffer *out,
                        struct error *err)
{
    if (head->catalog.tree.size == 0)
        return ST_OK;
    struct buffer text = {0};
    struct part_key key = part_key(&head->catalog);
    enum status st = s3_get(s3, key.text, CATALOG_EXPECTED_BYTES, &text, NULL, err);
    if (st == ST_OK && catalog_parse(buffer_view(&text), &head->catalog.tree, out, err) != ST_OK)
        st = error_wrap(err, "the bucket's %s", key.text);
    buffer_free(&text);
    return st;
}

static enum status create(struct s3 *s3, const struct part_ref *ref, const struct buffer *data,
                          struct error *err)
{
    struct etag none = {""};
    return s3_swap(s3, part_key(ref).text, buffer_view(data), &none, err);
}

enum status catalog_put(struct s3 *s3, const struct buffer *parts, uint64_t serial,
                        struct head *head, struct error *err)
{
    struct buffer text = {0};
    enum status st = catalog_encode(parts, &text, err);
    if (st == ST_OK) {
        struct tree_head tree = parts_at(parts, parts_count(parts) - 1).tree;
        head->catalog = (struct part_ref){tree, head->term, serial, .is_catalog = true};
        st = create(s3, &head->catalog, &text, err);
    }
    buffer_free(&text);
    return st;
}

enum status part_get(struct s3 *s3, uint64_t begin, const struct part_ref *ref,
                     const struct part_visitor *visitor, struct error *err)
{
    struct buffer data = {0};
    struct part_key key = part_key(ref);
    enum status st = s3_get(s3, key.text, (size_t)ref->bytes, &data, NULL, err);
    if (st == ST_OK && part_read(buffer_view(&data), begin, &ref->tree, visitor, err) != ST_OK)
        st = error_wrap(err, "the bucket's %s", key.text);
    buffer_free(&data);
    return st;
}

enum status part_put(struct s3 *s3, struct part_writer *writer, struct part_ref *ref,
                     struct error *err)
{
    struct buffer data = {0};
    enum status st = part_finish(writer, &data, err);
    ref->bytes = data.len;
    if (st == ST_OK)
        st = create(s3, ref, &data, err);
    buffer_free(&data);
    return st;
}
