#include "fuzz.h"
#include "source/trust_options.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes note;
    struct error err;
    /* Whatever the wrapping, the checkpoint is the end of the file. */
    if (checkpoint_unwrap(bytes_of(data, size), &note, &err) == ST_OK && note.len > 0)
        FUZZ_CHECK(note.len <= size && note.ptr == data + (size - note.len));
    return 0;
}
