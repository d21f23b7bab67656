#include "fuzz.h"

#include "sandbox/toolchains/config.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const keys[] = {"registry", "*.index-url", "mirrors.mirror.url", NULL};
    static const char *const no_keys[] = {NULL};
    struct bytes text = bytes_of(data, size);
    struct buffer out = {0};
    FUZZ_CHECK(!config_filter(text, no_keys, &out) && out.len == 0);
    config_filter(text, keys, &out);
    config_get(text, "mirrors.mirror.url", &out);
    config_get(text, NULL, &out);
    buffer_clear(&out);
    bool changed = config_scrub(text, &out);
    FUZZ_CHECK(changed ? out.len < size : bytes_equal(buffer_view(&out), text));
    buffer_free(&out);
    return 0;
}
