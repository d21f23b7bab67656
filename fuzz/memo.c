#include "fuzz.h"

#include "drivers/reported/memo.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct memo memo;
    struct error err;
    if (memo_parse(bytes_of(data, size), "conversation", &memo, &err) == ST_OK)
        FUZZ_CHECK(run_name_valid(bytes_str(memo.word)));
    return 0;
}
