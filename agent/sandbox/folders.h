/* What a lasting sandbox keeps on the host's disk: its HOME, its /tmp, what steps write to
 * caches, and the file behind SANDBOX_SCRIPT. With no settings->folder, there is nothing to do for
 * any of these. */
#ifndef NIGHTLOG_SANDBOX_FOLDERS_H
#define NIGHTLOG_SANDBOX_FOLDERS_H

#include "base/files.h"
#include "sandbox/settings.h"

MUST_CHECK enum status folders_make(const struct settings *settings, struct error *err);
void folders_remove(const struct settings *settings); /* Once nothing runs. */

/* Where that scratch folder is on the host. False if it is in memory. */
MUST_CHECK bool folders_source(const struct settings *settings, enum scratch_folder folder,
                               struct path *out);

/* The type, such as S_IFDIR, of what steps have at this path in HOME or /tmp; 0 for nothing. */
mode_t folders_type_of(const struct settings *settings, const char *path);

/* The folder of the cache that is that extra. It holds "files", and for an overlay "work" too. */
struct path folders_cache(const struct settings *settings, size_t extra);

struct path folders_script(const struct settings *settings);
MUST_CHECK enum status folders_set_script(const struct settings *settings, struct bytes script,
                                          struct error *err);

/* A step may lock the folders that it can write to, and no later one could start to unlock them.
 * `root` is that of a running sandbox, whose overlays would not notice a change below them; or -1.
 */
void folders_unlock(const struct settings *settings, int root);

/* Makes ready a path, as a step sees it, at which a back end is to put a folder, a file or a link
 * (S_IFDIR, S_IFREG, S_IFLNK). Call it while nothing runs. In HOME and /tmp, whatever is in the way
 * is renamed: the back end would follow a link that a step left there, out to the host. Sets errno.
 */
MUST_CHECK bool folders_clear_way(const struct settings *settings, const char *path, mode_t type);

#endif
