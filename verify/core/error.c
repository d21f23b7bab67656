#include "core/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Sets the message to the formatted text, then ": " and the cause if there is one. */
PRINTF_LIKE(3, 0)
static void compose(struct error *err, const char *cause, const char *format, va_list args)
{
    char text[sizeof err->message];
    if (vsnprintf(text, sizeof text, format, args) < 0)
        text[0] = '\0';
    if (cause[0] != '\0') {
        /* A long context, such as a path, must not push the cause out. */
        size_t used = strnlen(text, sizeof text / 2);
        if (snprintf(text + used, sizeof text - used, ": %s", cause) < 0)
            text[used] = '\0';
    }
    memcpy(err->message, text, strlen(text) + 1);
}

void error_format(struct error *err, enum status status, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    compose(err, "", format, args);
    va_end(args);
    err->status = status;
}

void error_prefix(struct error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    compose(err, err->message, format, args);
    va_end(args);
}

void error_format_system(struct error *err, int code, const char *format, ...)
{
    char scratch[128];
    va_list args;
    va_start(args, format);
    compose(err, strerror_r(code, scratch, sizeof scratch), format, args);
    va_end(args);
    if (code == ENOENT)
        err->status = ST_NOT_FOUND;
    else
        err->status = code == ENOSPC || code == EDQUOT ? ST_FULL : ST_IO;
}
