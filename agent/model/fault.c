#include "model/fault.h"

#include "core/text.h"
#include "model/search.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MIN_SECRET_BYTES 8 /* Shorter keys are stand-ins, such as "none". */

static void append_page_text(struct buffer *out, struct bytes page)
{
    struct bytes text;
    struct bytes tag;
    while (bytes_take_until(&page, '<', &text)) {
        buffer_append(out, text);
        buffer_append_str(out, " ");
        if (!bytes_take_until(&page, '>', &tag))
            return;
    }
    buffer_append(out, page);
}

/* Appends only the server's own message. A validation error also quotes the request, and a phrase
 * in our prompt must not be taken for one that classify() looks for. */
static void append_words(struct buffer *out, const json_t *error)
{
    const json_t *detail = json_object_get(error, "detail");
    const json_t *invalid = json_array_get(detail, 0);
    const struct bytes parts[] = {
        json_text_view(error),
        json_text_field(error, "message"),
        json_text_view(detail),
        json_text_view(json_array_get(json_object_get(invalid, "loc"), 1)),
        json_text_field(invalid, "msg"),
        json_text_field(json_object_get(error, "metadata"), "raw"),
    };
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        buffer_append(out, parts[i]);
        buffer_append_str(out, " ");
    }
}

static void append_one_line(struct buffer *out, struct bytes text)
{
    bool gap = false;
    text = bytes_trim(text);
    for (size_t i = 0; i < text.len; i++) {
        bool blank = text.ptr[i] <= ' ';
        if (!blank || !gap)
            buffer_append_be(out, 1, blank ? ' ' : text.ptr[i]);
        gap = blank;
    }
}

static void set_message(struct fault *fault, long status, struct bytes words, const char *key)
{
    struct buffer line = {0};
    struct buffer valid = {0};
    struct bytes before;
    buffer_printf(&line, "HTTP %ld%s", status, bytes_trim(words).len ? ": " : "");
    while (key && strlen(key) >= MIN_SECRET_BYTES && search_take_until(&words, key, &before)) {
        append_one_line(&line, before);
        buffer_append_str(&line, " [the key] ");
    }
    append_one_line(&line, words);
    utf8_repair(&valid, bytes_trim(buffer_view(&line)));
    struct bytes cut = utf8_cut(buffer_view(&valid), sizeof fault->message - 1);
    if (!bytes_to_string(cut, fault->message, sizeof fault->message))
        fault->message[0] = '\0';
    buffer_free(&line);
    buffer_free(&valid);
}

static bool says_overflow(const char *words)
{
    static const char *const signals[] = {
        "exceed_context_size", "context_length_exceeded", "context length",      "context size",
        "context window",      "prompt is too long",      "tokens is too large",
    };
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        if (strcasestr(words, signals[i]))
            return true;
    return false;
}

static uint64_t context_tokens(const json_t *error, const char *words)
{
    static const char phrase[] = "maximum context length is ";
    json_int_t given = json_integer_value(json_object_get(error, "n_ctx"));
    if (given > 0)
        return (uint64_t)given;
    const char *found = strcasestr(words, phrase);
    const char *digits = found ? found + strlen(phrase) : "";
    return isdigit((unsigned char)*digits) ? strtoull(digits, NULL, 10) : 0;
}

static enum fault_kind classify(long status, bool retry_after, const char *words)
{
    if (status == 401 || strcasestr(words, "invalid_api_key"))
        return FAULT_KEY;
    if (status == 402 || strcasestr(words, "insufficient_quota"))
        return retry_after ? FAULT_BUSY : FAULT_CREDIT;
    if (status == 408 || status == 409 || status == 425 || status == 429)
        return FAULT_BUSY;
    if (status == 413 || says_overflow(words))
        return FAULT_OVERFLOW;
    if (status == 403 || (status >= 300 && status < 400))
        return FAULT_REFUSED;
    if (status > 501 || status < 300)
        return FAULT_BUSY;
    if (strcasestr(words, "max_completion_tokens"))
        return FAULT_LIMIT_NAME;
    if (strcasestr(words, "tool") || strcasestr(words, "function call"))
        return FAULT_NO_TOOLS;
    return status == 500 ? FAULT_BUSY : FAULT_REFUSED;
}

static const json_t *error_in(const json_t *object)
{
    const json_t *error = json_object_get(object, "error");
    return json_object_size(error) > 0 || json_string_length(error) > 0 ? error : NULL;
}

/* Once a gateway has sent its 200, the real status can only be the error's code. */
static long real_status(long status, const json_t *error)
{
    const json_t *code = json_object_get(error, "code");
    uint64_t number = 0;
    if (!bytes_to_u64(json_text_view(code), &number))
        number = (uint64_t)json_integer_value(code);
    return status / 100 == 2 && number >= 400 && number < 600 ? (long)number : status;
}

static struct fault read_error(const struct http_reply *reply, const json_t *error, const char *key)
{
    struct fault fault = {0};
    struct buffer words = {0};
    long status = real_status(reply->status, error);
    if (error)
        append_words(&words, error);
    else
        append_page_text(&words, buffer_view(&reply->body));
    set_message(&fault, status, buffer_view(&words), key);
    buffer_printf(&words, " %.*s %.*s", BYTES_ARG(json_text_field(error, "type")),
                  BYTES_ARG(json_text_field(error, "code")));
    fault.kind = classify(status, reply->retry_after_s > 0, buffer_str(&words));
    fault.context_tokens = context_tokens(error, buffer_str(&words));
    buffer_free(&words);
    return fault;
}

struct fault fault_read(const struct http_reply *reply, const json_t *body, const char *key)
{
    const json_t *choice = json_array_get(json_object_get(body, "choices"), 0);
    const json_t *error = error_in(body) ? error_in(body) : error_in(choice);
    if (error || reply->status / 100 != 2)
        return read_error(reply, error ? error : body, key);
    if (bytes_is(json_text_field(choice, "finish_reason"), "error"))
        return (struct fault){.kind = FAULT_BUSY, .message = "the reply ended in an error"};
    if (!json_is_object(json_object_get(choice, "message")))
        return (struct fault){.kind = FAULT_GARBLED, .message = "the reply is not a completion"};
    return (struct fault){.kind = FAULT_NONE};
}
