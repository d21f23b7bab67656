#include "base/clock.h"
#include "base/log_client.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/quote.h"
#include "core/dcbor.h"
#include "core/text.h"
#include "source/verification.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MIN_DIGITS 4

static const struct option_spec show_options[] = {
    {"blob", "NAME", "print that blob's content instead", 0},
    {0},
};

struct selection {
    struct id_prefix prefix;
    const char *blob_name; /* NULL for the commit itself. */
    struct buffer entry;
    bool blob_named;
    enum blob_state state;
    struct buffer content; /* Or the reason, if the blob is erased. */
};

/* Takes an ID as a report prints it, with the ellipsis. */
static enum status read_prefix(const char *text, struct id_prefix *out, struct error *err)
{
    struct bytes rest = bytes_trim(bytes_str(text));
    size_t count = 0;
    if (!bytes_skip_prefix(&rest, "sha256:"))
        bytes_skip_prefix(&rest, "SHA256:");
    for (char digit; rest.len > 0 && isxdigit(rest.ptr[0]) && count + 1 < sizeof out->hex &&
                     bytes_take_copy(&rest, 1, &digit);)
        out->hex[count++] = (char)tolower(digit);
    out->hex[count] = '\0';
    if (count < MIN_DIGITS || (rest.len > 0 && !bytes_is(rest, "…") && !bytes_is(rest, "...")))
        return error_set(err, ST_USAGE, "\"%s\" is not an ID: give %d to 64 hex digits", text,
                         MIN_DIGITS);
    return ST_OK;
}

static enum status see_commit(void *context, const struct checked_commit *checked,
                              struct error *err)
{
    struct selection *selection = context;
    if (!id_prefix_matches(&selection->prefix, &checked->commit.id))
        return ST_OK;
    if (selection->entry.len > 0)
        return id_prefix_ambiguous(&selection->prefix, err);
    buffer_append(&selection->entry, checked->commit.entry);
    return buffer_check(&selection->entry, err);
}

static bool skips(void *context, const struct checked_commit *checked, const struct blob_ref *ref)
{
    const struct selection *selection = context;
    return selection->blob_name == NULL || !bytes_is(ref->name, selection->blob_name) ||
           !id_prefix_matches(&selection->prefix, &checked->commit.id);
}

static enum status see_blob(void *context, const struct checked_commit *checked,
                            const struct checked_blob *blob, struct error *err)
{
    struct selection *selection = context;
    if (skips(context, checked, &blob->ref))
        return ST_OK;
    selection->blob_named = true;
    selection->state = blob->state;
    buffer_append(&selection->content,
                  blob->erasure != NULL ? blob->erasure->reason : blob->content);
    return buffer_check(&selection->content, err);
}

static json_t *json_of_commit(const struct commit *commit)
{
    json_t *parents = json_array(), *blobs = json_object();
    for (size_t i = 0; i < commit->parent_count; i++) {
        struct hash parent = commit_parent(commit, i);
        json_array_append_new(parents, json_of_id(&parent));
    }
    struct blob_ref refs[COMMIT_MAX_BLOBS];
    for (size_t i = 0, count = commit_blobs(commit, refs); i < count; i++)
        json_object_setn_new(blobs, (const char *)refs[i].name.ptr, refs[i].name.len,
                             json_pack("{s:o, s:o}", "hash", json_of_id(&refs[i].hash), "length",
                                       json_of_count(refs[i].length)));
    struct public_key signer = commit_signer(commit);
    return json_pack("{s:o, s:o, s:o, s:o, s:o, s:s, s:o, s:o, s:o}", "commit",
                     json_of_id(&commit->id), "run", json_text_of(commit->run), "seq",
                     json_of_count(commit->seq), "kind", json_text_of(commit->kind), "time",
                     json_of_count(commit->time_ms), "signer", vkey_text(&signer).text, "parents",
                     parents, "body", json_of_cbor(commit->body), "blobs", blobs);
}

static void print_body(struct bytes body)
{
    struct dcbor_cursor cursor;
    struct bytes key, value;
    struct buffer lines = {0};
    for (bool open = dcbor_open(body, DCBOR_MAP, &cursor);
         open && dcbor_next(&cursor, &key, &value);) {
        append_json(&lines, json_text_of(key));
        buffer_append_str(&lines, ": ");
        append_json(&lines, json_of_cbor(value));
        buffer_append_str(&lines, "\n");
    }
    if (lines.len > 0)
        puts("Body");
    print_quoted(buffer_view(&lines), SIZE_MAX);
    buffer_free(&lines);
}

