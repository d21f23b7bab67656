/* Any text can be checked as shell, as Python and as output. */
#include "fuzz.h"
#include "rules/rules.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct rules *rules;
    struct rule_matches matches = {0};
    struct bytes text = bytes_of(data, size);
    struct error err;
    FUZZ_CHECK(rules != NULL || rules_open(&rules, &err) == ST_OK);
    FUZZ_CHECK(rules_check_shell(rules, text, &matches, &err) == ST_OK);
    FUZZ_CHECK(rules_check_python(rules, text, &matches, &err) == ST_OK);
    FUZZ_CHECK(rules_check_output(rules, text, &matches, &err) == ST_OK);
    FUZZ_CHECK(matches.blocked == (matches.count > 0 && matches.items[0].action == RULE_BLOCK));
    for (size_t i = 0; i < matches.count; i++)
        FUZZ_CHECK(matches.items[i].text.len > 0);
    rule_matches_free(&matches);
    return 0;
}
