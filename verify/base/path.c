#include "base/path.h"

#include <string.h>

const char *path_below(const char *path, const char *folder)
{
    if (strcmp(folder, "/") == 0)
        return strcmp(path, "/") == 0 ? "" : path;
    size_t len = strlen(folder);
    if (strncmp(path, folder, len) != 0 || (path[len] != '\0' && path[len] != '/'))
        return NULL;
    return path + len;
}

bool path_overlaps(const char *a, const char *b)
{
    return path_below(a, b) || path_below(b, a);
}

bool path_extend(char path[PATH_MAX], const char *relative)
{
    size_t len = relative[0] == '/' || strcmp(path, "/") == 0 ? 0 : strlen(path);
    bool fits = true;
    for (const char *name = relative; *name && fits;) {
        size_t name_len = strcspn(name, "/");
        if (name_len == 2 && strncmp(name, "..", 2) == 0) {
            while (len > 0 && path[--len] != '/')
                continue;
        } else if (name_len > 1 || (name_len == 1 && name[0] != '.')) {
            fits = name_len + 2 <= PATH_MAX - len;
            if (fits) {
                path[len++] = '/';
                memcpy(path + len, name, name_len);
                len += name_len;
            }
        }
        name += name_len + (name[name_len] == '/');
    }
    if (len == 0)
        path[len++] = '/';
    path[len] = '\0';
    return fits;
}
