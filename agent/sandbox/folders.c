#include "sandbox/folders.h"

#include "base/clock.h"
#include "base/path.h"
#include "sandbox/kernel.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool folders_source(const struct settings *settings, enum scratch_folder folder, struct path *out)
{
    if (!settings->folder[0] || folder == SCRATCH_SHM)
        return false;
    *out = path_join(settings->folder, folder == SCRATCH_TMP ? "tmp" : "home");
    return true;
}

mode_t folders_type_of(const struct settings *settings, const char *path)
{
    struct path top;
    struct stat info;
    for (enum scratch_folder i = 0; i < SCRATCH_FOLDER_COUNT; i++) {
        const char *rest = path_below(path, scratch_folders[i]);
        if (rest && folders_source(settings, i, &top) &&
            lstat(path_format("%s%s", top.text, rest).text, &info) == 0)
            return info.st_mode & S_IFMT;
    }
    return 0;
}

struct path folders_script(const struct settings *settings)
{
    return path_join(settings->folder, "script");
}

struct path folders_cache(const struct settings *settings, size_t extra)
{
    return path_format("%s/cache-%zu", settings->folder, extra);
}

static bool give_to_steps(int folder, const char *name)
{
    struct sandbox_owner owner = sandbox_owner();
    return geteuid() != 0 || fchownat(folder, name, owner.uid, owner.gid, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool make_cache(const struct settings *settings, size_t extra)
{
    struct path folder = folders_cache(settings, extra);
    struct path files = path_join(folder.text, "files");
    return mkdir(folder.text, 0700) == 0 && mkdir(files.text, 0755) == 0 &&
           give_to_steps(AT_FDCWD, files.text) &&
           mkdir(path_join(folder.text, "work").text, 0700) == 0;
}

/* No step has run yet, so the path holds no link. */
static bool seed_home(const struct settings *settings, const struct extra *file)
{
    struct path home;
    const char *rest = path_below(file->path, SANDBOX_HOME);
    if (!rest || !folders_source(settings, SCRATCH_HOME, &home))
        return true;
    if (!folders_clear_way(settings, file->path, S_IFREG))
        return false;
    int fd = open(path_format("%s%s", home.text, rest).text, O_WRONLY | O_CLOEXEC);
    errno = fd < 0 ? errno : io_write_stream(fd, buffer_view(&file->content));
    io_close(&fd);
    return errno == 0;
}

enum status folders_make(const struct settings *settings, struct error *err)
{
    if (!settings->folder[0])
        return ST_OK;
    if (mkdir(settings->folder, 0700) != 0)
        return error_system(err, errno, "make %s", settings->folder);
    struct path path;
    for (enum scratch_folder i = 0; i < SCRATCH_FOLDER_COUNT; i++)
        if (folders_source(settings, i, &path) &&
            (mkdir(path.text, 0755) != 0 || !give_to_steps(AT_FDCWD, path.text)))
            return error_system(err, errno, "make %s", path.text);
    /* The decoy lies under a folder only if that is there from the start: see ~/.config/gcloud. */
    if (settings->has_decoy && !folders_clear_way(settings, SANDBOX_HOME "/.config", S_IFDIR))
        return error_system(err, errno, "make ~/.config for the steps");
    for (size_t i = 0; i < settings->extras.count; i++) {
        const struct extra *extra = &settings->extras.items[i];
        if ((extra->kind == EXTRA_CACHE && !make_cache(settings, i)) ||
            (extra->kind == EXTRA_FILE && !seed_home(settings, extra)))
            return error_system(err, errno, "make %s for the steps", extra->path);
    }
    return folders_set_script(settings, bytes_str(""), err);
}

void folders_remove(const struct settings *settings)
{
    if (settings->folder[0])
        folder_remove(settings->folder);
}

/* In place, since the sandbox has this very file mounted. */
enum status folders_set_script(const struct settings *settings, struct bytes script,
                               struct error *err)
{
    if (!settings->folder[0] || !script.ptr)
        return ST_OK;
    struct path path = folders_script(settings);
    int fd = open(path.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    int code = fd < 0 || fchmod(fd, 0644) != 0 ? errno : io_write_stream(fd, script);
    io_close(&fd);
    return code == 0 ? ST_OK : error_system(err, code, "write %s", path.text);
}

/* The path is a mount's root, which no step can replace. */
static void unlock(const char *path)
{
    struct stat info;
    if (stat(path, &info) == 0 && !(info.st_mode & S_IXUSR))
        chmod(path, (info.st_mode & ACCESSPERMS) | S_IRWXU);
}

void folders_unlock(const struct settings *settings, int root)
{
    struct path path;
    if (settings->workspace[0])
        unlock(settings->workspace);
    for (enum scratch_folder i = 0; i < SCRATCH_FOLDER_COUNT; i++) {
        if (!folders_source(settings, i, &path))
            continue;
        if (root >= 0)
            unlock(path_format("/proc/self/fd/%d%s", root, scratch_folders[i]).text);
        unlock(path.text);
    }
}

/* Leaves an entry of that type in the folder; for a link, which the back end makes, none. */
static bool make_entry(int folder, const char *name, mode_t type)
{
    struct stat info;
    char aside[48];
    snprintf(aside, sizeof aside, "moved-aside-%" PRIu64, clock_unix_ms());
    if (fstat(folder, &info) != 0 || fchmod(folder, (info.st_mode & ALLPERMS) | S_IRWXU) != 0)
        return false;
    if (fstatat(folder, name, &info, AT_SYMLINK_NOFOLLOW) == 0) {
        if (type != S_IFLNK && (info.st_mode & S_IFMT) == type)
            return fchmodat(folder, name, (info.st_mode & ALLPERMS) | S_IRWXU, 0) == 0;
        if (S_ISLNK(info.st_mode) ? unlinkat(folder, name, 0) != 0
                                  : renameat(folder, name, folder, aside) != 0)
            return false;
    }
    if (type == S_IFLNK)
        return true;
    int code = type == S_IFDIR ? mkdirat(folder, name, 0755) : mknodat(folder, name, 0644, 0);
    return code == 0 && give_to_steps(folder, name);
}

static bool clear_way_in(const char *top, const char *rest, mode_t type)
{
    const int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    struct stat info;
    if (stat(top, &info) != 0 || chmod(top, (info.st_mode & ALLPERMS) | S_IRWXU) != 0)
        return false;
    int folder = open(top, flags);
    bool ok = folder >= 0;
    while (ok && *rest++ == '/') {
        char name[NAME_MAX + 1];
        size_t len = strcspn(rest, "/");
        snprintf(name, sizeof name, "%.*s", (int)len, rest);
        rest += len;
        ok = make_entry(folder, name, *rest ? S_IFDIR : type);
        if (ok && *rest) {
            int inner = openat(folder, name, flags);
            io_close(&folder);
            ok = (folder = inner) >= 0;
        }
    }
    io_close(&folder);
    return ok;
}

bool folders_clear_way(const struct settings *settings, const char *path, mode_t type)
{
    struct path top;
    if (path_below(path, "/var/tmp") && !settings->image[0]) /* Bubblewrap makes it a link. */
        path += strlen("/var");
    for (enum scratch_folder i = 0; i < SCRATCH_FOLDER_COUNT; i++) {
        const char *rest = path_below(path, scratch_folders[i]);
        if (rest && folders_source(settings, i, &top))
            return clear_way_in(top.text, rest, type);
    }
    return true;
}
