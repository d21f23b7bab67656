#include "fuzz.h"

#include "base/json_text.h"
#include "drivers/plan.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct tools *tools;
    struct plan plan;
    struct error err;
    FUZZ_CHECK(tools_open(NULL, &tools, &err) == ST_OK);
    if (plan_parse(bytes_of(data, size), tools, &plan, &err) == ST_OK) {
        FUZZ_CHECK(plan.count > 0);
        struct bytes lines = buffer_view(&plan.arguments), line;
        for (size_t i = 0; i < plan.count; i++) {
            FUZZ_CHECK(tools_find(tools, plan.steps[i].tool) != NULL);
            FUZZ_CHECK(bytes_take_line(&lines, &line));
            json_t *arguments = json_text_parse(line, NULL);
            FUZZ_CHECK(json_object_size(arguments) == 1);
            json_decref(arguments);
        }
    }
    plan_free(&plan);
    tools_close(tools);
    return 0;
}
