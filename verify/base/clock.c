#include "base/clock.h"

#include <errno.h>
#include <stdio.h>
#include <time.h>

static uint64_t read_ms(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

uint64_t clock_unix_ms(void)
{
    return read_ms(CLOCK_REALTIME);
}

uint64_t clock_steady_ms(void)
{
    return read_ms(CLOCK_MONOTONIC);
}

void clock_sleep_ms(uint64_t ms)
{
    struct timespec left = {(time_t)(ms / 1000), (long)(ms % 1000) * 1000000};
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}

static struct clock_text local_text(uint64_t unix_ms, int with_date)
{
    struct clock_text out;
    struct tm parts;
    time_t seconds = (time_t)(unix_ms / 1000);
    if (localtime_r(&seconds, &parts) == NULL ||
        strftime(out.text, sizeof out.text, with_date ? "%F %T %Z" : "%T", &parts) == 0)
        snprintf(out.text, sizeof out.text, "--:--:--");
    return out;
}

struct clock_text clock_time_text(uint64_t unix_ms)
{
    return local_text(unix_ms, 0);
}

struct clock_text clock_date_text(uint64_t unix_ms)
{
    return local_text(unix_ms, 1);
}
