#include "drivers/loop/history.h"

#include <inttypes.h>

#define MAX_ID_BYTES 64
#define MAX_DIGEST_BYTES 4096

static bool id_is_taken(const struct history *history, const json_t *call)
{
    for (const struct turn *turn = history->oldest; turn; turn = turn->next) {
        for (size_t i = 0; i < json_array_size(turn->calls); i++) {
            const json_t *earlier = json_array_get(turn->calls, i);
            if (earlier == call)
                return false;
            if (json_equal(json_object_get(earlier, "id"), json_object_get(call, "id")))
                return true;
        }
    }
    return false;
}

/* Nine letters and digits, the one form that Mistral's chat templates accept. */
static bool give_unique_id(struct history *history, json_t *call)
{
    size_t len = json_text_field(call, "id").len;
    for (bool bad = len == 0 || len > MAX_ID_BYTES; bad || id_is_taken(history, call);
         bad = false) {
        json_t *id = json_sprintf("nl%07" PRIu64, ++history->invented_ids);
        if (json_object_set_new(call, "id", id) != 0)
            return false;
    }
    return true;
}

struct turn *history_add(struct history *history, struct bytes text, json_t *calls)
{
    struct turn *turn = turn_new(text, calls);
    if (!turn)
        return NULL;
    *(history->newest ? &history->newest->next : &history->oldest) = turn;
    history->newest = turn;
    for (size_t i = 0; i < json_array_size(calls); i++)
        if (!give_unique_id(history, json_array_get(calls, i)))
            return NULL;
    return turn;
}

static size_t digest_bytes(const struct layout *layout)
{
    return layout->room_bytes / 12 < MAX_DIGEST_BYTES ? layout->room_bytes / 12 : MAX_DIGEST_BYTES;
}

static void drop_oldest(struct history *history, size_t max_digest_bytes)
{
    struct turn *turn = history->oldest;
    history->oldest = turn->next;
    history->dropped = true;
    turn_append_digest(&history->digest, turn);
    turn_free(turn);

    struct bytes kept = buffer_view(&history->digest);
    struct bytes line;
    while (kept.len > max_digest_bytes && bytes_take_line(&kept, &line))
        continue;
    struct buffer shorter = {0};
    buffer_append(&shorter, kept);
    buffer_free(&history->digest);
    history->digest = shorter;
}

/* A message is recorded again whenever it changes. So the digest, which changes often, is kept
 * apart from the first user message, which may hold a long diff. */
static bool lay_out_opening(struct history *history, const struct layout *layout)
{
    struct buffer parts[4] = {0};
    static const char *const roles[] = {"system", "user", "assistant", "user"};
    prompt_append_system(&parts[0], history->prompt, layout->text_calls);
    prompt_append_opening(&parts[1], history->prompt, layout->room_bytes / 3);
    buffer_append_str(&parts[2], "I have begun the task.");
    buffer_append_str(&parts[3],
                      "Older turns were dropped to fit the context. Their last steps:\n");
    buffer_append(&parts[3], buffer_view(&history->digest));

    json_decref(history->opening);
    history->opening = json_array();
    bool ok = true;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (i < 2 || history->dropped)
            ok &= turn_add_message(history->opening, roles[i], &parts[i]) != NULL;
        buffer_free(&parts[i]);
    }
    return ok;
}

static size_t fixed_bytes(const struct history *history, const struct layout *layout)
{
    return turn_json_bytes(json_array_get(history->opening, 0)) +
           turn_json_bytes(json_array_get(history->opening, 1)) +
           (layout->text_calls ? 0 : turn_json_bytes(history->prompt->tools));
}

/* Trims to three quarters of the room. The next few requests then begin alike, and hit the server's
 * prompt cache. */
static bool trim(struct history *history, const struct layout *layout)
{
    size_t bytes = fixed_bytes(history, layout) + digest_bytes(layout);
    for (struct turn *turn = history->oldest; turn; turn = turn->next) {
        if (!turn_lay_out(turn, layout))
            return false;
        bytes += turn->bytes;
    }
    if (bytes <= layout->room_bytes)
        return true;
    while (bytes > layout->room_bytes / 4 * 3 && history->oldest && history->oldest->next) {
        bytes -= history->oldest->bytes;
        drop_oldest(history, digest_bytes(layout));
    }
    return lay_out_opening(history, layout);
}

enum status history_lay_out(struct history *history, const struct layout *layout, json_t **messages,
                            struct error *err)
{
    *messages = NULL;
    if (!lay_out_opening(history, layout))
        return error_no_memory(err);
    if (fixed_bytes(history, layout) > layout->room_bytes)
        return error_set(err, ST_TOO_BIG, "the task and the tools do not fit");
    json_t *all = trim(history, layout) ? json_copy(history->opening) : NULL;
    bool ok = all != NULL;
    for (const struct turn *turn = history->oldest; ok && turn; turn = turn->next)
        ok = json_array_extend(all, turn->messages) == 0;
    if (!ok) {
        json_decref(all);
        return error_no_memory(err);
    }
    *messages = all;
    return ST_OK;
}

static bool take_changed(json_t *out, json_t *messages, json_t **recorded)
{
    bool ok = true;
    for (size_t i = 0; i < json_array_size(messages); i++)
        if (!json_equal(json_array_get(messages, i), json_array_get(*recorded, i)))
            ok &= json_array_append(out, json_array_get(messages, i)) == 0;
    json_decref(*recorded);
    *recorded = json_incref(messages);
    return ok;
}

void history_take_new(struct history *history, struct buffer *out)
{
    json_t *fresh = json_array();
    bool ok = take_changed(fresh, history->opening, &history->recorded_opening);
    for (struct turn *turn = history->oldest; turn; turn = turn->next)
        ok &= take_changed(fresh, turn->messages, &turn->recorded);
    json_text_append(out, ok ? fresh : NULL);
    json_decref(fresh);
}

void history_free(struct history *history)
{
    while (history->oldest) {
        struct turn *turn = history->oldest;
        history->oldest = turn->next;
        turn_free(turn);
    }
    buffer_free(&history->digest);
    json_decref(history->opening);
    json_decref(history->recorded_opening);
    *history = (struct history){0};
}
