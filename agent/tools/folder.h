/* Reading a tools folder, for loading and for pinning. */
#ifndef NIGHTLOG_TOOLS_FOLDER_H
#define NIGHTLOG_TOOLS_FOLDER_H

#include "base/files.h"

/* Gives the folder's real path and the names of its definitions: *.json, but for hidden files. The
 * caller frees *names in either case. */
MUST_CHECK enum status tool_folder_list(const char *folder, struct path *real,
                                        struct strings *names, struct error *err);

/* `path` is absolute or relative to the folder. Reads nothing but a regular file. */
struct path tool_folder_path(const char *folder, const char *path);
MUST_CHECK enum status tool_folder_read(const char *folder, const char *path, size_t max_bytes,
                                        struct buffer *out, struct error *err);

#endif
