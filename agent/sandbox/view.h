/* What every back end shows a step of the host, and what it must cover. */
#ifndef NIGHTLOG_SANDBOX_VIEW_H
#define NIGHTLOG_SANDBOX_VIEW_H

#include "sandbox/settings.h"

#include <sys/types.h>

#define VIEW_NSSWITCH(module)                                                                      \
    "passwd: " module "\ngroup: " module "\nshadow: " module "\nhosts: files dns\n"

struct view_file {
    const char *path;
    mode_t mode;
    const char *content;
};

/* The files of /etc that are made up, but for nsswitch.conf. The list ends with {0}. */
extern const struct view_file view_files[];

enum view_kind {
    VIEW_SHOW,         /* `source`, read-only. */
    VIEW_COVER_FOLDER, /* With one that cannot be opened. There is no source. */
    VIEW_COVER_FILE,
};

struct view {
    const struct settings *settings;
    const struct strings *system; /* The host's paths that the back end shows by itself. */
    void (*add)(void *context, enum view_kind kind, const char *source, const char *path);
    void *context;
};

/* Calls add() for the mounts, and for what is secret in them or in the system, outermost first.
 * False if memory ran out. */
MUST_CHECK bool view_add_mounts(const struct view *view);
bool view_in_system(const struct view *view, const char *path);

/* Shortens path to its first folder below `top` that steps cannot enter, if there is one:
 * bubblewrap could not mount anything beyond it. */
void view_stop_at_closed_folder(char *path, const char *top);

#endif
