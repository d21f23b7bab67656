#include "data_folder.h"

/* No mutation keeps a checksum right, so an odd first byte asks for them to be made anew. */
static void build_segment(struct bytes in, struct buffer *out)
{
    struct segment_header header = {0};
    struct bytes record, skipped;
    uint64_t mend;
    if (!bytes_take_be(&in, 1, &mend) || mend % 2 == 0 ||
        !bytes_take(&in, SEGMENT_HEADER_BYTES, &skipped)) {
        buffer_append(out, in);
        return;
    }
    segment_header_encode(&header, out);
    while (record_length(in) > 0 && bytes_take(&in, record_length(in), &record)) {
        struct record mended = {record.ptr[0] == 'G' ? RECORD_GROUP : RECORD_CHECKPOINT,
                                bytes_of(record.ptr + RECORD_PREFIX_BYTES, record.len - 24)};
        record_encode(&header, out->len, mended, out);
    }
    buffer_append(out, in);
}

static enum status read_all(const struct log_view *view, void *context, struct error *err)
{
    enum status st = ST_OK;
    for (uint64_t i = 0; st == ST_OK && i < view->tree.size; i++)
        st = view_entry(view, i, context, err);
    return st;
}

/* Recovery either refuses and changes nothing, or leaves a log that can be read and opened again.
 */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buffer segment = {0}, found = {0};
    struct log *log;
    struct error err;
    build_segment(bytes_of(data, size), &segment);
    const struct log_config *config = data_folder_with(buffer_view(&segment));
    if (log_open(config, &log, &err) != ST_OK) {
        FUZZ_CHECK(file_read(segment_path(data_folder.text, 0).text, SIZE_MAX, &found, &err) ==
                   ST_OK);
        FUZZ_CHECK(bytes_equal(buffer_view(&found), buffer_view(&segment)));
    } else {
        FUZZ_CHECK(log_resume(log, &err) == ST_OK && log_flush(log, &err) == ST_OK);
        FUZZ_CHECK(log_read(log, NULL, read_all, &found, &err) == ST_OK);
        uint64_t recovered = log_latest(log, NULL);
        log_close(log);
        FUZZ_CHECK(log_open(config, &log, &err) == ST_OK && log_latest(log, NULL) == recovered);
        log_close(log);
    }
    buffer_free(&segment);
    buffer_free(&found);
    return 0;
}
