#include "fuzz.h"

#include "base/io.h"
#include "record/spool.h"

#include <sys/mman.h>

static enum status count_commit(void *context, const struct spool_item *item, bool reported,
                                struct error *err)
{
    uint64_t *next_seq = context;
    (void)reported, (void)err;
    FUZZ_CHECK(item->commit.seq == (*next_seq)++);
    return ST_OK;
}

static void check(struct bytes file)
{
    struct spool_contents contents;
    struct error err;
    int fd = memfd_create("spool", MFD_CLOEXEC);
    FUZZ_CHECK(fd >= 0 && io_write_stream(fd, file) == 0);
    if (spool_scan_header(fd, &contents, &err) == ST_OK) {
        uint64_t next_seq = contents.end.chain.commits;
        FUZZ_CHECK(spool_scan_records(fd, &contents, count_commit, &next_seq, &err) == ST_OK);
        FUZZ_CHECK(next_seq == contents.end.chain.commits && contents.delivered <= next_seq);
        FUZZ_CHECK(contents.unsent.chain.commits <= contents.delivered);
        FUZZ_CHECK(contents.unsent.offset <= contents.end.offset &&
                   contents.end.offset <= file.len);
        FUZZ_CHECK(contents.damaged || contents.end.offset >= contents.mark.end);
    }
    io_close(&fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check(bytes_of(data, size));
    /* Once more under good checksums, which the fuzzer cannot make. */
    static const uint8_t signer[KEY_BYTES];
    struct buffer file = {0};
    spool_put_file(&file, (struct spool_owner){bytes_str("log.invalid"), signer},
                   &(struct chain){0}, bytes_str(""), 0);
    spool_put_record(&file, SPOOL_ITEMS, bytes_of(data, size));
    spool_put_delivered(&file, size % 3);
    check(buffer_view(&file));
    buffer_free(&file);
    return 0;
}
