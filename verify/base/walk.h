/* The one tree walker. It takes any depth with five descriptors a thread, and follows no link, even
 * while an untrusted program changes the tree. What vanishes or moves meanwhile may be missed, or
 * be visited twice; that is no failure. */
#ifndef NIGHTLOG_BASE_WALK_H
#define NIGHTLOG_BASE_WALK_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>

/* Valid during one call. Act on it by `folder` and `name`, with a call that follows no link: by
 * now the name may stand for something else, and the path may be longer than PATH_MAX. */
struct walk_entry {
    int folder; /* The one that holds it, as O_PATH. */
    const char *name;
    const char *path; /* From the top, such as "src/main.c". */
    size_t depth;     /* 1 for the entries of the top. */
    struct stat info;
};

/* Besides 0 and an errno value, a callback can return: */
#define WALK_SKIP (-1) /* From `visit`: do not enter this folder. */
#define WALK_STOP (-2) /* End the walk. */

struct walk_config {
    /* Called for everything below the top, for a folder before its content. A folder's files come
     * before its folders. */
    int (*visit)(void *context, const struct walk_entry *entry);
    /* Optional. Called for each folder that was entered, after its content. */
    int (*leave)(void *context, const struct walk_entry *entry);
    /* Optional. Called with what could not be examined or listed; the top's path is "". Without it,
     * `code` is taken as its answer. */
    int (*fail)(void *context, const char *path, int code);
    void *context;
    /* The owner's permissions, such as S_IRUSR | S_IXUSR, that a folder is lent while the walk is
     * in it. With 0, as for the user's own folders, no mode is changed. */
    mode_t unlock;
    bool one_mount; /* Enter no mount point. */
    /* Faster on a large tree. The callbacks then come from any thread, but from one at a time, and
     * a folder's content may come long after it. There must be no `leave`. */
    bool on_all_cores;
    bool types_only; /* Faster: of a file's `info`, only st_ino and the type need be set. */
};

/* Both go on after a failure, and return 0 or the first errno value. A top that does not exist is
 * an empty tree. `path` is trusted, but its last name must be no link; add "/." to allow one. */
int walk_path(const char *path, const struct walk_config *config);
int walk_folder(int top, const struct walk_config *config); /* Borrows top, which may be O_PATH. */

#endif
