#include "sandbox/caches.h"

#include "base/disk.h"
#include "base/path.h"
#include "base/walk.h"
#include "sandbox/folders.h"
#include "sandbox/view.h"

#include <stdio.h>
#include <sys/param.h>

#define MAX_COPIED_BYTES (UINT64_C(2) << 30)

bool caches_exist(const struct settings *settings)
{
    for (size_t i = 0; i < settings->extras.count; i++)
        if (settings->extras.items[i].kind == EXTRA_CACHE)
            return true;
    return false;
}

static int take_room(void *context, const struct walk_entry *entry)
{
    int64_t *room = context;
    *room -= entry->info.st_blocks * 512;
    return *room < 0 ? WALK_STOP : 0;
}

/* A cover would not do: a step can rename the folder above it, and a restart then misses it. */
static bool remove_secrets(const struct settings *settings, const char *source, const char *copy)
{
    struct strings secrets = {0};
    view_list_secrets(settings, &secrets);
    bool removed = !secrets.failed;
    for (size_t i = 0; removed && i < secrets.count; i++) {
        const char *rest = path_below(secrets.items[i], source);
        removed = !rest || folder_remove(path_format("%s%s", copy, rest).text);
    }
    strings_free(&secrets);
    return removed;
}

bool caches_copy(struct settings *settings,
                 enum status (*copy)(const char *from, const char *to, struct error *err))
{
    int64_t room = (int64_t)MIN(MAX_COPIED_BYTES, disk_measure(settings->folder).free_bytes / 4);
    bool all = true;
    settings->cache_method = CACHES_PLAIN;
    for (size_t i = 0; i < settings->extras.count; i++) {
        const struct extra *cache = &settings->extras.items[i];
        if (cache->kind != EXTRA_CACHE)
            continue;
        struct path folder = folders_cache(settings, i);
        struct path files = path_join(folder.text, "files");
        struct path draft = path_join(folder.text, "copy");
        struct error ignored;
        int64_t left = room;
        walk_path(cache->source, &(struct walk_config){take_room, .context = &left});
        /* The copy takes the place of the empty folder only if it is whole. */
        bool copied = left >= 0 && copy && copy(cache->source, draft.text, &ignored) == ST_OK &&
                      remove_secrets(settings, cache->source, draft.text) &&
                      rename(draft.text, files.text) == 0;
        folder_remove(draft.text);
        room = copied ? left : room;
        all &= copied;
    }
    return all;
}
