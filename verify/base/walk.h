/* Visits a tree that an untrusted program made, and may still be changing. */
#ifndef NIGHTLOG_BASE_WALK_H
#define NIGHTLOG_BASE_WALK_H

#include <sys/stat.h>

/* Returns 0 or an errno value. */
typedef int walk_visitor(void *context, int folder, const char *name, const struct stat *info);

/* Calls visit for everything below the folder `path`, for a folder after its content. Follows no
 * link, takes any depth with three descriptors, and gets into folders of ours whose mode forbids
 * it. Entries that vanish are skipped. Returns 0, or the first errno value after visiting what it
 * could; ESTALE if a folder was moved while the walk was in it. */
int walk_tree(const char *path, walk_visitor *visit, void *context);

#endif
