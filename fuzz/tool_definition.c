/* The input is a definition, then a form feed and the arguments of a call. */
#include "fuzz.h"

#include "tools/definition.h"
#include "tools/schema.h"
#include "tools/user_json.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes rest = bytes_of(data, size);
    struct bytes file;
    json_t *definition = NULL;
    json_t *arguments = NULL;
    struct buffer words = {0};
    struct error err;
    if (bytes_take_until(&rest, '\f', &file) &&
        definition_parse(file, &definition, &err) == ST_OK &&
        user_json_parse(rest, &arguments, &err) == ST_OK) {
        json_t *parameters = json_object_get(definition, "parameters");
        const json_t *argv = json_object_get(definition, "argv");
        if (schema_admit(parameters, arguments, &err) == ST_OK &&
            template_fill(argv, parameters, arguments, &words, &err) == ST_OK)
            FUZZ_CHECK(words.len > 1 && words.ptr[0] != '\0' && words.ptr[words.len - 1] == '\0');
    }
    buffer_free(&words);
    json_decref(arguments);
    json_decref(definition);
    return 0;
}
