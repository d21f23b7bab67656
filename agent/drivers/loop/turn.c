#include "drivers/loop/turn.h"

#include "core/text.h"

#include <stdlib.h>

#define MIN_OUTPUT_BYTES 128
#define DIGEST_BYTES 100

struct turn *turn_new(struct bytes text, json_t *calls)
{
    struct turn *turn = calloc(1, sizeof *turn + json_array_size(calls) * sizeof(struct outcome));
    if (!turn)
        return NULL;
    buffer_append(&turn->text, text);
    turn->calls = json_incref(calls);
    return turn;
}

json_t *turn_add_message(json_t *messages, const char *role, const struct buffer *content)
{
    json_t *message = json_pack("{ss so}", "role", role, "content", json_text_string(content));
    return json_array_append_new(messages, message) == 0 ? message : NULL;
}

size_t turn_json_bytes(const json_t *value)
{
    return value ? json_dumpb(value, NULL, 0, JSON_COMPACT) : 0;
}

/* A call that wrote a long file must not crowd out its own result. */
static bool add_arguments(json_t *out, json_t *arguments, size_t max_bytes)
{
    const char *key;
    json_t *value;
    bool ok = out != NULL;
    json_object_foreach(arguments, key, value)
    {
        struct buffer shorter = {0};
        bool too_long = json_string_length(value) > max_bytes;
        if (too_long)
            excerpt_append_plain(&shorter, json_text_view(value), max_bytes);
        json_t *shown = too_long ? json_text_string(&shorter) : json_incref(value);
        ok &= json_object_set_new(out, key, shown) == 0;
        buffer_free(&shorter);
    }
    return ok;
}

static void append_call(struct buffer *out, const json_t *call, bool as_text, size_t max_bytes)
{
    json_t *name = json_object_get(call, "name");
    json_t *arguments = json_object_get(call, "arguments");
    bool nested = json_object_get(arguments, "tool") || json_object_get(arguments, "arguments");
    json_t *shown = as_text ? json_pack("{sO}", "tool", name) : json_object();
    json_t *holder = shown;
    if (as_text && nested && json_object_set_new(shown, "arguments", json_object()) == 0)
        holder = json_object_get(shown, "arguments");
    out->failed |= !add_arguments(holder, arguments, max_bytes);
    json_text_append(out, shown);
    json_decref(shown);
}

static bool add_tool_calls(json_t *message, const json_t *calls, size_t max_bytes)
{
    json_t *list = json_array();
    bool ok = true;
    for (size_t i = 0; i < json_array_size(calls); i++) {
        const json_t *call = json_array_get(calls, i);
        struct buffer arguments = {0};
        append_call(&arguments, call, false, max_bytes);
        json_t *entry = json_pack("{sO ss s{sO so}}", "id", json_object_get(call, "id"), "type",
                                  "function", "function", "name", json_object_get(call, "name"),
                                  "arguments", json_text_string(&arguments));
        ok &= json_array_append_new(list, entry) == 0;
        buffer_free(&arguments);
    }
    return json_object_set_new(message, "tool_calls", list) == 0 && ok;
}

static bool add_reply(struct turn *turn, const struct layout *layout)
{
    size_t count = json_array_size(turn->calls);
    size_t call_bytes = layout->room_bytes / 3 / (count ? count : 1);
    struct buffer content = {.failed = turn->text.failed};
    excerpt_append_plain(&content, buffer_view(&turn->text), layout->room_bytes / 6);
    for (size_t i = 0; layout->text_calls && i < count; i++) {
        buffer_append_str(&content, content.len ? "\n" : "");
        append_call(&content, json_array_get(turn->calls, i), true, call_bytes);
    }
    json_t *message = turn_add_message(turn->messages, "assistant", &content);
    buffer_free(&content);
    if (layout->text_calls || count == 0)
        return message != NULL;
    return add_tool_calls(message, turn->calls, call_bytes);
}

/* The note joins the last result: some chat templates refuse a user's message after a tool's. */
static bool add_results(struct turn *turn, const struct layout *layout)
{
    size_t count = json_array_size(turn->calls);
    size_t max_bytes = MIN_OUTPUT_BYTES + layout->room_bytes / 4 / (count ? count : 1);
    if (max_bytes > layout->excerpt_bytes)
        max_bytes = layout->excerpt_bytes;
    struct buffer content = {0};
    bool ok = !turn->note.failed;
    for (size_t i = 0; i < count || i == 0; i++) {
        bool last = i + 1 >= count;
        if (count > 0) {
            buffer_append_str(&content, content.len ? "\n\n" : "");
            outcome_append(&content, &turn->outcomes[i], max_bytes);
        }
        if (turn->check.headline.len > 0)
            outcome_append(&content, &turn->check, max_bytes);
        if (last && turn->note.len > 0) {
            buffer_append_str(&content, content.len ? "\n\n" : "");
            buffer_append(&content, bytes_trim(buffer_view(&turn->note)));
        }
        if (count > 0 && !layout->text_calls) {
            json_t *message = turn_add_message(turn->messages, "tool", &content);
            json_t *id = json_object_get(json_array_get(turn->calls, i), "id");
            ok &= json_object_set(message, "tool_call_id", id) == 0;
            buffer_clear(&content);
        } else if (last) {
            ok &= turn_add_message(turn->messages, "user", &content) != NULL;
        }
    }
    buffer_free(&content);
    return ok;
}

bool turn_lay_out(struct turn *turn, const struct layout *layout)
{
    json_decref(turn->messages);
    turn->messages = json_array();
    bool ok = add_reply(turn, layout) && add_results(turn, layout);
    turn->bytes = turn_json_bytes(turn->messages);
    return ok;
}

void turn_append_digest(struct buffer *out, const struct turn *turn)
{
    for (size_t i = 0; i < json_array_size(turn->calls); i++) {
        struct buffer call = {0};
        append_call(&call, json_array_get(turn->calls, i), true, SIZE_MAX);
        buffer_append(out, utf8_cut(buffer_view(&turn->outcomes[i].headline), DIGEST_BYTES));
        buffer_append_str(out, " ");
        buffer_append(out, utf8_cut(buffer_view(&call), DIGEST_BYTES));
        buffer_append_str(out, call.len > DIGEST_BYTES ? "...\n" : "\n");
        buffer_free(&call);
    }
}

void turn_free(struct turn *turn)
{
    if (!turn)
        return;
    for (size_t i = 0; i < json_array_size(turn->calls); i++)
        outcome_free(&turn->outcomes[i]);
    outcome_free(&turn->check);
    buffer_free(&turn->text);
    buffer_free(&turn->note);
    json_decref(turn->calls);
    json_decref(turn->messages);
    json_decref(turn->recorded);
    free(turn);
}
