/* Background threads, and work on all cores. */
#ifndef NIGHTLOG_BASE_THREAD_H
#define NIGHTLOG_BASE_THREAD_H

#include "core/error.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* As pthread_create(), but the thread has every signal blocked: those are for the main thread. A
 * stack_bytes of 0 is the default. Returns 0 or an errno value. */
MUST_CHECK int thread_start(pthread_t *thread, size_t stack_bytes, void *(*run)(void *),
                            void *context);

/* As pthread_cond_wait(), but returns false once clock_steady_ms() reaches the deadline, which
 * UINT64_MAX never does. */
bool thread_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, uint64_t deadline_ms);

/* How many cores this process may run on. At least 1. */
size_t thread_cores(void);

/* Does the items from `first` up to, but not including, `end`. */
typedef enum status thread_work(void *context, size_t first, size_t end, struct error *err);

/* Shares the items 0 to count - 1 among all cores, in ranges of neighbours, and returns when they
 * are done. The calling thread takes part. After a failure no further range is begun, and the
 * first failure is returned. */
MUST_CHECK enum status thread_share(size_t count, thread_work *work, void *context,
                                    struct error *err);

#endif
