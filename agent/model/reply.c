#include "model/reply.h"

#include "model/calls.h"
#include "model/search.h"

#include <inttypes.h>

#define MAX_COUNTED_TOKENS 1000000000 /* So that no server's claim can overflow a total. */

static uint64_t read_tokens(const json_t *completion, const char *name)
{
    double count = json_number_value(json_object_get(json_object_get(completion, "usage"), name));
    if (count < 0)
        return 0;
    return count < MAX_COUNTED_TOKENS ? (uint64_t)count : MAX_COUNTED_TOKENS;
}

static void append_content(struct buffer *out, const json_t *message)
{
    const json_t *content = json_object_get(message, "content");
    buffer_append(out, json_text_view(content));
    for (size_t i = 0; i < json_array_size(content); i++) {
        const json_t *part = json_array_get(content, i);
        if (bytes_is(json_text_field(part, "type"), "text"))
            buffer_append(out, json_text_field(part, "text"));
    }
    if (out->len == 0)
        buffer_append(out, json_text_field(message, "refusal"));
}

/* Like search_take_until(), but passes over a tag that is only mentioned, in backquotes. */
static bool take_until_tag(struct bytes *in, const char *tag, struct bytes *before)
{
    struct bytes rest = *in;
    struct bytes piece;
    while (search_take_until(&rest, tag, &piece)) {
        struct bytes next = rest;
        if (search_drop_suffix(&piece, "`") && bytes_skip_prefix(&next, "`"))
            continue;
        *before = bytes_before(*in, rest);
        *in = rest;
        return search_drop_suffix(before, tag);
    }
    return false;
}

/* Some templates put the opening tag in the prompt, and thinking that was cut off has no closing
 * one. A text that is all JSON has its tags inside strings. */
static struct bytes drop_thinking(struct bytes text)
{
    json_t *whole = json_text_parse(text, NULL);
    struct bytes before;
    while (!whole && take_until_tag(&text, "</think>", &before))
        continue;
    if (!whole && take_until_tag(&text, "<think>", &before))
        text = before;
    json_decref(whole);
    return bytes_trim(text);
}

/* vLLM gives the finish reason "tool_calls" even to a call that it cut off, so also compare the
 * count of tokens with the limit. */
static void check_whole(struct reply *reply, uint64_t max_tokens)
{
    struct bytes finish = bytes_str(reply->finish);
    if (bytes_is(finish, "length") || reply->completion_tokens >= max_tokens)
        calls_reject(reply, REPLY_CUT_OFF, "it was cut off at the limit of %" PRIu64 " tokens",
                     max_tokens);
    if (bytes_is(finish, "content_filter") || bytes_is(finish, "abort"))
        calls_reject(reply, REPLY_MALFORMED, "the server stopped it early (%s)", reply->finish);
}

static void read_message(struct reply *reply, const json_t *message, struct bytes content,
                         const struct reply_expectation *expected)
{
    const json_t *calls = json_object_get(message, "tool_calls");
    struct bytes text = drop_thinking(content);
    if (json_array_size(calls) > 0 || json_object_size(calls) > 0) {
        buffer_append(&reply->text, text);
        calls_from_field(reply, calls);
    } else {
        calls_from_text(reply, text, expected);
    }
    if (json_array_size(reply->calls) > 0)
        return;
    bool thought = bytes_trim(content).len > text.len ||
                   json_text_field(message, "reasoning").len > 0 ||
                   json_text_field(message, "reasoning_content").len > 0;
    if (bytes_is(bytes_str(reply->finish), "tool_calls"))
        calls_reject(reply, REPLY_MALFORMED, "the server announced a call and sent none");
    if (reply->text.len == 0)
        calls_reject(reply, REPLY_EMPTY, thought ? "it holds only thinking" : "it is empty");
}

enum status reply_read(const json_t *completion, const struct reply_expectation *expected,
                       struct reply *out, struct error *err)
{
    const json_t *choice = json_array_get(json_object_get(completion, "choices"), 0);
    const json_t *message = json_object_get(choice, "message");
    *out = (struct reply){
        .calls = json_array(),
        .prompt_tokens = read_tokens(completion, "prompt_tokens"),
        .completion_tokens = read_tokens(completion, "completion_tokens"),
    };
    if (!bytes_to_string(json_text_field(choice, "finish_reason"), out->finish, sizeof out->finish))
        out->finish[0] = '\0';
    check_whole(out, expected->max_tokens);

    struct buffer content = {0};
    append_content(&content, message);
    read_message(out, message, buffer_view(&content), expected);
    bool failed = content.failed || out->text.failed || !out->calls;
    buffer_free(&content);
    return failed ? error_no_memory(err) : ST_OK;
}

void reply_free(struct reply *reply)
{
    buffer_free(&reply->text);
    json_decref(reply->calls);
    *reply = (struct reply){0};
}
