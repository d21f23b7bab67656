#include "workspace/screen.h"

#include "workspace/diff.h"
#include "workspace/originals.h"
#include "workspace/withheld.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

/* A text file that holds a secret.
 *
 * A diff may show only part of a secret, which no search of the diff would recognise: the last
 * lines of a key as context, or a line that was cut for a hunk's header. */
struct suspect {
    size_t position; /* Among the files of the diff. */
    const char *name;
    /* Before and after, with a NUL for each byte of a secret. Line ends and the first byte of each
     * line stay, to find the hunks and their headers by. */
    struct buffer marked[2];
};

struct found {
    const char *name;
    struct hash hash;
};

struct search { /* Of one text. */
    struct screen *screen;
    struct bytes text;
    enum diff_side side;
    struct suspect *suspect; /* NULL if the diff shows all of the text. */
};

static void note_old_secret(void *context, const char *name, struct bytes secret)
{
    struct screen *screen = context;
    struct hash hash = hash_bytes(secret);
    (void)name;
    screen->old.value_size = sizeof(bool);
    screen->failed |= table_put(&screen->old, &hash) == NULL;
}

static void note_secret(void *context, const char *name, struct bytes secret)
{
    const struct search *search = context;
    struct screen *screen = search->screen;
    if (search->side == DIFF_BEFORE) {
        note_old_secret(screen, name, secret);
    } else {
        struct found found = {name, hash_bytes(secret)};
        buffer_append(&screen->found, bytes_of(&found, sizeof found));
    }
    if (search->suspect == NULL) {
        screen->shown = screen->shown != NULL ? screen->shown : name;
        return;
    }
    struct buffer *marked = &search->suspect->marked[search->side];
    if (marked->len == 0)
        buffer_append(marked, search->text);
    screen->failed |= marked->failed;
    search->suspect->name = search->suspect->name != NULL ? search->suspect->name : name;
    size_t start = (size_t)(secret.ptr - search->text.ptr);
    for (size_t i = start; !marked->failed && i < start + secret.len; i++)
        if (i > 0 && marked->ptr[i - 1] != '\n' && marked->ptr[i] != '\n')
            marked->ptr[i] = '\0';
}

static void note_if_own(void *context, const struct lookalike *found)
{
    struct screen *screen = context;
    const struct hash key = withheld_lookalike_key(found->id), hash = hash_bytes(found->text);
    screen->own.value_size = sizeof(bool);
    if (table_find(screen->lookalikes, &key) != NULL)
        screen->failed |= table_put(&screen->own, &hash) == NULL;
}

static void free_suspect(struct suspect *suspect)
{
    buffer_free(&suspect->marked[DIFF_BEFORE]);
    buffer_free(&suspect->marked[DIFF_AFTER]);
}

void screen_add(struct screen *screen, const struct change *change, struct bytes before,
                struct bytes after)
{
    struct suspect suspect = {.position = screen->file_count++};
    /* The diff holds all of a binary file, old and new. */
    struct suspect *in_part = diff_is_binary(before) || diff_is_binary(after) ? NULL : &suspect;
    struct search searches[] = {
        {screen, bytes_str(change->path), change->before != NULL ? DIFF_BEFORE : DIFF_AFTER, NULL},
        {screen, before, DIFF_BEFORE, in_part},
        {screen, after, DIFF_AFTER, in_part},
    };
    for (size_t i = 0; i < COUNT_OF(searches); i++) {
        struct bytes text = searches[i].text;
        size_t found_before = screen->found.len;
        if (!secrets_each(screen->secrets, text, note_secret, &searches[i]) ||
            (screen->found.len > found_before &&
             !secrets_each_lookalike(screen->secrets, text, note_if_own, screen)))
            screen->unsearchable = true;
    }
    screen->adds_placeholder |=
        secrets_count_placeholders(after) > secrets_count_placeholders(before);
    if (suspect.name != NULL)
        buffer_append(&screen->suspects, bytes_of(&suspect, sizeof suspect));
    if (screen->suspects.failed)
        free_suspect(&suspect);
}

/* Reads "FIRST,COUNT" or "FIRST" after the `sign` in a hunk's first line. */
static bool read_range(struct bytes line, char sign, uint64_t *first, uint64_t *count)
{
    struct bytes skipped;
    *count = 1;
    return bytes_take_until(&line, sign, &skipped) &&
           bytes_to_u64(bytes_take_before(&line, ", "), first) &&
           (!bytes_skip_prefix(&line, ",") || bytes_to_u64(bytes_take_before(&line, " "), count));
}

static bool has_mark(struct bytes marked)
{
    return marked.len > 0 && memchr(marked.ptr, 0, marked.len) != NULL;
}

/* Whether the hunks of one file's diff show a marked byte of that side, in a line or in a header.
 * Git ends a hunk's header with the start of the last earlier line that begins as a name does. */
