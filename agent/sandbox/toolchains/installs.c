#include "sandbox/toolchains/installs.h"

#include "base/path.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static const char *last_name(const char *path)
{
    return strrchr(path, '/') + 1;
}

static bool examine(struct machine *machine, const struct install_search *search,
                    const char *folder, struct install *out)
{
    out->found = path_format("%s", folder);
    if (!machine_resolve(machine, path_join(folder, search->program).text, &out->program))
        return false;
    out->prefix = path_parent(path_parent(out->program.text).text);
    if (path_below(out->prefix.text, "/usr"))
        return true;
    struct strings signs = {0};
    machine_set(machine, "candidate", out->prefix.text);
    machine_match(machine, path_join("$candidate", search->sign).text, &signs);
    bool is_install = signs.count > 0 && !machine_is_too_wide(machine, out->prefix.text);
    strings_free(&signs);
    return is_install;
}

/* "3.1" is in "3.1.4" and "cpython-3.1-linux", but not in "3.11" or "2.3.1". */
static bool names_version(const char *name, const char *version)
{
    const char *start = name + strcspn(name, "0123456789");
    size_t len = strlen(version);
    return strncmp(start, version, len) == 0 && !isdigit((unsigned char)start[len]);
}

static const char *as_version(const char *wish)
{
    wish += wish[0] == 'v';
    return isdigit((unsigned char)wish[0]) ? wish : NULL;
}

static bool meets(const struct install *install, const char *wish)
{
    char real[PATH_MAX];
    const char *version = as_version(wish);
    if (wish[0] == '/')
        return realpath(wish, real) != NULL && path_below(real, install->prefix.text) != NULL;
    if (strcmp(wish, "system") == 0)
        return machine_is_system_bin(path_parent(install->program.text).text);
    if (version == NULL)
        return strcmp(last_name(install->found.text), wish) == 0;
    return names_version(last_name(install->prefix.text), version) ||
           names_version(last_name(install->program.text), version);
}

/* The wish is the project's text, and is to be printed. A prefix such as /usr names no version. */
static bool is_known_to_differ(const struct install *install, const char *wish)
{
    return as_version(wish) != NULL && strlen(wish) < 32 &&
           wish[strspn(wish, "v0123456789.")] == '\0' &&
           strpbrk(last_name(install->prefix.text), "0123456789") != NULL;
}

bool install_choose(struct machine *machine, const struct install_search *search,
                    struct install *out, const char **unmet)
{
    struct strings folders = {0};
    for (const char *const *place = search->places; *place != NULL; place++) {
        struct path bin;
        if (strcmp(*place, "PATH") != 0)
            machine_match(machine, *place, &folders);
        else if (machine_which(machine, last_name(search->program), &bin) &&
                 !machine_is_system_bin(bin.text))
            strings_add(&folders, path_parent(bin.text).text);
    }
    size_t best = SIZE_MAX; /* The strongest wish that is met, or their number. */
    for (size_t i = 0; i < folders.count && best > 0; i++) {
        struct install install;
        size_t rank = 0;
        if (!examine(machine, search, folders.items[i], &install))
            continue;
        while (search->wishes[rank] != NULL && !meets(&install, search->wishes[rank]))
            rank++;
        if (rank < best) {
            best = rank;
            *out = install;
        }
    }
    machine->variables.failed |= folders.failed;
    strings_free(&folders);
    *unmet = NULL;
    for (size_t i = 0; best != SIZE_MAX && search->wishes[best] == NULL && i < best; i++)
        if (*unmet == NULL && is_known_to_differ(out, search->wishes[i]))
            *unmet = search->wishes[i];
    return best != SIZE_MAX;
}
