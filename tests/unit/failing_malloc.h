/* Makes one allocation fail. A test program whose name ends in _allocations is linked so that the
 * project's own calls of malloc, calloc, realloc, reallocarray, strdup, strndup and free come here.
 */
#ifndef NIGHTLOG_UNIT_FAILING_MALLOC_H
#define NIGHTLOG_UNIT_FAILING_MALLOC_H

#include <stdbool.h>
#include <stddef.h>

/* Calls `attempt` again and again: first with its first allocation failing, then its second, and so
 * on, until a call ends with none failed. The test fails if a call leaves memory allocated, or if
 * the first allocates nothing. Returns how many allocations were made to fail. */
size_t fail_each_allocation(void (*attempt)(void *context), void *context);

/* For `attempt`: whether an allocation has failed in this call so far. */
bool allocation_failed(void);

#endif
