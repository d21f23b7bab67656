#include "model/envelope.h"

#include "model/reply.h"

struct streamed_call {
    struct buffer id;
    struct buffer name;
    struct buffer arguments;
};

struct stream {
    struct buffer content;
    struct buffer reasoning;
    struct buffer finish;
    struct streamed_call calls[REPLY_MAX_CALLS];
    size_t call_count;
    json_t *usage;
    json_t *error; /* The whole event. */
};

static void replace_unless_empty(struct buffer *out, struct bytes text)
{
    if (text.len > 0) {
        buffer_clear(out);
        buffer_append(out, text);
    }
}

static bool add_call_piece(struct stream *stream, const json_t *piece, size_t position)
{
    const json_t *index = json_object_get(piece, "index");
    size_t i = json_is_integer(index) ? (size_t)json_integer_value(index) : position;
    if (i > stream->call_count || i >= REPLY_MAX_CALLS)
        return false;
    stream->call_count += i == stream->call_count;
    const json_t *function = json_object_get(piece, "function");
    const json_t *arguments = json_object_get(function, "arguments");
    replace_unless_empty(&stream->calls[i].id, json_text_field(piece, "id"));
    replace_unless_empty(&stream->calls[i].name, json_text_field(function, "name"));
    if (json_is_object(arguments))
        json_text_append(&stream->calls[i].arguments, arguments);
    else
        buffer_append(&stream->calls[i].arguments, json_text_view(arguments));
    return true;
}

static bool add_event(struct stream *stream, json_t *event)
{
    const json_t *error = json_object_get(event, "error");
    if (error && !json_is_null(error)) {
        stream->error = json_incref(event);
        return false;
    }
    json_t *usage = json_object_get(event, "usage");
    if (json_is_object(usage)) {
        json_decref(stream->usage);
        stream->usage = json_incref(usage);
    }
    const json_t *choice = json_array_get(json_object_get(event, "choices"), 0);
    const json_t *delta = json_object_get(choice, "delta");
    replace_unless_empty(&stream->finish, json_text_field(choice, "finish_reason"));
    buffer_append(&stream->content, json_text_field(delta, "content"));
    buffer_append(&stream->reasoning, json_text_field(delta, "reasoning"));
    buffer_append(&stream->reasoning, json_text_field(delta, "reasoning_content"));
    const json_t *pieces = json_object_get(delta, "tool_calls");
    for (size_t i = 0; i < json_array_size(pieces); i++)
        if (!add_call_piece(stream, json_array_get(pieces, i), i))
            return false;
    return event != NULL;
}

static json_t *completion_of(const struct stream *stream)
{
    json_t *calls = json_array();
    for (size_t i = 0; calls && i < stream->call_count; i++) {
        const struct streamed_call *call = &stream->calls[i];
        json_t *joined = json_pack("{so s{so so}}", "id", json_text_string(&call->id), "function",
                                   "name", json_text_string(&call->name), "arguments",
                                   json_text_string(&call->arguments));
        if (json_array_append_new(calls, joined) != 0) {
            json_decref(calls);
            calls = NULL;
        }
    }
    return json_pack("{s[{s{so so so} so}] sO?}", "choices", "message", "content",
                     json_text_string(&stream->content), "reasoning",
                     json_text_string(&stream->reasoning), "tool_calls", calls, "finish_reason",
                     json_text_string(&stream->finish), "usage", stream->usage);
}

static void stream_free(struct stream *stream)
{
    for (size_t i = 0; i < stream->call_count; i++) {
        buffer_free(&stream->calls[i].id);
        buffer_free(&stream->calls[i].name);
        buffer_free(&stream->calls[i].arguments);
    }
    buffer_free(&stream->content);
    buffer_free(&stream->reasoning);
    buffer_free(&stream->finish);
    json_decref(stream->usage);
    json_decref(stream->error);
}

static json_t *join_events(struct bytes body)
{
    struct stream stream = {0};
    struct bytes line;
    bool whole = true;
    while (whole && bytes_take_line(&body, &line)) {
        if (!bytes_skip_prefix(&line, "data:") || bytes_is(bytes_trim(line), "[DONE]"))
            continue;
        json_t *event = json_text_parse(line, NULL);
        whole = add_event(&stream, event);
        json_decref(event);
    }
    json_t *joined =
        whole && stream.finish.len > 0 ? completion_of(&stream) : json_incref(stream.error);
    stream_free(&stream);
    return joined;
}

json_t *envelope_parse(struct bytes body)
{
    struct bytes comment;
    body = bytes_trim(body);
    while (bytes_skip_prefix(&body, ":") && bytes_take_line(&body, &comment))
        body = bytes_trim(body);
    json_t *value = json_text_parse(body, NULL);
    return value ? value : join_events(body);
}
