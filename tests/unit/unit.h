/* What every unit test includes: cmocka, and helpers that fail the test on any error. */
#ifndef NIGHTLOG_TESTS_UNIT_H
#define NIGHTLOG_TESTS_UNIT_H

#include "core/buffer.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

/* cmocka's failures do not return, which its header does not tell the analyser. */
#define REQUIRE(condition, ...)                                                                    \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            print_error(__VA_ARGS__);                                                              \
            print_error("\n");                                                                     \
            fail();                                                                                \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

#define REQUIRE_OK(call, err) REQUIRE((call) == ST_OK, "%s: %s", #call, (err).message)

#endif
