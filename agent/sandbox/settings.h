/* A sandbox_config, checked and copied. */
#ifndef NIGHTLOG_SANDBOX_SETTINGS_H
#define NIGHTLOG_SANDBOX_SETTINGS_H

#include "base/strings.h"
#include "sandbox/sandbox.h"

#include <limits.h>

#define SANDBOX_HOSTNAME "nightlog"

/* The folders beside the workspace that a step can write to. */
enum scratch_folder {
    SCRATCH_TMP,
    SCRATCH_SHM,
    SCRATCH_HOME,
    SCRATCH_FOLDER_COUNT,
};
extern const char *const scratch_folders[SCRATCH_FOLDER_COUNT];

/* Every path is absolute. */
struct settings {
    enum sandbox_profile profile;
    struct sandbox_sink sink;
    char workspace[PATH_MAX]; /* On the host. These four are "" if there is none. */
    char workspace_source[PATH_MAX];
    char workspace_links[PATH_MAX];
    char folder[PATH_MAX]; /* Holds what lasts for the run beside the workspace. */
    struct host_list allowed;
    struct upstreams upstreams;
    struct sandbox_limits limits;
    struct strings mounts;        /* As the step sees them. */
    struct strings mount_sources; /* The same on the host, without links. */
    struct strings channels;      /* The sockets and pipes that were in them at the start. */
    bool mounts_hold_ssh;         /* Some folder in them is named .ssh. */
    struct extras extras; /* Those that can be shown, outermost first. Sources have no links. */
    enum {
        CACHES_OVERLAY, /* The step's writes are laid over the host's folder. */
        CACHES_PLAIN,   /* Each is a folder of the run's own: a copy, or empty. */
    } cache_method;
    bool has_decoy; /* Denied reads are seen by observe/decoy.h, and not by the filter. */
    struct strings hidden;
    struct strings variables; /* A step's whole environment. */
    char user_home[PATH_MAX]; /* The invoking user's, or "". */
    uint32_t step_uid;        /* As a step sees them. */
    uint32_t step_gid;
    char image[400]; /* The name and ID of the container's image, or "". */
};

/* Free *out in either case. */
MUST_CHECK enum status settings_load(const struct sandbox_config *config, struct settings *out,
                                     struct error *err);
void settings_free(struct settings *settings);

/* Adds a "NAME=value" of a container's image, unless NAME is set. Its PATH replaces the system's.
 */
void settings_adopt_variable(struct settings *settings, const char *assignment);

/* The size of each of the scratch folders that are in memory. */
uint64_t settings_scratch_bytes(const struct settings *settings);
/* Whether a step has put something of its own at this path, or in it, or may do so. */
bool settings_is_writable(const struct settings *settings, const char *path);
/* Whether a mount at this path would cover, or mix with, a part of the sandbox itself. */
bool settings_is_reserved(const char *path);

#endif
