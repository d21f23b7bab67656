#include "fuzz.h"

#include "drivers/plan.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct tools *tools;
    struct plan plan;
    struct error err;
    FUZZ_CHECK(tools_open(NULL, &tools, &err) == ST_OK);
    if (plan_parse(bytes_of(data, size), tools, &plan, &err) == ST_OK) {
        FUZZ_CHECK(plan.count > 0);
        for (size_t i = 0; i < plan.count; i++) {
            FUZZ_CHECK(tools_find(tools, plan.steps[i].tool) != NULL);
            FUZZ_CHECK(json_object_size(plan.steps[i].arguments) == 1);
        }
    }
    plan_free(&plan);
    tools_close(tools);
    return 0;
}
