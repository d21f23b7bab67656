/* A growable list of strings that owns them. */
#ifndef NIGHTLOG_BASE_STRINGS_H
#define NIGHTLOG_BASE_STRINGS_H

#include "core/bytes.h"

/* Starts as {0}. Running out of memory is sticky, as in struct buffer. */
struct strings {
    char **items; /* Ends with NULL once there is one. */
    size_t count;
    size_t capacity;
    bool failed;
};

void strings_add(struct strings *list, const char *text);
void strings_printf(struct strings *list, const char *format, ...) PRINTF_LIKE(2, 3);
/* In both, `texts` ends with NULL. */
void strings_add_all(struct strings *list, const char *const *texts);
bool strings_contain(const char *const *texts, const char *text);
void strings_remove_last(struct strings *list); /* There must be one. */
void strings_sort(struct strings *list);        /* Bytewise. */
/* The items, ending with NULL even if there are none. Valid until the list changes. */
const char *const *strings_view(const struct strings *list);
void strings_free(struct strings *list);

#endif
