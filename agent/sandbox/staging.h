/* Mounts that are made for bubblewrap, which cannot make them itself: paths that only root can
 * reach, overlays and the decoy. They exist only in a mount namespace of the process that is to
 * become bubblewrap. */
#ifndef NIGHTLOG_SANDBOX_STAGING_H
#define NIGHTLOG_SANDBOX_STAGING_H

#include "core/buffer.h"

#define STAGING_OVERLAY_FAILED "lay an overlay over a cache"
#define STAGING_FOLDER "/sys" /* Covered there. Every system has it, and no step is shown it. */
#define STAGING_DECOY STAGING_FOLDER "/decoy"

struct staging { /* Starts as {0}. Running out of memory shows in mounts.failed. */
    struct buffer mounts;
    char last_name[24];
    int decoy_socket; /* Or 0. */
    char decoy_options[64];
};

/* Each returns the name that the mount will have, valid until the next call. An overlay shows
 * `lower`, and keeps what is written in own_folder/files, with own_folder/work beside it. Under
 * root, the files of the owner of `lower` appear there as the steps' own. */
const char *staging_add_bind(struct staging *staging, const char *source);
const char *staging_add_overlay(struct staging *staging, const char *lower, const char *own_folder);
/* Has the decoy mounted at STAGING_DECOY, and its device sent to this descriptor of the child's. */
void staging_add_decoy(struct staging *staging, int socket);
/* An overlay of the folder `upper` on the decoy's part of the same name. It makes `upper`.work, and
 * syncs nothing. */
const char *staging_add_decoy_overlay(struct staging *staging, const char *upper);

/* In the child, after fork(). Returns what failed, with errno set, or NULL. */
const char *staging_mount(const struct staging *staging);
void staging_free(struct staging *staging);

#endif
