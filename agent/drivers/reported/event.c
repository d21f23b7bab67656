#include "drivers/reported/event.h"

#include "base/json_text.h"
#include "core/dcbor.h"
#include "core/text.h"
#include "drivers/reported/line.h"

#define MATCH_MAX_BYTES 4096
#define NOTE_MAX_TEXT_BYTES 200
#define FACT_MAX_BYTES 128
#define ARGV_MAX_WORDS 256

enum status event_parse(struct bytes text, struct secrets *secrets, struct event *out,
                        struct error *err)
{
    *out = (struct event){0};
    struct buffer normal = {0};
    struct buffer valid = {0};
    enum status st = text_normalize(text, &normal, err);
    utf8_repair(&valid, bytes_trim(buffer_view(&normal)));
    if (st == ST_OK)
        st = buffer_check(&valid, err);
    if (st == ST_OK)
        st = masked_json_read(buffer_view(&valid), secrets, &out->json, err);
    buffer_free(&normal);
    buffer_free(&valid);
    if (st != ST_OK)
        return st;
    secrets_take_uses(secrets, &out->secrets);
    out->name = json_text_field(out->json.root, "hook_event_name");
    out->session = json_text_field(out->json.root, "session_id");
    if (!line_kind_valid(out->name))
        return error_set(err, ST_MALFORMED, "it has no \"hook_event_name\"");
    if (out->session.len == 0)
        return error_set(err, ST_MALFORMED, "it has no \"session_id\"");
    out->resumes = bytes_is(out->name, "SessionStart") &&
                   bytes_is(json_text_field(out->json.root, "source"), "resume");
    out->ends = bytes_is(out->name, "SessionEnd");
    return ST_OK;
}

/* Other tools have a `command` too: that of Codex's apply_patch is a patch. */
static const json_t *shell_command(const json_t *root)
{
    struct bytes tool = json_text_field(root, "tool_name");
    bool is_shell = bytes_is(tool, "Bash") || bytes_is(tool, "shell");
    return is_shell ? json_object_get(json_object_get(root, "tool_input"), "command") : NULL;
}

static enum status check_command(const json_t *command, const struct rules *rules,
                                 struct rule_matches *matches, struct error *err)
{
    const char *argv[ARGV_MAX_WORDS + 1] = {0};
    for (size_t i = 0; i < ARGV_MAX_WORDS; i++)
        argv[i] = json_string_value(json_array_get(command, i));
    return argv[0] != NULL ? rules_check_argv(rules, argv, matches, err)
                           : rules_check_shell(rules, json_text_view(command), matches, err);
}

/* A response may have any shape. Its depth is bounded by jansson's parser. */
static void append_strings(json_t *value, struct buffer *out)
{
    if (json_is_string(value)) {
        buffer_append(out, json_text_view(value));
        buffer_append_str(out, "\n");
    }
    for (size_t i = 0; i < json_array_size(value); i++)
        append_strings(json_array_get(value, i), out);
    for (void *at = json_object_iter(value); at != NULL; at = json_object_iter_next(value, at))
        append_strings(json_object_iter_value(at), out);
}

enum status event_check(struct event *event, struct rules *rules, struct error *err)
{
    const json_t *root = event->json.root;
    if (bytes_is(event->name, "PreToolUse")) {
        const char *folder = json_string_value(json_object_get(root, "cwd"));
        /* Without a usable folder, the rules go on with their default. */
        enum status st = folder != NULL ? rules_set_workspace(rules, folder, err) : ST_OK;
        if (st != ST_OK && st != ST_USAGE)
            return st;
        return check_command(shell_command(root), rules, &event->matches, err);
    }
    struct buffer output = {0};
    append_strings(json_object_get(root, "tool_response"), &output);
    if (bytes_is(event->name, "PostToolUseFailure"))
        append_strings(json_object_get(root, "error"), &output);
    enum status st = buffer_check(&output, err);
    if (st == ST_OK && output.len > 0)
        st = rules_check_output(rules, buffer_view(&output), &event->matches, err);
    buffer_free(&output);
    return st;
}

