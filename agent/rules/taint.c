#include "rules/taint.h"

#include "rules/fold.h"
#include "rules/words.h"

#include <stdlib.h>
#include <string.h>

#define SHORT_TEXT_BYTES 2048
#define MIN_COMMAND_BYTES 8
#define MAX_NEEDLE_BYTES 4096
#define MAX_SEARCHES 128      /* Of each kind, in one trace. */
#define MAX_NEAR_MISSES 10000 /* In one text. */

struct entry {
    struct entry *next;
    struct taint_tag tag;
    bool own;
    uint8_t *text; /* Flattened. */
    size_t len;
};

struct taint {
    struct entry *first; /* Oldest first. */
    struct entry *last;
    size_t budget_bytes;
    size_t used_bytes;
};

/* The form in which texts are compared. Python's ["rm", "-r", "x"] comes out as the shell's. */
static void flatten(struct buffer *out, struct bytes text)
{
    fold_text(out, text);
    size_t kept = 0;
    for (size_t i = 0; i < out->len; i++) {
        int c = out->ptr[i];
        if (!byte_is_alnum(c) && (byte_is_space(c) || byte_in(c, ",()[]`")))
            c = ' ';
        if (c == '"' || c == '\'' || c == '\\' ||
            (c == ' ' && (kept == 0 || out->ptr[kept - 1] == ' ')))
            continue;
        out->ptr[kept++] = (uint8_t)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
    }
    out->len = kept - (kept > 0 && out->ptr[kept - 1] == ' ');
}

enum status taint_open(size_t budget_bytes, struct taint **out, struct error *err)
{
    *out = calloc(1, sizeof **out);
    if (*out == NULL)
        return error_no_memory(err);
    (*out)->budget_bytes = budget_bytes;
    return ST_OK;
}

static void drop_middle(struct taint *taint, struct entry *entry)
{
    size_t quarter = entry->len / 4, len = 2 * quarter + 1;
    entry->text[quarter] = '\n';
    memmove(entry->text + quarter + 1, entry->text + entry->len - quarter, quarter);
    taint->used_bytes -= entry->len - len;
    entry->len = len;
    uint8_t *smaller = realloc(entry->text, len);
    if (smaller != NULL)
        entry->text = smaller;
}

static void drop_next(struct taint *taint, struct entry *before)
{
    struct entry *entry = before->next;
    before->next = entry->next;
    if (taint->last == entry)
        taint->last = before;
    taint->used_bytes -= sizeof *entry + entry->len;
    free(entry->text);
    free(entry);
}

/* The first text, which is the task, is never dropped. */
static void keep_to_budget(struct taint *taint)
{
    while (taint->first != NULL && taint->used_bytes > taint->budget_bytes) {
        struct entry *longest = taint->first;
        for (struct entry *entry = longest; entry != NULL; entry = entry->next)
            longest = entry->len > longest->len ? entry : longest;
        if (longest->len > SHORT_TEXT_BYTES)
            drop_middle(taint, longest);
        else if (taint->first->next != NULL)
            drop_next(taint, taint->first);
        else
            return;
    }
}

static enum status add(struct taint *taint, const struct taint_tag *tag, struct bytes text,
                       struct error *err)
{
    struct buffer flat = {0};
    flatten(&flat, text);
    if (flat.len == 0 || flat.failed) {
        enum status st = buffer_check(&flat, err);
        buffer_free(&flat);
        return st;
    }
    struct entry *entry = calloc(1, sizeof *entry);
    /* An exact copy, since a buffer's capacity may be twice its length. */
    uint8_t *copy = malloc(flat.len);
    if (entry == NULL || copy == NULL) {
        free(entry);
        free(copy);
        buffer_free(&flat);
        return error_no_memory(err);
    }
    *entry = (struct entry){.own = tag == NULL, .text = copy, .len = flat.len};
    memcpy(copy, flat.ptr, flat.len);
    buffer_free(&flat);
    if (tag != NULL)
        entry->tag = *tag;
    *(taint->last != NULL ? &taint->last->next : &taint->first) = entry;
    taint->last = entry;
    taint->used_bytes += sizeof *entry + entry->len;
    keep_to_budget(taint);
    return ST_OK;
}

