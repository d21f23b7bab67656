#include "unit/failing_malloc.h"

#include "unit/unit.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define MAX_LIVE 65536

/* The linker's --wrap=NAME sends calls of NAME to __wrap_NAME, and __real_NAME to the original. */
void *real_realloc(void *old, size_t size) __asm__("__real_realloc");
void real_free(void *block) __asm__("__real_free");
void *wrap_malloc(size_t size) __asm__("__wrap_malloc");
void *wrap_calloc(size_t count, size_t size) __asm__("__wrap_calloc");
void *wrap_realloc(void *old, size_t size) __asm__("__wrap_realloc");
void *wrap_reallocarray(void *old, size_t count, size_t size) __asm__("__wrap_reallocarray");
char *wrap_strdup(const char *text) __asm__("__wrap_strdup");
char *wrap_strndup(const char *text, size_t max_len) __asm__("__wrap_strndup");
void wrap_free(void *block) __asm__("__wrap_free");

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* Guards the rest. */
static size_t fail_at;                                   /* From 1; 0 outside an attempt. */
static size_t calls;
static void *live[MAX_LIVE]; /* What the attempt has allocated and not yet freed. */
static size_t live_count;

static size_t find_live(const void *block)
{
    size_t i = 0;
    while (i < live_count && live[i] != block)
        i++;
    return i;
}

void *wrap_realloc(void *old, size_t size)
{
    void *block = NULL;
    pthread_mutex_lock(&lock);
    size_t i = find_live(old);
    if (fail_at > 0 && ++calls == fail_at)
        errno = ENOMEM;
    else
        block = real_realloc(old, size);
    if (fail_at > 0 && block != NULL) {
        if (i == MAX_LIVE)
            abort();
        live[i] = block;
        live_count += i == live_count;
    }
    pthread_mutex_unlock(&lock);
    return block;
}

void wrap_free(void *block)
{
    pthread_mutex_lock(&lock);
    size_t i = find_live(block);
    if (i < live_count)
        live[i] = live[--live_count];
    pthread_mutex_unlock(&lock);
    real_free(block);
}

void *wrap_malloc(size_t size)
{
    return wrap_realloc(NULL, size);
}

void *wrap_reallocarray(void *old, size_t count, size_t size)
{
    size_t total;
    return __builtin_mul_overflow(count, size, &total) ? NULL : wrap_realloc(old, total);
}

void *wrap_calloc(size_t count, size_t size)
{
    void *block = wrap_reallocarray(NULL, count, size);
    return block != NULL ? memset(block, 0, count * size) : NULL;
}

char *wrap_strndup(const char *text, size_t max_len)
{
    size_t len = strnlen(text, max_len);
    char *copy = wrap_calloc(len + 1, 1);
    return copy != NULL ? memcpy(copy, text, len) : NULL;
}

char *wrap_strdup(const char *text)
{
    return wrap_strndup(text, strlen(text));
}

bool allocation_failed(void)
{
    pthread_mutex_lock(&lock);
    bool failed = fail_at > 0 && calls >= fail_at;
    pthread_mutex_unlock(&lock);
    return failed;
}

/* Returns how many blocks the attempt before left allocated. */
static size_t restart(size_t number)
{
    pthread_mutex_lock(&lock);
    size_t leaked = live_count;
    fail_at = number;
    calls = live_count = 0;
    pthread_mutex_unlock(&lock);
    return leaked;
}

size_t fail_each_allocation(void (*attempt)(void *context), void *context)
{
    for (size_t number = 1;; number++) {
        restart(number);
        attempt(context);
        bool failed = allocation_failed();
        size_t leaked = restart(0);
        REQUIRE(leaked == 0, "%zu blocks leak when allocation %zu is to fail", leaked, number);
        REQUIRE(failed || number > 1, "%s", "the attempt allocates nothing");
        if (!failed)
            return number - 1;
    }
}
