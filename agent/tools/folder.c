#include "tools/folder.h"

#include "tools/tools.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

enum status tool_folder_list(const char *folder, struct path *real, struct strings *names,
                             struct error *err)
{
    *names = (struct strings){0};
    if (realpath(folder, real->text) == NULL)
        return error_system(err, errno, "--tools %s", folder);
    enum status st = folder_list(real->text, ".json", names, err);
    size_t kept = 0;
    for (size_t i = 0; i < names->count; i++) {
        if (names->items[i][0] == '.')
            free(names->items[i]);
        else
            names->items[kept++] = names->items[i];
    }
    if (kept < names->count)
        names->items[kept] = NULL;
    names->count = kept;
    if (st == ST_OK && kept == 0 && !path_exists(path_join(real->text, TOOLS_LOCK_FILE).text))
        return error_set(err, ST_USAGE, "--tools %s: it holds no tool definition (NAME.json)",
                         folder);
    return st;
}

struct path tool_folder_path(const char *folder, const char *path)
{
    return path[0] == '/' ? path_format("%s", path) : path_join(folder, path);
}

enum status tool_folder_read(const char *folder, const char *path, size_t max_bytes,
                             struct buffer *out, struct error *err)
{
    struct path whole = tool_folder_path(folder, path);
    struct stat info;
    if (stat(whole.text, &info) != 0)
        return error_system(err, errno, "%s", whole.text);
    if (!S_ISREG(info.st_mode))
        return error_set(err, ST_USAGE, "%s is not a file", whole.text);
    return file_read(whole.text, max_bytes, out, err);
}