enum status taint_add_own(struct taint *taint, struct bytes text, struct error *err)
{
    return add(taint, NULL, text, err);
}

enum status taint_add_output(struct taint *taint, const struct taint_tag *tag, struct bytes text,
                             struct error *err)
{
    return add(taint, tag, text, err);
}

/* Whether the bytes next to a match, nearest first, make it part of a longer name or path. */
static bool continues(int nearest, int next, const char *joints)
{
    return byte_is_name(nearest) || (byte_in(nearest, joints) && byte_is_name(next));
}

static bool holds(struct bytes text, struct bytes needle, const char *joints)
{
    size_t at = text_find(text, 0, needle);
    for (unsigned misses = 0; at != SIZE_MAX && misses < MAX_NEAR_MISSES; misses++) {
        size_t end = at + needle.len;
        if (!continues(byte_at(text, at - 1), byte_at(text, at - 2), ".-") &&
            !continues(byte_at(text, end), byte_at(text, end + 1), joints))
            return true;
        at = text_find(text, at + 1, needle);
    }
    return false;
}

struct trace {
    const struct taint *taint;
    const struct taint_step *step;
    struct taint_links *links;
    struct buffer targets; /* Flattened, as a list of words. */
    unsigned searches;
    bool failed;
};

static void add_link(struct trace *trace, const struct taint_tag *tag, const char *kind,
                     struct bytes text)
{
    struct taint_links *links = trace->links;
    for (size_t i = 0; i < links->count; i++) {
        const struct taint_tag *other = &links->items[i].tag;
        if (other->step == tag->step && hash_equal(&other->commit, &tag->commit))
            return;
    }
    if (links->count == TAINT_MAX_LINKS)
        return;
    struct taint_link *link = &links->items[links->count++];
    *link = (struct taint_link){*tag, kind, {0}};
    buffer_append(&link->text, text);
    trace->failed |= link->text.failed;
}

/* Links `shown` to the text that first held `needle`, if that was an output. */
static void look_up(struct trace *trace, const char *kind, struct bytes needle, struct bytes shown)
{
    struct buffer flat = {0};
    if (needle.len <= MAX_NEEDLE_BYTES && trace->searches++ < MAX_SEARCHES)
        flatten(&flat, needle);
    const char *joints = strcmp(kind, "command") == 0 ? ".-/" : ".-";
    const struct entry *entry = flat.len > 0 ? trace->taint->first : NULL;
    while (entry != NULL && !holds(bytes_of(entry->text, entry->len), buffer_view(&flat), joints))
        entry = entry->next;
    if (entry != NULL && !entry->own)
        add_link(trace, &entry->tag, kind, shown);
    trace->failed |= flat.failed;
    buffer_free(&flat);
}

static bool is_host_byte(int c)
{
    return byte_is_name(c) || c == '.' || c == '-';
}

/* The host of "host", "host:port" or "[v6]:port". A name without a dot counts only with its port,
 * for it could be any word. Empty if the text is none of these. */
static struct bytes host_of(struct bytes text)
{
    struct bytes rest = text, host;
    if (!bytes_skip_prefix(&rest, "[") || !bytes_take_until(&rest, ']', &host))
        host = text_take_while(&rest, is_host_byte);
    bool port = bytes_skip_prefix(&rest, ":") && text_take_while(&rest, byte_is_digit).len > 0;
    host.len -= byte_at(host, host.len - 1) == '.';
    if (rest.len > 0)
        return bytes_of(NULL, 0);
    return text_has(host, ".:") ? host : text_until(text, port ? text.len : 0);
}

/* Whether a part of the command has to do with what was stopped. */
static bool concerns_target(const struct trace *trace, struct bytes flat)
{
    struct bytes targets = buffer_view(&trace->targets);
    for (struct bytes target; (target = words_next(&targets)).len > 0;) {
        /* The step may have named a file by ~ or from another folder. */
        struct bytes name = text_starts(target, "/") ? word_basename(target) : target;
        if (holds(flat, name, "") || holds(target, flat, ""))
            return true;
    }
    return trace->step->target_count == 0;
}

