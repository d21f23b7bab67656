/* JSON Lines, from the stream to the body of a commit. */
#include "fuzz.h"

#include "core/dcbor.h"
#include "drivers/reported/line.h"
#include "drivers/reported/splitter.h"

#define SHORT_LIMIT 2048 /* So that inputs reach it. */

static void check_line(struct bytes text, struct secrets *secrets)
{
    struct line line;
    struct error err;
    if (line_parse(text, secrets, &line, &err) == ST_OK) {
        struct buffer body = {0};
        struct masked_json again;
        struct bytes value;
        fields_finish(&line.record.body, &body);
        struct bytes rest = buffer_view(&body);
        FUZZ_CHECK(dcbor_take_value(&rest, DCBOR_MAX_DEPTH, &value, &err) == ST_OK);
        if (json_is_object(json_object_get(line.json.root, "body"))) {
            FUZZ_CHECK(masked_json_read(line.json.body, secrets, &again, &err) == ST_OK);
            masked_json_free(&again);
        }
        buffer_free(&body);
    }
    line_free(&line);
}

/* Appends every line, or a mark for a bad one. `secrets` may be NULL. */
static void split(struct bytes in, size_t piece_len, struct secrets *secrets, struct buffer *out)
{
    struct splitter splitter = {.max_bytes = SHORT_LIMIT};
    struct buffer text = {0};
    struct bytes piece;
    struct error err;
    while (!splitter.ended && bytes_take(&in, in.len < piece_len ? in.len : piece_len, &piece)) {
        splitter_feed(&splitter, piece);
        splitter.ended = in.len == 0;
        for (enum status st; (st = splitter_next(&splitter, &text, &err)) != ST_NOT_FOUND;) {
            buffer_append(out, st == ST_OK ? buffer_view(&text) : bytes_str("bad"));
            buffer_append_str(out, "\n");
            if (st == ST_OK && secrets != NULL)
                check_line(buffer_view(&text), secrets);
        }
    }
    buffer_free(&text);
    splitter_free(&splitter);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct secrets *secrets;
    struct buffer whole = {0};
    struct buffer trickled = {0};
    struct error err;
    FUZZ_CHECK(secrets != NULL || secrets_open(bytes_str("key"), &secrets, &err) == ST_OK);
    split(bytes_of(data, size), size, secrets, &whole);
    split(bytes_of(data, size), 1, NULL, &trickled);
    FUZZ_CHECK(bytes_equal(buffer_view(&whole), buffer_view(&trickled)));
    buffer_free(&whole);
    buffer_free(&trickled);
    return 0;
}
