#include "base/row.h"

#include "base/clock.h"
#include "base/row_merge.h"
#include "core/dcbor.h"
#include "core/text.h"

#include <inttypes.h>

#define WORD_MAX_BYTES 40
#define TEXT_MAX_BYTES 200

void row_append_text(struct buffer *out, struct bytes text, size_t max_bytes)
{
    struct buffer escaped = {0};
    struct bytes kept = utf8_cut(text, max_bytes);
    text_escape(&escaped, kept);
    for (size_t i = 0; i < escaped.len; i++) {
        bool at_edge = i == 0 || i + 1 == escaped.len || escaped.ptr[i - 1] == ' ';
        if (escaped.ptr[i] == ' ' && at_edge)
            buffer_append_str(out, "\xc2\xb7"); /* A middle dot. */
        else
            buffer_append(out, bytes_of(escaped.ptr + i, 1));
    }
    if (kept.len < text.len)
        buffer_append_str(out, "…");
    out->failed |= escaped.failed;
    buffer_free(&escaped);
}

static void append_word(struct buffer *out, struct bytes word)
{
    row_append_text(out, word.len > 0 ? word : bytes_str("?"), WORD_MAX_BYTES);
}

/* "write /usr/bin/x (EROFS) ×3", from the body or from one of its targets. */
static void append_attempt(struct buffer *out, struct bytes map)
{
    struct bytes action = {0}, target = {0}, reason = {0};
    int64_t count = 1;
    dcbor_get_text(map, FIELD_ACTION, &action);
    dcbor_get_text(map, FIELD_TARGET, &target);
    if (!dcbor_get_text(map, FIELD_ERRNO, &reason) || reason.len == 0)
        dcbor_get_text(map, FIELD_NOTE, &reason);
    if (action.len > 0 && !bytes_equal(action, target)) {
        append_word(out, action);
        buffer_append_str(out, " ");
    }
    row_append_text(out, target.len > 0 ? target : bytes_str("-"), TEXT_MAX_BYTES);
    if (reason.len > 0) {
        buffer_append_str(out, " (");
        row_append_text(out, reason, TEXT_MAX_BYTES);
        buffer_append_str(out, ")");
    }
    if (dcbor_get_int(map, FIELD_COUNT, &count) && count > 1)
        buffer_printf(out, " ×%" PRId64, count);
}

static void append_attempts(struct buffer *out, struct bytes body)
{
    struct bytes targets, target;
    struct dcbor_cursor cursor;
    int64_t unlisted = 0;
    if (!dcbor_find(body, FIELD_TARGETS, &targets) || !dcbor_open(targets, DCBOR_ARRAY, &cursor) ||
        cursor.left == 0) {
        append_attempt(out, body);
        return;
    }
    for (int i = 0; i < ROW_MAX_TARGETS && dcbor_next(&cursor, NULL, &target); i++) {
        buffer_append_str(out, i > 0 ? ", " : "");
        append_attempt(out, target);
    }
    dcbor_get_int(body, FIELD_UNLISTED, &unlisted);
    unlisted = (unlisted > 0 ? unlisted : 0) + (int64_t)cursor.left;
    if (unlisted > 0)
        buffer_printf(out, " and %" PRId64 " more", unlisted);
}

static void append_source(struct buffer *out, struct bytes source)
{
    if (bytes_is(source, "reported")) {
        buffer_append_str(out, " as reported");
        return;
    }
    buffer_append_str(out, " by ");
    append_word(out, bytes_is(source, "heuristic") ? bytes_str("rule") : source);
}

void row_append(struct buffer *out, const struct commit *commit, const struct evidence *evidence,
                struct bytes match)
{
    buffer_printf(out, "%s  ", clock_time_text(commit->time_ms).text);
    if (evidence->step > 0)
        buffer_printf(out, "step %" PRIu64 "  ", evidence->step);
    else
        buffer_append_str(out, "step -  ");
    append_word(out, evidence->class);
    buffer_append_str(out, "  ");
    append_word(out, evidence->outcome);
    append_source(out, evidence->source);
    buffer_append_str(out, evidence->malformed ? " (malformed)" : "");
    buffer_append_str(out, evidence->part == EVIDENCE_LATER ? " (continued)  " : "  ");
    if (bytes_trim(match).len > 0)
        row_append_text(out, bytes_trim(match), TEXT_MAX_BYTES);
    else
        append_attempts(out, evidence->body);
    buffer_printf(out, "  sha256:%.12s…", hash_hex(&commit->id).text);
}
