/* A user's rule file is taken whole or not at all. */
#include "fuzz.h"
#include "rules/rules.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct rules *rules;
    struct error err;
    FUZZ_CHECK(rules_open(&rules, &err) == ST_OK);
    struct hash before = rules_hash(rules);
    size_t count = rules_count(rules);
    bool added = rules_add(rules, "fuzz", bytes_of(data, size), &err) == ST_OK;
    struct hash after = rules_hash(rules);
    FUZZ_CHECK(hash_equal(&before, &after) != added);
    FUZZ_CHECK(added || rules_count(rules) == count);
    rules_close(rules);
    return 0;
}
