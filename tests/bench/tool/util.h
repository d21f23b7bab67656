/* What the commands share. Any failure spoils the measurement, so it ends the program. */
#ifndef NIGHTLOG_BENCH_UTIL_H
#define NIGHTLOG_BENCH_UTIL_H

#include "base/options.h"

#include <time.h>

_Noreturn void die(const char *format, ...) PRINTF_LIKE(1, 2);
void must(enum status status, const struct error *err);
void *allocate(size_t count, size_t size); /* Zeroed. */

const char *required_text(const struct options *options, const char *name);
uint64_t required_count(const struct options *options, const char *name); /* At least 1. */

double seconds_on(clockid_t clock);
uint64_t random_next(uint64_t *state); /* Cheap, and no good for secrets. */

size_t core_count(void);
/* Calls work() for each i below count, on all cores. */
void on_all_cores(size_t count, void (*work)(void *context, size_t i), void *context);

#endif
