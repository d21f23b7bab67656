#include "sandbox/survey.h"

#include "base/files.h"
#include "base/walk.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define HOME_DEPTH 3

struct survey {
    const char *top;
    size_t depth;
    /* `info` has only the type and the inode's number, which cost no further call. */
    void (*note)(void *context, const char *path, const struct stat *info);
    void *context;
};

static int visit(void *context, const struct walk_entry *entry)
{
    const struct survey *survey = context;
    survey->note(survey->context, path_join(survey->top, entry->path).text, &entry->info);
    return entry->depth < survey->depth ? 0 : WALK_SKIP;
}

static int pass_over(void *context, const char *path, int code)
{
    (void)context;
    (void)path;
    return code == ENOMEM ? code : 0; /* What we cannot read, a step cannot either. */
}

/* False if memory ran out. */
static bool walk(struct survey survey)
{
    const struct walk_config config = {visit, .fail = pass_over, .context = &survey,
                                       .types_only = true};
    return walk_path(path_join(survey.top, ".").text, &config) != ENOMEM;
}

static void note_if_linked(void *out, const char *path, const struct stat *info)
{
    struct stat whole;
    if (S_ISREG(info->st_mode) && lstat(path, &whole) == 0 && whole.st_nlink > 1)
        strings_add(out, path);
}

void survey_linked_files(const char *folder, struct strings *out)
{
    if (!walk((struct survey){folder, HOME_DEPTH, note_if_linked, out}))
        out->failed = true;
}

struct search {
    struct strings *hidden;
    struct strings *channels;
    bool has_ssh;
    struct stat *known; /* What was hidden when the search began. */
    size_t known_count;
};

static void note_if_unsafe(void *context, const char *path, const struct stat *info)
{
    struct search *search = context;
    search->has_ssh |= strcmp(basename(path), ".ssh") == 0;
    if (S_ISSOCK(info->st_mode) || S_ISFIFO(info->st_mode))
        strings_add(search->channels, path);
    for (size_t i = 0; i < search->known_count; i++) {
        struct stat whole;
        if (info->st_ino == search->known[i].st_ino && lstat(path, &whole) == 0 &&
            whole.st_dev == search->known[i].st_dev) {
            strings_add(search->hidden, path);
            return;
        }
    }
}

bool survey_mount(const char *source, struct strings *hidden, struct strings *channels)
{
    struct search search = {hidden, channels,
                            .known = calloc(hidden->count + 1, sizeof(struct stat))};
    for (size_t i = 0; search.known && i < hidden->count; i++)
        search.known_count += stat(hidden->items[i], &search.known[search.known_count]) == 0;
    struct stat info;
    if (stat(source, &info) == 0)
        note_if_unsafe(&search, source, &info);
    if (!search.known || !walk((struct survey){source, SIZE_MAX, note_if_unsafe, &search}))
        hidden->failed = true;
    free(search.known);
    return search.has_ssh;
}
