#include "bench/tool/util.h"

#include <pthread.h>
#include <sched.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void die(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("nightlog-bench: ", stderr);
    vfprintf(stderr, format, arguments);
    fputs("\n", stderr);
    va_end(arguments);
    _exit(1); /* Other threads may be running. */
}

void must(enum status status, const struct error *err)
{
    if (status != ST_OK)
        die("%s", err->message);
}

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (memory == NULL)
        die("out of memory");
    return memory;
}

const char *required_text(const struct options *options, const char *name)
{
    struct error err;
    const char *text = NULL;
    must(options_require(options, name, &text, &err), &err);
    return text;
}

uint64_t required_count(const struct options *options, const char *name)
{
    struct error err;
    uint64_t count = 1;
    required_text(options, name);
    must(options_number(options, name, (struct option_range){1, UINT32_MAX}, &count, &err), &err);
    return count;
}

double seconds_on(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

uint64_t random_next(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return *state >> 32;
}

size_t core_count(void)
{
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) != 0)
        die("cannot count the cores");
    return (size_t)CPU_COUNT(&cores);
}

struct job {
    atomic_size_t next;
    size_t count;
    void (*work)(void *context, size_t i);
    void *context;
};

static void *take_turns(void *context)
{
    struct job *job = context;
    for (size_t i; (i = job->next++) < job->count;)
        job->work(job->context, i);
    return NULL;
}

void on_all_cores(size_t count, void (*work)(void *context, size_t i), void *context)
{
    struct job job = {0, count, work, context};
    size_t cores = core_count();
    pthread_t *threads = allocate(cores, sizeof *threads);
    for (size_t i = 0; i < cores; i++) {
        if (pthread_create(&threads[i], NULL, take_turns, &job) != 0)
            die("cannot start a thread");
    }
    for (size_t i = 0; i < cores; i++)
        pthread_join(threads[i], NULL);
    free(threads);
}