static void print_commit(const struct commit *commit, enum verdict verdict)
{
    struct public_key signer = commit_signer(commit);
    print_verdict(verdict);
    printf("commit sha256:%s\n", hash_hex(&commit->id).text);
    print_label("Run");
    printf("%.*s, seq %" PRIu64 "\n", BYTES_ARG(commit->run), commit->seq);
    print_label("Kind");
    printf("%.*s\n", BYTES_ARG(commit->kind));
    print_label("Time");
    puts(clock_date_text(commit->time_ms).text);
    print_label("Signer");
    print_escaped(bytes_str(vkey_text(&signer).text));
    putchar('\n');
    for (size_t i = 0; i < commit->parent_count; i++) {
        struct hash parent = commit_parent(commit, i);
        print_label("Parent");
        printf("sha256:%s\n", hash_hex(&parent).text);
    }
    struct blob_ref refs[COMMIT_MAX_BLOBS];
    for (size_t i = 0, count = commit_blobs(commit, refs); i < count; i++) {
        print_label("Blob");
        print_escaped(utf8_cut(refs[i].name, RUN_NAME_MAX_BYTES));
        printf(", %" PRIu64 " bytes, sha256:%s\n", refs[i].length, hash_hex(&refs[i].hash).text);
    }
    print_body(commit->body);
}

static int print_blob(const struct options *options, const struct selection *selection,
                      const struct commit *commit, enum verdict verdict)
{
    struct bytes content = buffer_view(&selection->content);
    if (options_switch(options, "json")) {
        struct buffer base64 = {0};
        base64_append(&base64, content);
        json_t *out = json_pack("{s:o, s:o, s:o, s:s}", "commit", json_of_id(&commit->id), "blob",
                                json_text_of(bytes_str(selection->blob_name)), "text",
                                utf8_valid(content) ? json_text_of(content) : json_null(), "base64",
                                base64.failed ? NULL : buffer_str(&base64));
        buffer_free(&base64);
        return print_json(verdict, out);
    }
    if (isatty(STDOUT_FILENO))
        print_quoted(content, SIZE_MAX);
    else if (content.len > 0)
        fwrite(content.ptr, 1, content.len, stdout);
    return (int)verdict;
}

/* Standard output may be on its way into a file, so only JSON goes there. */
static int refuse(const struct options *options, const struct error *err, enum verdict verdict)
{
    program_say("%s%s", verdict == VERDICT_FAILED ? "failed: " : "", err->message);
    if (!options_switch(options, "json"))
        return (int)verdict;
    return print_json(verdict, json_pack("{s:o}", "error", json_text_of(bytes_str(err->message))));
}

static enum status find(const struct options *options, struct verification *verification,
                        struct selection *selection, struct commit *out, struct error *err)
{
    struct observer observer = {
        .begin = see_commit, .skips = skips, .blob = see_blob, .context = selection};
    verification->query.commit = &selection->prefix;
    if (read_prefix(options_arguments(options, NULL)[0], &selection->prefix, err) != ST_OK ||
        verification_perform(verification, options, &observer, err) != ST_OK)
        return error_status(err);
    if (selection->entry.len == 0)
        return id_prefix_unknown(&selection->prefix, err);
    if (selection->blob_name != NULL && !selection->blob_named)
        return error_set(err, ST_NOT_FOUND, "the commit has no blob \"%s\"", selection->blob_name);
    if (selection->blob_named && selection->state == BLOB_ERASED)
        return error_set(err, ST_GONE, "the blob \"%s\" was erased: %.*s", selection->blob_name,
                         BYTES_ARG(selection->content));
    return commit_parse(buffer_view(&selection->entry), out, err);
}

static int run(const struct options *options)
{
    struct verification verification = {0};
    struct selection selection = {.blob_name = options_get(options, "blob")};
    struct commit commit;
    struct error err;
    enum status st = find(options, &verification, &selection, &commit, &err);
    enum verdict verdict =
        verification.facts.under.witnessed ? VERDICT_VERIFIED : VERDICT_INCOMPLETE;
    int status = (int)verdict;
    if (st == ST_OK && verdict == VERDICT_INCOMPLETE)
        program_say("the commit's run is not yet witnessed");
    if (st != ST_OK)
        status = refuse(options, &err, verdict_of_error(&err));
    else if (verification.facts.missing_blobs > 0)
        status = refuse(options, &verification.facts.first_gap, VERDICT_INCOMPLETE);
    else if (selection.blob_named)
        status = print_blob(options, &selection, &commit, verdict);
    else if (options_switch(options, "json"))
        status = print_json(verdict, json_of_commit(&commit));
    else
        print_commit(&commit, verdict);
    buffer_free(&selection.entry);
    buffer_free(&selection.content);
    verification_free(&verification);
    return status;
}

const struct command command_show = {
    .name = "show",
    .usage = "ID [--blob NAME] [--log URL | --dir DIR | --bundle FILE] [options]",
    .summary = "Print one commit, or one of its blobs, once it is verified.",
    .details = "The first digits of the ID are enough. A blob is escaped on a terminal, and\n"
               "written as it is to a file or a pipe.",
    .example = "nightlog-verify show b7e3a1c09d44 --blob stdout",
    .syntax = {.lists = {show_options, pin_options, trust_options, source_options,
                         log_client_options, common_options}},
    .min_arguments = 1,
    .max_arguments = 1,
    .run = run,
    .refuse = report_refusal,
};
