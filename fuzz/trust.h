/* The policy under which the seeds of checkpoint.c and receipt.c verify. */
#ifndef NIGHTLOG_FUZZ_TRUST_H
#define NIGHTLOG_FUZZ_TRUST_H

#include "core/policy.h"
#include "fuzz.h"

#include <sodium.h>

/* The only text that these keys have signed. */
#define TRUSTED_TEXT "log.example/night\n7\no+I7Msy2v5bQktFl2KpUbgmCnejwOw6JV1gdHha5K98=\n"

static inline const struct policy *trusted_policy(void)
{
    static const char text[] =
        "log log.example/night+ed19a131+AdLyc8eDqfOltvN5Wr/RluuRKiwSJyayQ4fXGBJBy1zR\n"
        "witness a witness.example/a+4b81c8e4+BA+xy9Y6bTfxHfxrGxqcFFlYbZcfEgOR0XCJGJSofxJ+\n"
        "quorum a\n";
    static struct policy *policy;
    struct error err;
    if (policy == NULL)
        FUZZ_CHECK(sodium_init() >= 0 && policy_parse(bytes_str(text), &policy, &err) == ST_OK);
    return policy;
}

#endif
