/* What every back end shows a step of the host, and what it must cover. */
#ifndef NIGHTLOG_SANDBOX_VIEW_H
#define NIGHTLOG_SANDBOX_VIEW_H

#include "core/hash.h"
#include "sandbox/settings.h"

#include <sys/types.h>

enum view_kind {
    VIEW_SHOW,      /* `source`, read-only. */
    VIEW_SHARE,     /* The folder `source`, writable. */
    VIEW_OVERLAY,   /* The folder `source`, with the writes going to `own_folder` (folders_cache()).
                     */
    VIEW_WATCHED,   /* As VIEW_SHARE, with the decoy under it. Only with settings->has_decoy. */
    VIEW_LINK,      /* To `source`. */
    VIEW_IN_MEMORY, /* A new, writable folder. */
    VIEW_COVER_FOLDER, /* With one that cannot be opened. There is no source. */
    VIEW_COVER_FILE,
    VIEW_NEW_FILE,     /* `content`, at a place of the sandbox's own. */
    VIEW_REPLACE_FILE, /* `content`, over whatever is there. */
};

struct view_item {
    enum view_kind kind;
    const char *path; /* As a step sees it. */
    const char *source;
    struct bytes content;
    mode_t mode; /* Of the content. */
    const char *own_folder;
};

struct view {
    const struct settings *settings;
    const struct strings *system; /* The host's paths that the back end shows by itself. */
    const char *nss_module;       /* The name under which the C library finds inside/nss.c. */
    void (*add)(void *context, const struct view_item *item);
    void *context;
};

/* Calls add() for everything but the system, outermost first: the files of /etc that are made up,
 * the writable folders, the mounts, the extras and what is secret in them or in the system. Call it
 * while nothing runs. */
MUST_CHECK enum status view_build(const struct view *view, const struct sandbox_step *step,
                                  struct error *err);

/* The same for the step's files, which nothing else may cover. */
MUST_CHECK enum status view_add_files(const struct view *view, const struct sandbox_step *step,
                                      struct error *err);

/* The real paths of what is hidden and exists now, of the invoking user's credentials, and of the
 * sockets and pipes in mounts. */
void view_list_secrets(const struct settings *settings, struct strings *out);

/* Changes when a file that must be covered appears in what steps see, or is replaced. A sandbox
 * that is running by then shows it. */
struct hash view_secrets_hash(const struct settings *settings);

bool view_in_system(const struct view *view, const char *path);
/* Shortens path to its first folder below `top` that steps cannot enter, if there is one:
 * bubblewrap could not mount anything beyond it. */
void view_stop_at_closed_folder(char *path, const char *top);

#endif
