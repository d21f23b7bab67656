#include "base/strings.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void strings_printf(struct strings *list, const char *format, ...)
{
    char **items = reallocarray(list->items, list->count + 2, sizeof *items);
    if (!items) {
        list->failed = true;
        return;
    }
    list->items = items;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&items[list->count], format, arguments) < 0)
        list->failed = true;
    else
        list->count++;
    va_end(arguments);
    items[list->count] = NULL;
}

void strings_add(struct strings *list, const char *text)
{
    strings_printf(list, "%s", text);
}

const char *const *strings_view(const struct strings *list)
{
    static const char *const none[] = {NULL};
    return list->count > 0 ? (const char *const *)list->items : none;
}

void strings_free(struct strings *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct strings){0};
}
