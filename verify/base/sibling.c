#include "base/sibling.h"

#include <stdlib.h>
#include <unistd.h>

static bool found_in(struct bytes folder, const char *name, struct path *out)
{
    if (folder.len == 0 || folder.ptr[0] != '/')
        return false;
    *out = path_format("%.*s/%s", (int)folder.len, (const char *)folder.ptr, name);
    return access(out->text, X_OK) == 0;
}

enum status sibling_find(const char *name, struct path *out, struct error *err)
{
    struct path self = {""};
    if (readlink("/proc/self/exe", self.text, PATH_MAX) > 0 &&
        found_in(bytes_str(path_parent(self.text).text), name, out))
        return ST_OK;
    const char *search = getenv("PATH");
    struct bytes rest = bytes_str(search != NULL ? search : ""), folder;
    while (bytes_take_until(&rest, ':', &folder)) {
        if (found_in(folder, name, out))
            return ST_OK;
    }
    if (found_in(rest, name, out))
        return ST_OK;
    return error_set(err, ST_USAGE, "%s is neither beside this program nor on PATH", name);
}
