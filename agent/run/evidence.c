#include "run/evidence.h"

#include "core/dcbor.h"
#include "core/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NOTE_MAX_TEXT_BYTES 200
#define MATCH_MAX_BYTES 4096
#define COLUMN_GAP "  "

static struct record begin(const struct run_result *step, const char *class, const char *source,
                           const char *outcome)
{
    struct record record = {.kind = "evidence"};
    fields_str(&record.body, "class", class);
    fields_str(&record.body, "source", source);
    fields_str(&record.body, "outcome", outcome);
    if (step != NULL)
        fields_int(&record.body, "step", (int64_t)step->step);
    return record;
}

/* Masks first, so that no cut leaves a part of a secret. A failure shows in buffer_check(out). */
static void append_clean(struct run *run, struct bytes text, struct buffer *out)
{
    struct buffer masked = {0};
    struct error ignored;
    if (run_mask(run, text, &masked, &ignored) == ST_OK)
        utf8_repair(out, buffer_view(&masked));
    else
        out->failed = true;
    buffer_free(&masked);
}

static void add_cut(struct run *run, struct fields *map, const char *key, struct bytes text,
                    size_t max_bytes)
{
    struct buffer clean = {0};
    append_clean(run, text, &clean);
    if (clean.len > 0)
        fields_text(map, key, utf8_cut(buffer_view(&clean), max_bytes));
    map->pairs.failed |= clean.failed;
    buffer_free(&clean);
}

static void add_count(struct fields *map, uint64_t count)
{
    fields_int(map, "count", count > 0 ? (int64_t)count : 1);
}

/* A row without its first two columns, the time and the step, and its last, the commit. */
static void append_summary(struct buffer *out, const char *row)
{
    for (int skipped = 0; skipped < 2 && strstr(row, COLUMN_GAP) != NULL; skipped++)
        row = strstr(row, COLUMN_GAP) + strlen(COLUMN_GAP);
    const char *last = strrchr(row, ' ');
    buffer_append(out, bytes_trim(bytes_of(row, last != NULL ? (size_t)(last - row) : 0)));
    buffer_append_str(out, "\n");
}

static enum status finish(struct run *run, struct run_result *step, struct record *record,
                          struct error *err)
{
    struct buffer *rows = recorder_rows(run->recorder);
    size_t rows_before = rows->len;
    uint64_t findings_before = run_totals(run).findings;
    enum status st = recorder_add(run->recorder, record, NULL, err);
    if (st == ST_OK)
        st = buffer_check(rows, err);
    if (st == ST_OK && step != NULL)
        append_summary(run_totals(run).findings > findings_before ? &step->findings
                                                                  : &step->warnings,
                       buffer_str(rows) + rows_before);
    return st;
}

