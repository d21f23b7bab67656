#include "base/strings.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void strings_printf(struct strings *list, const char *format, ...)
{
    if (list->count + 2 > list->capacity) {
        size_t capacity = list->count * 2 + 8;
        char **grown = reallocarray(list->items, capacity, sizeof *grown);
        if (!grown) {
            list->failed = true;
            return;
        }
        list->items = grown;
        list->capacity = capacity;
    }
    char **items = list->items;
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

void strings_add_all(struct strings *list, const char *const *texts)
{
    for (; *texts != NULL; texts++)
        strings_add(list, *texts);
}

bool strings_contain(const char *const *texts, const char *text)
{
    while (*texts != NULL && strcmp(*texts, text) != 0)
        texts++;
    return *texts != NULL;
}

static int compare(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void strings_sort(struct strings *list)
{
    if (list->count > 1)
        qsort(list->items, list->count, sizeof *list->items, compare);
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

void strings_remove_last(struct strings *list)
{
    free(list->items[--list->count]);
    list->items[list->count] = NULL;
}