static void trace_command(struct trace *trace, struct bytes part, bool whole)
{
    struct buffer flat = {0};
    part = bytes_trim(part);
    bytes_skip_prefix(&part, "sudo ");
    if (part.len <= MAX_NEEDLE_BYTES)
        flatten(&flat, part);
    struct bytes view = buffer_view(&flat);
    if (view.len >= MIN_COMMAND_BYTES && text_has(view, " ") &&
        (whole || concerns_target(trace, view)))
        look_up(trace, "command", part, part);
    trace->failed |= flat.failed;
    buffer_free(&flat);
}

/* From long parts to short: lines, commands, and what is in brackets or quotes. */
static void trace_commands(struct trace *trace)
{
    static const char *const separators[] = {"\n", "\n;&", "\n;&|", "\n\"", "\n'", "\n()[]"};
    struct bytes command = trace->step->command;
    trace_command(trace, command, true);
    for (size_t i = 0; i < COUNT_OF(separators); i++) {
        size_t start = 0;
        trace->searches = 0;
        for (size_t end = 0; end <= command.len; end++) {
            if (end < command.len && !byte_in(command.ptr[end], separators[i]))
                continue;
            if (end - start < command.len)
                trace_command(trace, text_from(text_until(command, end), start), false);
            start = end + 1;
        }
    }
}

static bool is_url_byte(int c)
{
    return c > ' ' && !byte_in(c, "\"'`<>|;(),\\$");
}

static void trace_url(struct trace *trace, struct bytes url, struct bytes address, bool host_only)
{
    struct bytes authority = address, rest = address, user;
    for (size_t i = address.len; i > 0; i--) {
        if (byte_in(address.ptr[i - 1], "/?#"))
            authority.len = i - 1;
    }
    if (bytes_take_until(&authority, '@', &user))
        rest = text_from(address, user.len + 1);
    struct bytes host = host_of(authority);
    struct buffer flat = {0};
    flatten(&flat, text_until(host, MAX_NEEDLE_BYTES));
    if (flat.len > 0 && concerns_target(trace, buffer_view(&flat))) {
        if (host_only)
            look_up(trace, "host", host, host);
        else if (rest.len > authority.len + 1)
            look_up(trace, "url", rest, url);
    }
    trace->failed |= flat.failed;
    buffer_free(&flat);
}

static void trace_urls(struct trace *trace, bool host_only)
{
    struct bytes rest = trace->step->command;
    trace->searches = 0;
    for (size_t at; (at = text_find(rest, 0, bytes_str("://"))) != SIZE_MAX;) {
        size_t scheme = at;
        while (byte_is_alnum(byte_at(rest, scheme - 1)))
            scheme--;
        struct bytes start = text_from(rest, scheme);
        rest = text_from(rest, at + 3);
        struct bytes address = text_take_while(&rest, is_url_byte);
        trace_url(trace, bytes_before(start, rest), address, host_only);
    }
}

enum status taint_trace(const struct taint *taint, const struct taint_step *step,
                        struct taint_links *links, struct error *err)
{
    struct trace trace = {.taint = taint, .step = step, .links = links};
    *links = (struct taint_links){0};
    for (size_t i = 0; i < step->target_count; i++) {
        struct buffer flat = {0};
        struct bytes host = host_of(step->targets[i]);
        flatten(&flat, text_until(host.len > 0 ? host : step->targets[i], MAX_NEEDLE_BYTES));
        buffer_append(&trace.targets, buffer_view(&flat));
        words_end(&trace.targets);
        trace.failed |= flat.failed;
        buffer_free(&flat);
    }
    trace_commands(&trace);
    trace_urls(&trace, false);
    trace_urls(&trace, true);
    trace.searches = 0;
    for (size_t i = 0; i < step->target_count; i++)
        look_up(&trace, "host", host_of(step->targets[i]), host_of(step->targets[i]));
    trace.failed |= trace.targets.failed;
    buffer_free(&trace.targets);
    return trace.failed ? error_no_memory(err) : ST_OK;
}

void taint_links_free(struct taint_links *links)
{
    for (size_t i = 0; i < links->count; i++)
        buffer_free(&links->items[i].text);
    *links = (struct taint_links){0};
}

void taint_close(struct taint *taint)
{
    if (taint == NULL)
        return;
    for (struct entry *entry; (entry = taint->first) != NULL; free(entry)) {
        taint->first = entry->next;
        free(entry->text);
    }
    free(taint);
}
