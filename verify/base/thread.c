#include "base/thread.h"

#include <sched.h>
#include <signal.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#define MAX_THREADS 64
#define MAX_RANGE 256

int thread_start(pthread_t *thread, size_t stack_bytes, void *(*run)(void *), void *context)
{
    pthread_attr_t attributes;
    sigset_t all;
    sigfillset(&all);
    int code = pthread_attr_init(&attributes);
    if (code != 0)
        return code;
    code = pthread_attr_setsigmask_np(&attributes, &all);
    if (code == 0 && stack_bytes > 0)
        code = pthread_attr_setstacksize(&attributes, stack_bytes);
    if (code == 0)
        code = pthread_create(thread, &attributes, run, context);
    pthread_attr_destroy(&attributes);
    return code;
}

bool thread_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, uint64_t deadline_ms)
{
    if (deadline_ms == UINT64_MAX)
        return pthread_cond_wait(condition, lock) == 0;
    const struct timespec deadline = {(time_t)(deadline_ms / 1000),
                                      (long)(deadline_ms % 1000) * 1000000};
    return pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &deadline) == 0;
}

size_t thread_cores(void)
{
    cpu_set_t set;
    long count = sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set)
                                                             : sysconf(_SC_NPROCESSORS_ONLN);
    return count > 1 ? (size_t)count : 1;
}

struct sharing {
    thread_work *work;
    void *context;
    size_t count, threads;
    pthread_mutex_t lock; /* Guards the rest. */
    size_t next;
    enum status status;
    struct error *err;
};

/* Ranges shrink towards the end, so that the threads finish together. */
static void *take_ranges(void *context)
{
    struct sharing *sharing = context;
    pthread_mutex_lock(&sharing->lock);
    while (sharing->status == ST_OK && sharing->next < sharing->count) {
        size_t first = sharing->next;
        size_t end = first + MIN((sharing->count - first) / (4 * sharing->threads) + 1, MAX_RANGE);
        sharing->next = end;
        pthread_mutex_unlock(&sharing->lock);
        struct error err;
        enum status st = sharing->work(sharing->context, first, end, &err);
        pthread_mutex_lock(&sharing->lock);
        if (st != ST_OK && sharing->status == ST_OK) {
            sharing->status = st;
            *sharing->err = err;
        }
    }
    pthread_mutex_unlock(&sharing->lock);
    return NULL;
}

enum status thread_share(size_t count, thread_work *work, void *context, struct error *err)
{
    size_t cores = thread_cores();
    struct sharing sharing = {.work = work,
                              .context = context,
                              .count = count,
                              .threads = MIN(count, cores < MAX_THREADS ? cores : MAX_THREADS),
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .err = err};
    pthread_t others[MAX_THREADS];
    size_t started = 0;
    while (started + 1 < sharing.threads &&
           thread_start(&others[started], 0, take_ranges, &sharing) == 0)
        started++;
    take_ranges(&sharing);
    while (started > 0)
        pthread_join(others[--started], NULL);
    return sharing.status;
}