static bool hunks_show_mark(struct bytes diff, struct bytes marked, enum diff_side side)
{
    struct bytes heading = {0}, hunk, line, skipped;
    uint64_t number = 1, first = 0, count = 0;
    while (marked.len > 0 && bytes_take_line(&diff, &hunk)) {
        if (!bytes_skip_prefix(&hunk, "@@ "))
            continue;
        if (!read_range(hunk, side == DIFF_BEFORE ? '-' : '+', &first, &count) ||
            !bytes_take_until(&hunk, '@', &skipped))
            return true;
        size_t heading_len = side == DIFF_BEFORE && bytes_skip_prefix(&hunk, "@ ") ? hunk.len : 0;
        for (; number < first + count && bytes_take_line(&marked, &line); number++) {
            if (number == first && bytes_take(&heading, heading_len, &skipped) && has_mark(skipped))
                return true;
            if (number >= first && has_mark(line))
                return true;
            if (line.len > 0 && (isalpha(line.ptr[0]) || line.ptr[0] == '_' || line.ptr[0] == '$'))
                heading = line;
        }
    }
    return false;
}

static const char *find_in_hunks(const struct screen *screen, struct bytes diff)
{
    const struct suspect *suspects = (const void *)screen->suspects.ptr;
    struct bytes file = {0};
    size_t taken = 0;
    for (size_t i = 0; i < screen->suspects.len / sizeof *suspects; i++) {
        for (; taken <= suspects[i].position; taken++)
            file = diff_take_file(&diff);
        if (hunks_show_mark(file, buffer_view(&suspects[i].marked[DIFF_BEFORE]), DIFF_BEFORE) ||
            hunks_show_mark(file, buffer_view(&suspects[i].marked[DIFF_AFTER]), DIFF_AFTER))
            return suspects[i].name;
    }
    return NULL;
}

/* Adds the secrets of one file of the starting state to the old ones. If it is ignored, left out or
 * cannot be searched, its secrets count as new. */
static void search_starting_file(struct screen *screen, const struct tree_entry *file)
{
    const struct changes *changes = screen->changes;
    struct buffer content = {0};
    struct error ignored;
    if (!file->ignored && file->size <= SNAPSHOT_MAX_PATCHED_BYTES &&
        originals_read(&changes->start, file, &content, &ignored) == ST_OK)
        (void)!secrets_each(screen->secrets, buffer_view(&content), note_old_secret, screen);
    buffer_free(&content);
}

/* The name of a secret that is neither the project's nor the run's own, or NULL. Most old secrets
 * are known from the changed files. For one that was copied, the other files are searched, each at
 * most once. */
static const char *find_new(struct screen *screen)
{
    const struct tree *start = &screen->changes->start.tree;
    const struct found *found = (const void *)screen->found.ptr;
    size_t searched = 0;
    for (size_t i = 0; i < screen->found.len / sizeof *found; i++) {
        if (table_find(&screen->own, &found[i].hash) != NULL)
            continue;
        while (table_find(&screen->old, &found[i].hash) == NULL) {
            if (searched == start->count)
                return found[i].name;
            search_starting_file(screen, &start->entries[searched++]);
        }
    }
    return NULL;
}

enum status screen_finish(struct screen *screen, struct patch *patch, struct error *err)
{
    if (screen->failed || screen->suspects.failed || screen->found.failed)
        return error_no_memory(err);
    struct bytes diff = buffer_view(&patch->diff);
    const char *added = screen->unsearchable ? "unsearchable" : find_new(screen);
    const char *shown = screen->shown != NULL ? screen->shown : find_in_hunks(screen, diff);
    if (shown == NULL && added == NULL)
        shown = secrets_find(screen->secrets, diff);
    patch->withheld = shown != NULL || added != NULL || screen->adds_placeholder;
    patch->no_new_secret = patch->withheld && added == NULL && !screen->adds_placeholder;
    char *reason = patch->withheld_reason;
    const size_t size = sizeof patch->withheld_reason;
    if (added != NULL)
        (void)snprintf(reason, size, "it holds a secret (%s)", added);
    else if (screen->adds_placeholder)
        (void)snprintf(reason, size, "it adds a secret's placeholder");
    else if (shown != NULL && screen->own.count > 0)
        (void)snprintf(reason, size, "the run wrote text that looks like a secret (%s)", shown);
    else if (shown != NULL)
        (void)snprintf(reason, size, "it shows a secret that the project already held (%s)", shown);
    return ST_OK;
}

void screen_clear(struct screen *screen)
{
    struct suspect *suspects = (void *)screen->suspects.ptr;
    for (size_t i = 0; i < screen->suspects.len / sizeof *suspects; i++)
        free_suspect(&suspects[i]);
    buffer_free(&screen->suspects);
    buffer_free(&screen->found);
    table_free(&screen->old);
    table_free(&screen->own);
    *screen = (struct screen){screen->changes, screen->secrets, .lookalikes = screen->lookalikes};
}
