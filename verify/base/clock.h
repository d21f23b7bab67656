/* Time. */
#ifndef NIGHTLOG_BASE_CLOCK_H
#define NIGHTLOG_BASE_CLOCK_H

#include <stdint.h>

uint64_t clock_unix_ms(void);
uint64_t clock_steady_ms(void); /* For deadlines. */
void clock_sleep_ms(uint64_t ms);

struct clock_text {
    char text[48];
};

/* In the local time zone: "03:14:07", and "2026-12-25 03:14:07 UTC". */
struct clock_text clock_time_text(uint64_t unix_ms);
struct clock_text clock_date_text(uint64_t unix_ms);

#endif
