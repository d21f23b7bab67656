#include "bucket/head.h"
#include "fuzz.h"

static void check_head(struct bytes in)
{
    struct head head, again = {0};
    struct buffer text = {0};
    struct error err;
    if (head_parse(in, &head, &err) == ST_OK) {
        FUZZ_CHECK(head_encode(&head, &text, &err) == ST_OK);
        FUZZ_CHECK(head_parse(buffer_view(&text), &again, &err) == ST_OK);
        FUZZ_CHECK(again.term == head.term && again.parts.len == head.parts.len);
        FUZZ_CHECK(head_tree(&again).size == head_tree(&head).size && head_tree(&head).size > 0);
    }
    head_free(&head);
    head_free(&again);
    buffer_free(&text);
}

/* The input is read as an object's key, and with a valid checksum as a head and as a catalog. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes in = bytes_of(data, size);
    struct hash sum = hash_bytes(in);
    struct buffer sealed = {0}, parts = {0};
    struct part_ref ref;
    struct error err;
    if (part_key_parse(in, &ref))
        FUZZ_CHECK(bytes_is(in, part_key(&ref).text));
    buffer_printf(&sealed, "nightlog-bucket 1\n%s\n", hash_hex(&sum).text);
    buffer_append(&sealed, in);
    check_head(in);
    check_head(buffer_view(&sealed));
    if (catalog_parse(buffer_view(&sealed), &(struct tree_head){.size = 1}, &parts, &err) == ST_OK)
        FUZZ_CHECK(parts_count(&parts) == 1);
    buffer_free(&sealed);
    buffer_free(&parts);
    return 0;
}
