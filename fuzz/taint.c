/* The input is a target, a command and an output, parted by line ends. */
#include "rules/taint.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes output = bytes_of(data, size), target;
    struct taint_step step = {.targets = &target, .target_count = 1};
    if (!bytes_take_line(&output, &target) || !bytes_take_line(&output, &step.command))
        return 0;
    struct taint *taint;
    struct taint_links links;
    struct error err;
    FUZZ_CHECK(taint_open(3000, &taint, &err) == ST_OK);
    for (uint64_t i = 1; i <= 3; i++)
        FUZZ_CHECK(taint_add_output(taint, &(struct taint_tag){.step = i}, output, &err) == ST_OK);
    FUZZ_CHECK(taint_trace(taint, &step, &links, &err) == ST_OK);
    for (size_t i = 0; i < links.count; i++)
        FUZZ_CHECK(links.items[i].text.len > 0 && links.items[i].tag.step > 0);
    taint_links_free(&links);
    taint_close(taint);
    return 0;
}
