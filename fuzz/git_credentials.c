#include "fuzz.h"

#include "base/url.h"
#include "workspace/credentials.h"
#include "workspace/tree.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buffer out = {0};
    url_scrub(bytes_of(data, size), &out);
    FUZZ_CHECK(out.len <= size);
    FUZZ_CHECK(out.len == size || memchr(data, '@', size) != NULL);
    buffer_clear(&out);
    credentials_scrub_config(bytes_of(data, size), &out);
    FUZZ_CHECK(out.len <= size);
    buffer_free(&out);
    FUZZ_CHECK(!tree_path_allowed(bytes_of(data, size), true) ||
               (data[0] != '/' && memmem(data, size, "/../", 4) == NULL));
    return 0;
}
