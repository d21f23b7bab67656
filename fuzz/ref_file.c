#include "fuzz.h"

#include "drivers/reported/ref_file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct ref_file ref;
    struct error err;
    if (ref_file_parse(bytes_of(data, size), "conversation", &ref, &err) == ST_OK)
        FUZZ_CHECK(run_name_valid(bytes_str(ref.name)));
    return 0;
}
