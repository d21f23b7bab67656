#include "sandbox/view.h"

#include "base/path.h"
#include "sandbox/observe/credentials.h"
#include "sandbox/observe/dns.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const struct view_file view_files[] = {
    {"/etc/passwd", 0, ""},
    {"/etc/shadow", 0, ""},
    {"/etc/hosts", 0644,
     "127.0.0.1 localhost " SANDBOX_HOSTNAME "\n::1 localhost ip6-localhost " SANDBOX_HOSTNAME
     "\n"},
    {"/etc/host.conf", 0644, "multi on\n"},
    {"/etc/resolv.conf", 0644, "nameserver " DNS_SERVER "\noptions attempts:1 timeout:1\n"},
    {0},
};

void view_stop_at_closed_folder(char *path, const char *top)
{
    for (char *end = path + strlen(top); geteuid() == 0 && (end = strchr(end + 1, '/'));) {
        struct stat info;
        *end = '\0';
        if (stat(path, &info) == 0 && !(info.st_mode & S_IXOTH))
            return;
        *end = '/';
    }
}

/* The real paths of what is hidden and exists now, of the invoking user's credentials, and of the
 * sockets and pipes in mounts. */
static void list_secrets(const struct settings *settings, struct strings *out)
{
    struct strings names = {0};
    for (size_t i = 0; i < settings->hidden.count; i++)
        strings_add(&names, settings->hidden.items[i]);
    for (size_t i = 0; i < settings->channels.count; i++)
        strings_add(&names, settings->channels.items[i]);
    if (settings->user_home[0] && settings->mounts.count > 0)
        credentials_list(settings->user_home, &names);
    char real[PATH_MAX];
    for (size_t i = 0; i < names.count; i++)
        if (realpath(names.items[i], real))
            strings_add(out, real);
    out->failed |= names.failed;
    strings_free(&names);
}

/* Covers the secrets inside the host's folder `source`, which the step sees as `shown`. */
static void add_covers(const struct view *view, struct strings *secrets, const char *source,
                       const char *shown)
{
    struct strings inside = {0};
    for (size_t i = 0; i < secrets->count; i++) {
        const char *rest = path_below(secrets->items[i], source);
        if (!rest || !*rest)
            continue;
        char real[PATH_MAX];
        snprintf(real, sizeof real, "%s", secrets->items[i]);
        view_stop_at_closed_folder(real, source);
        strings_add(&inside, real);
    }
    for (size_t i = 0; i < inside.count; i++) {
        const char *real = inside.items[i];
        bool covered = false;
        for (size_t other = 0; other < inside.count; other++) {
            const char *rest = path_below(real, inside.items[other]);
            covered |= rest && (*rest || other < i);
        }
        char path[2 * PATH_MAX];
        struct stat info;
        snprintf(path, sizeof path, "%s%s", shown, path_below(real, source));
        if (!covered && stat(real, &info) == 0)
            view->add(view->context, S_ISDIR(info.st_mode) ? VIEW_COVER_FOLDER : VIEW_COVER_FILE,
                      NULL, path);
    }
    secrets->failed |= inside.failed;
    strings_free(&inside);
}

bool view_in_system(const struct view *view, const char *path)
{
    for (size_t i = 0; i < view->system->count; i++)
        if (path_below(path, view->system->items[i]))
            return true;
    return false;
}

/* Whether the system or another mount shows this one already. */
static bool is_redundant(const struct view *view, size_t index)
{
    const struct strings *mounts = &view->settings->mounts;
    for (size_t i = 0; i < mounts->count; i++) {
        const char *rest = path_below(mounts->items[index], mounts->items[i]);
        if (rest && (*rest || i < index))
            return true;
    }
    return view_in_system(view, mounts->items[index]);
}

bool view_add_mounts(const struct view *view)
{
    const struct settings *settings = view->settings;
    struct strings secrets = {0};
    list_secrets(settings, &secrets);
    for (size_t i = 0; i < view->system->count; i++)
        add_covers(view, &secrets, view->system->items[i], view->system->items[i]);
    for (size_t i = 0; i < settings->mounts.count; i++) {
        const char *source = settings->mount_sources.items[i];
        const char *path = settings->mounts.items[i];
        if (is_redundant(view, i)) {
            if (view_in_system(view, source) || strcmp(source, path) == 0)
                continue;
            path =
                source; /* The name is a link that is visible already, and must lead somewhere. */
        }
        view->add(view->context, VIEW_SHOW, source, path);
        add_covers(view, &secrets, source, path);
    }
    bool complete = !secrets.failed;
    strings_free(&secrets);
    return complete;
}
