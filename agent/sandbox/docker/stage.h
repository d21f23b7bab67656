/* The folder on the host from which an engine mounts the files that are made for one container. */
#ifndef NIGHTLOG_SANDBOX_DOCKER_STAGE_H
#define NIGHTLOG_SANDBOX_DOCKER_STAGE_H

#include "core/bytes.h"

#include <sys/types.h>

/* Starts as {0}. The first failure is sticky. */
struct stage {
    char folder[64]; /* "" if there is none. */
    char last[96];
    unsigned count;
    int failure; /* An errno. */
};

void stage_open(struct stage *stage);
/* Each returns the path of a new entry, valid until the next call. */
const char *stage_file(struct stage *stage, mode_t mode, struct bytes content);
const char *stage_folder(struct stage *stage, mode_t mode);
void stage_close(struct stage *stage);

/* Removes the folders of this user's agents that died in a step. */
void stage_clear_stale(void);

#endif
