#include "base/envfile.h"
#include "fuzz.h"

#include <string.h>

/* Written again with every value in double quotes, the variables read the same. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buffer variables = {0}, quoted = {0}, again = {0};
    struct error err;
    if (envfile_parse(bytes_of(data, size), &variables, &err) == ST_OK) {
        const char *name, *value;
        for (struct bytes rest = buffer_view(&variables); envfile_next(&rest, &name, &value);) {
            buffer_printf(&quoted, "%s=\"", name);
            for (; *value != '\0'; value++)
                buffer_printf(&quoted, "%s%c", strchr("\"\\", *value) ? "\\" : "", *value);
            buffer_append_str(&quoted, "\"\n");
        }
        FUZZ_CHECK(envfile_parse(buffer_view(&quoted), &again, &err) == ST_OK);
        FUZZ_CHECK(bytes_equal(buffer_view(&again), buffer_view(&variables)));
    }
    buffer_free(&variables);
    buffer_free(&quoted);
    buffer_free(&again);
    return 0;
}
