/* A growable list of strings that owns them. */
#ifndef NIGHTLOG_SANDBOX_STRINGS_H
#define NIGHTLOG_SANDBOX_STRINGS_H

#include "lib/bytes.h"

/* Starts as {0}. Running out of memory is sticky, as in struct buffer. */
struct strings {
    char **items; /* Ends with NULL once there is one. */
    size_t count;
    bool failed;
};

void strings_add(struct strings *list, const char *text);
void strings_printf(struct strings *list, const char *format, ...) PRINTF_LIKE(2, 3);
void strings_free(struct strings *list);

#endif
