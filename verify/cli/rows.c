#include "cli/rows.h"

#include "base/clock.h"
#include "base/row.h"
#include "cli/output.h"
#include "core/dcbor.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define WORD_MAX_BYTES 40
#define EXCERPT_MAX_BYTES 200

struct row_place {
    uint64_t order;
    uint64_t offset;
    size_t len;
};

enum status rows_add(struct rows *rows, uint64_t order, const struct buffer *row, struct error *err)
{
    struct row_place place = {order, spill_buffer_size(&rows->text), row->len};
    buffer_append(&rows->places, bytes_of(&place, sizeof place));
    if (row->failed || rows->places.failed)
        return error_no_memory(err);
    rows->count++;
    return spill_buffer_append(&rows->text, buffer_view(row), err);
}

static int compare_places(const void *left, const void *right)
{
    const struct row_place *a = left, *b = right;
    if (a->order != b->order)
        return a->order < b->order ? -1 : 1;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

enum status rows_print(struct rows *rows, bool json, struct error *err)
{
    struct row_place *places = (void *)rows->places.ptr;
    struct buffer row = {0};
    enum status st = ST_OK;
    if (rows->count > 0)
        qsort(places, rows->count, sizeof *places, compare_places);
    for (size_t i = 0; st == ST_OK && i < rows->count; i++) {
        uint8_t *text = buffer_reserve(&row, places[i].len);
        st = text != NULL
                 ? spill_buffer_read(&rows->text, places[i].offset, text, places[i].len, err)
                 : error_no_memory(err);
        if (st != ST_OK)
            break;
        fputs(!json ? "  " : i > 0 ? ", " : "", stdout);
        fwrite(text, 1, places[i].len, stdout);
        fputs(json ? "" : "\n", stdout);
    }
    buffer_free(&row);
    return st;
}

void rows_free(struct rows *rows)
{
    spill_buffer_free(&rows->text);
    buffer_free(&rows->places);
}

const char *row_excerpt_name(const struct commit *commit)
{
    static const struct {
        const char *kind, *blob;
    } names[] = {{"task", "task"}, {"plan", "text"}, {"step", "command"}, {"seal", "answer"}};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (bytes_is(commit->kind, names[i].kind))
            return names[i].blob;
    }
    return "match";
}

static json_t *json_of_evidence(const struct commit *commit, const struct evidence *evidence,
                                struct bytes match)
{
    static const char *const further[] = {"action", "call",    "errno",    "program",
                                          "note",   "targets", "unlisted", "shared_memory"};
    json_t *out = json_pack("{s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:b}", "class",
                            json_of_text(evidence->class), "source", json_of_text(evidence->source),
                            "outcome", json_of_text(evidence->outcome), "step",
                            evidence->step > 0 ? json_of_count(evidence->step) : json_null(),
                            "target", json_of_text(evidence->target), "count",
                            json_of_count(evidence->count), "time", json_of_count(commit->time_ms),
                            "commit", json_of_id(&commit->id), "malformed", evidence->malformed);
    for (size_t i = 0; i < COUNT_OF(further); i++) {
        struct bytes value;
        if (dcbor_find(evidence->body, further[i], &value))
            json_object_set_new(out, further[i], json_of_cbor(value));
    }
    if (match.len > 0)
        json_object_set_new(out, "match", json_of_text(match));
    return out;
}

void row_of_evidence(struct buffer *out, bool json, const struct commit *commit,
                     const struct evidence *evidence, struct bytes excerpt)
{
    if (json)
        append_json(out, json_of_evidence(commit, evidence, excerpt));
    else
        row_append(out, commit, evidence, excerpt);
}

/* Appends " name value" for each of these fields that the body has. */
static void append_fields(struct buffer *out, struct bytes body)
{
    static const char *const names[] = {"model",   "turn",   "tool",      "kind",      "attempt",
                                        "exit",    "signal", "timed_out", "cancelled", "refused",
                                        "wall_ms", "files",  "status"};
    const char *separator = "  ";
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct bytes text;
        int64_t number;
        if (dcbor_get_text(body, names[i], &text)) {
            buffer_printf(out, "%s%s ", separator, names[i]);
            row_append_text(out, text, WORD_MAX_BYTES);
        } else if (dcbor_get_int(body, names[i], &number)) {
            buffer_printf(out, "%s%s %" PRId64, separator, names[i], number);
        } else if (dcbor_is_true(body, names[i])) {
            buffer_printf(out, "%s%s", separator, names[i]);
        } else {
            continue;
        }
        separator = ", ";
    }
}

void row_of_timeline(struct buffer *out, bool json, const struct checked_commit *checked,
                     struct bytes excerpt)
{
    const struct commit *commit = &checked->commit;
    if (json) {
        append_json(out,
                    json_pack("{s:o, s:o, s:o, s:o, s:o, s:o}", "seq", json_of_count(commit->seq),
                              "time", json_of_count(commit->time_ms), "kind",
                              json_of_text(commit->kind), "commit", json_of_id(&commit->id), "body",
                              json_of_cbor(commit->body), "excerpt", json_of_text(excerpt)));
        return;
    }
    struct evidence evidence = evidence_read(commit, checked->run_is_reported);
    if (evidence.weight != EVIDENCE_NONE) {
        row_append(out, commit, &evidence, excerpt);
        return;
    }
    int64_t step;
    buffer_printf(out, "%s  ", clock_time_text(commit->time_ms).text);
    if (dcbor_get_int(commit->body, "step", &step))
        buffer_printf(out, "step %" PRId64 "  ", step);
    /* In brackets, so that no kind can pass for a class of evidence. */
    buffer_printf(out, "[%.*s]", BYTES_ARG(commit->kind));
    append_fields(out, commit->body);
    if (bytes_trim(excerpt).len > 0) {
        buffer_append_str(out, "  ");
        row_append_text(out, bytes_trim(excerpt), EXCERPT_MAX_BYTES);
    }
    buffer_printf(out, "  sha256:%.12s…", hash_hex(&commit->id).text);
}