static void add_exit(const struct event *event, struct fields *facts)
{
    struct bytes text = json_text_field(event->json.root, "error");
    struct bytes digits;
    uint64_t status;
    if (bytes_is(event->name, "PostToolUseFailure") && bytes_skip_prefix(&text, "Exit code ") &&
        bytes_take_line(&text, &digits) && bytes_to_u64(digits, &status) && status <= UINT32_MAX)
        fields_int(facts, FIELD_EXIT, (int64_t)status);
}

/* Only what the other program chooses from a short list, or makes up as an ID. */
static void put_facts(const struct event *event, size_t dropped, struct buffer *out)
{
    static const char *const names[] = {"tool_name", "tool_use_id", "turn_id",        "agent_id",
                                        "model",     "source",      "permission_mode"};
    struct fields facts = {0};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct bytes text = json_text_field(event->json.root, names[i]);
        if (text.len > 0 && text.len <= FACT_MAX_BYTES)
            fields_text(&facts, names[i], text);
    }
    add_exit(event, &facts);
    if (dropped > 0)
        fields_int(&facts, FIELD_DROPPED, (int64_t)dropped);
    fields_finish(&facts, out);
}

static enum status record_itself(const struct event *event, struct recorder *recorder,
                                 struct error *err)
{
    static const char *const parts[] = {BLOB_NAME_EVENT, BLOB_NAME_EVENT ".01",
                                        BLOB_NAME_EVENT ".02"};
    struct record record = {.kind = KIND_REPORTED};
    struct bytes rest = buffer_view(&event->json.text);
    struct bytes part;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (bytes_take(&rest, utf8_cut(rest, BLOB_MAX_CONTENT_BYTES).len, &part))
            record_attach_verbatim(&record, parts[i], part);
    fields_text(&record.body, FIELD_KIND, event->name);
    put_facts(event, rest.len, fields_add(&record.body, bytes_str(FIELD_BODY)));
    return recorder_add(recorder, &record, NULL, err);
}

static struct record evidence(const char *class, const char *outcome, const char *target,
                              const char *note, uint64_t count)
{
    struct record record = {.kind = KIND_EVIDENCE};
    fields_str(&record.body, FIELD_CLASS, class);
    fields_str(&record.body, FIELD_SOURCE, "reported");
    fields_str(&record.body, FIELD_OUTCOME, outcome);
    fields_str(&record.body, FIELD_TARGET, target);
    fields_text(&record.body, FIELD_NOTE, utf8_cut(bytes_str(note), NOTE_MAX_TEXT_BYTES));
    fields_int(&record.body, FIELD_COUNT, count > 0 ? (int64_t)count : 1);
    return record;
}

enum status event_record(const struct event *event, bool enforced, struct recorder *recorder,
                         struct error *err)
{
    enum status st = record_itself(event, recorder, err);
    for (size_t i = 0; st == ST_OK && i < event->matches.count; i++) {
        const struct rule_match *match = &event->matches.items[i];
        const char *outcome = enforced && match->action == RULE_BLOCK ? "blocked" : "noted";
        struct record record =
            evidence(match->class, outcome, match->id, match->reason, match->count);
        record_attach(&record, BLOB_NAME_MATCH,
                      utf8_cut(buffer_view(&match->text), MATCH_MAX_BYTES));
        st = recorder_add(recorder, &record, NULL, err);
    }
    for (size_t i = 0; st == ST_OK && i < event->secrets.count; i++) {
        const struct secret_use *use = &event->secrets.items[i];
        struct record record = evidence("secret", "noted", use->name, use->placeholder, use->count);
        fields_str(&record.body, FIELD_ACTION, "mask");
        st = recorder_add(recorder, &record, NULL, err);
    }
    return st;
}

void event_free(struct event *event)
{
    masked_json_free(&event->json);
    rule_matches_free(&event->matches);
}