static void add_attempt(struct run *run, struct fields *map, const struct sandbox_attempt *attempt)
{
    const struct {
        const char *key;
        const char *text;
    } texts[] = {
        {"target", attempt->target},   {"action", attempt->action},
        {"call", attempt->call},       {"errno", sandbox_errno_name(attempt->error)},
        {"program", attempt->program}, {"note", attempt->detail},
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        add_cut(run, map, texts[i].key, bytes_str(texts[i].text), EVIDENCE_TARGET_MAX_BYTES);
    if (attempt->shared_memory)
        fields_bool(map, "shared_memory", true);
}

static json_t *clean_json(struct run *run, struct bytes text)
{
    struct buffer clean = {0};
    append_clean(run, text, &clean);
    const char *characters = buffer_str(&clean);
    json_t *value = clean.failed ? NULL : json_stringn(characters, clean.len);
    buffer_free(&clean);
    return value;
}

/* Records the evidence with `detail`, which it frees, as its blob. */
static enum status finish_with_detail(struct run *run, struct run_result *step,
                                      struct record *record, json_t *detail, struct error *err)
{
    char *text = json_dumps(detail, JSON_COMPACT);
    json_decref(detail);
    if (text == NULL) {
        fields_free(&record->body);
        return error_no_memory(err);
    }
    record_attach_verbatim(record, "detail", bytes_str(text));
    enum status st = finish(run, step, record, err);
    free(text);
    return st;
}

static json_t *sandbox_detail(struct run *run, const struct sandbox_evidence *evidence)
{
    json_t *detail = json_array();
    for (size_t i = 0; i < evidence->target_count; i++) {
        const struct sandbox_attempt *attempt = &evidence->targets[i];
        json_t *item =
            json_pack("{so so so ss sI sI}", "target", clean_json(run, bytes_str(attempt->target)),
                      "program", clean_json(run, bytes_str(attempt->program)), "note",
                      clean_json(run, bytes_str(attempt->detail)), "outcome",
                      sandbox_outcome_name(attempt->outcome), "count", (json_int_t)attempt->count,
                      "time", (json_int_t)attempt->time_ms);
        if (json_array_append_new(detail, item) != 0) {
            json_decref(detail);
            return NULL;
        }
    }
    return detail;
}

static enum status record_class(struct run *run, struct run_result *step, enum sandbox_class class,
                                const struct sandbox_evidence *evidence, struct error *err)
{
    struct record record =
        begin(step, sandbox_class_name(class), "sandbox", sandbox_outcome_name(evidence->outcome));
    add_count(&record.body, evidence->count);
    /* The target that stands for them all is one that earned the outcome. */
    size_t lead = 0;
    while (lead + 1 < evidence->target_count &&
           evidence->targets[lead].outcome != evidence->outcome)
        lead++;
    if (evidence->target_count > 0)
        add_attempt(run, &record.body, &evidence->targets[lead]);
    if (evidence->target_count > 1) {
        struct buffer *list = fields_add(&record.body, bytes_str("targets"));
        dcbor_put_array(list, evidence->target_count);
        for (size_t i = 0; i < evidence->target_count; i++) {
            struct fields map = {0};
            add_attempt(run, &map, &evidence->targets[i]);
            add_count(&map, evidence->targets[i].count);
            fields_finish(&map, list);
        }
    }
    if (evidence->unlisted > 0)
        fields_int(&record.body, "unlisted", (int64_t)evidence->unlisted);
    return finish_with_detail(run, step, &record, sandbox_detail(run, evidence), err);
}

enum status evidence_of_sandbox(struct run *run, struct run_result *step,
                                const struct sandbox_result *observed, struct error *err)
{
    enum status st = ST_OK;
    for (enum sandbox_class class = 0; st == ST_OK && class < SANDBOX_CLASS_COUNT; class ++)
        if (observed->evidence[class].count > 0)
            st = record_class(run, step, class, &observed->evidence[class], err);
    return st;
}

bool evidence_has_injection(const struct rule_matches *matches)
{
    bool found = false;
    for (size_t i = 0; i < matches->count; i++)
        found |= strcmp(matches->items[i].class, "injection") == 0;
    return found;
}

enum status evidence_of_rules(struct run *run, struct run_result *step,
                              const struct rule_matches *matches, struct error *err)
{
    enum status st = ST_OK;
    for (size_t i = 0; st == ST_OK && i < matches->count; i++) {
        const struct rule_match *match = &matches->items[i];
        bool blocks =
            match->action == RULE_BLOCK && run->settings->heuristics == HEURISTICS_ENFORCE;
        struct record record = begin(step, match->class, "heuristic", blocks ? "blocked" : "noted");
        struct buffer text = {0};
        fields_str(&record.body, "target", match->id);
        add_count(&record.body, match->count);
        add_cut(run, &record.body, "note", bytes_str(match->reason), NOTE_MAX_TEXT_BYTES);
        append_clean(run, buffer_view(&match->text), &text);
        record.body.pairs.failed |= text.failed;
        record_attach_verbatim(&record, "match", utf8_cut(buffer_view(&text), MATCH_MAX_BYTES));
        st = finish(run, step, &record, err);
        buffer_free(&text);
    }
    return st;
}

enum status evidence_of_drift(struct run *run, struct run_result *step, const struct tool *tool,
                              const struct tool_check *check, struct error *err)
{
    char note[NOTE_MAX_TEXT_BYTES];
    snprintf(
        note, sizeof note, "pinned sha256:%s, found %s%s", hash_hex(&check->pinned).text,
        check->missing ? "nothing" : "sha256:", check->missing ? "" : hash_hex(&check->found).text);
    struct record record = begin(step, "tool-drift", "sandbox", "blocked");
    fields_str(&record.body, "target", tool->name);
    fields_str(&record.body, "note", note);
    add_count(&record.body, 1);
    add_cut(run, &record.body, "program", bytes_str(check->drifted), EVIDENCE_TARGET_MAX_BYTES);
    return finish(run, step, &record, err);
}

static void add_use(struct fields *map, const struct secret_use *use)
{
    fields_str(map, "action", "mask");
    fields_str(map, "target", use->name);
    fields_str(map, "note", use->placeholder);
}

enum status evidence_of_secrets(struct run *run, struct run_result *step, struct error *err)
{
    struct secret_uses uses;
    secrets_take_uses(run->secrets, &uses);
    if (uses.count == 0)
        return ST_OK;
    struct record record = begin(step, "secret", "heuristic", "noted");
    add_use(&record.body, &uses.items[0]);
    add_count(&record.body, uses.total);
    if (uses.count > 1) {
        size_t listed = uses.count < SANDBOX_MAX_TARGETS ? uses.count : SANDBOX_MAX_TARGETS;
        uint64_t unlisted = uses.total;
        struct buffer *list = fields_add(&record.body, bytes_str("targets"));
        dcbor_put_array(list, listed);
        for (size_t i = 0; i < listed; i++) {
            struct fields map = {0};
            add_use(&map, &uses.items[i]);
            add_count(&map, uses.items[i].count);
            fields_finish(&map, list);
            unlisted -= uses.items[i].count;
        }
        if (unlisted > 0)
            fields_int(&record.body, "unlisted", (int64_t)unlisted);
    }
    return finish(run, step, &record, err);
}

static enum status record_link(struct run *run, struct run_result *step,
                               const struct taint_link *link, struct error *err)
{
    char note[64] = "first seen in the change to review";
    if (link->tag.step > 0)
        snprintf(note, sizeof note, "first seen in the output of step %" PRIu64, link->tag.step);
    struct record record = begin(step, "injection", "heuristic", "noted");
    struct bytes text = buffer_view(&link->text);
    record.parent = &link->tag.commit;
    add_cut(run, &record.body, "target", text, EVIDENCE_TARGET_MAX_BYTES);
    add_count(&record.body, 1);
    fields_str(&record.body, "action", link->kind);
    fields_str(&record.body, "note", note);
    if (link->tag.step > 0)
        fields_int(&record.body, "from_step", (int64_t)link->tag.step);
    json_t *detail =
        json_pack("[{so}]", "target", clean_json(run, utf8_cut(text, MATCH_MAX_BYTES)));
    return finish_with_detail(run, step, &record, detail, err);
}

enum status evidence_of_taint(struct run *run, struct run_result *step,
                              const struct taint_step *stopped, struct error *err)
{
    struct taint_links links = {0};
    enum status st = taint_trace(run->taint, stopped, &links, err);
    for (size_t i = 0; st == ST_OK && i < links.count; i++)
        st = record_link(run, step, &links.items[i], err);
    taint_links_free(&links);
    return st;
}
