#include "sandbox/observe/writes.h"

#include "base/path.h"
#include "sandbox/kernel.h"
#include "sandbox/limits/census.h"
#include "sandbox/observe/files.h"
#include "sandbox/observe/tracee.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* `path` is in the sandbox, or NULL if it is not known. */
static void report(const struct sandbox_sink *sink, uint64_t step, enum sandbox_touch touch,
                   const char *path)
{
    const char *rest = path ? path_below(path, SANDBOX_WORKSPACE) : NULL;
    if (sink->touch && !path)
        sink->touch(sink->context, step, SANDBOX_TOUCH_ANYWHERE, "");
    else if (sink->touch && rest && *rest)
        sink->touch(sink->context, step, touch, rest + 1);
}

/* A file that has lost the name it was opened by may have others, which the kernel does not tell.
 */
static void report_open_file(const struct sandbox_sink *sink, uint64_t step,
                             enum sandbox_touch touch, const char *path, int fd)
{
    struct stat info;
    if (census_is_deleted(path) && path_below(path, SANDBOX_WORKSPACE) &&
        (fstat(fd, &info) != 0 || info.st_nlink > 0))
        path = NULL;
    report(sink, step, touch, path);
}

static void lose_track(struct observer *observer, const struct event *event)
{
    report(&observer->settings->sink, event->step, SANDBOX_TOUCH_ANYWHERE, NULL);
    growth_lose_track(observer->growth);
}

/* Under `strict`, all else that a step can write to is in memory. */
static bool is_on_disk(const struct settings *settings, const char *path)
{
    return settings->profile == SANDBOX_DEV ||
           (settings->workspace[0] && path_below(path, SANDBOX_WORKSPACE));
}

/* The descriptor says which file it is, whatever has become of the path in the call. */
static void note_open(struct observer *observer, const struct event *event, int their_fd)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", event->tid, their_fd);
    int fd = open(path, O_PATH | O_CLOEXEC);
    if (fd < 0) { /* That folder is root's once a process has made itself undumpable. */
        int taken = tracee_take_fd(event->tid, their_fd);
        snprintf(path, sizeof path, "/proc/self/fd/%d", taken);
        fd = open(path, O_PATH | O_CLOEXEC);
        io_close(&taken);
    }
    if (fd < 0 || !kernel_link(path, AT_FDCWD, "/proc/self/fd/%d", fd)) {
        lose_track(observer, event);
    } else {
        report_open_file(&observer->settings->sink, event->step, SANDBOX_TOUCH_PATH, path, fd);
        if (is_on_disk(observer->settings, path))
            growth_add_file(observer->growth, &fd);
    }
    io_close(&fd);
}

static bool is_in_cache(const struct settings *settings, const char *path)
{
    for (size_t i = 0; i < settings->extras.count; i++)
        if (settings->extras.items[i].kind == EXTRA_CACHE &&
            path_below(path, settings->extras.items[i].path))
            return true;
    return false;
}

/* Counts all of the file as growth. */
static void hold_file(struct observer *observer, const char *path, bool may_be_gone)
{
    struct open_how how = {.flags = O_PATH | O_NOFOLLOW | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS};
    int fd = (int)syscall(SYS_openat2, observer->root, path, &how, sizeof how);
    if (fd >= 0)
        growth_add_file(observer->growth, &fd);
    else if (errno != ENOENT || !may_be_gone)
        growth_lose_track(observer->growth);
    io_close(&fd);
}

static void note_path(struct observer *observer, const struct event *event,
                      struct path_arguments where, bool follow, bool may_be_gone)
{
    const struct settings *settings = observer->settings;
    char path[PATH_MAX];
    if (!files_resolve(observer, event, where, follow, path)) {
        lose_track(observer, event);
        return;
    }
    report(&settings->sink, event->step,
           event->call->source.path ? SANDBOX_TOUCH_TREE : SANDBOX_TOUCH_PATH, path);
    /* In an overlay, even a chmod copies the whole file, and a deletion its folders. A link with
     * flags may give a name to a file that had none, and so was not held. */
    bool in_cache = is_in_cache(settings, path);
    if (in_cache)
        growth_add_entry(observer->growth);
    if (in_cache || event_argument(event, event->call->link_flags) != 0)
        hold_file(observer, path, may_be_gone);
}

static bool is_creat(const struct call *call)
{
    return strcmp(call->name, "creat") == 0;
}

static bool opens_to_write(const struct event *event)
{
    enum call_kind kind = event->call->kind;
    return kind == CALL_OPEN || kind == CALL_OPEN_HOW ? files_opens_to_write(event)
                                                      : is_creat(event->call);
}

void writes_after_call(struct observer *observer, const struct event *event, int result)
{
    const struct call *call = event->call;
    if (opens_to_write(event)) {
        note_open(observer, event, result);
        return;
    }
    if (call->kind == CALL_BIND)
        growth_add_entry(observer->growth);
    if (call->kind != CALL_CHANGE && call->kind != CALL_ENTRY)
        return;
    bool deletes = strcmp(call->action, "delete") == 0;
    note_path(observer, event, call->file, files_follows_link(event), deletes);
    if (call->source.path)
        note_path(observer, event, call->source, false, true);
    if (call->linked.path)
        note_path(observer, event, call->linked,
                  (event_argument(event, call->link_flags) & AT_SYMLINK_FOLLOW) != 0, true);
    if (!deletes)
        growth_add_entry(observer->growth);
    if (deletes || call->source.path)
        growth_after_delete(observer->growth);
}

void writes_after_death(struct observer *observer, const struct event *event)
{
    enum call_kind kind = event->call->kind;
    if (kind == CALL_CHANGE || kind == CALL_ENTRY || kind == CALL_OPEN_HOW || opens_to_write(event))
        lose_track(observer, event);
}

struct holder {
    const struct sandbox_sink *sink;
    uint64_t step;
};

static void report_held(void *context, const char *path, int *fd)
{
    const struct holder *holder = context;
    report_open_file(holder->sink, holder->step, SANDBOX_TOUCH_HELD, path, *fd);
}

void writes_report_open_files(const struct sandbox_sink *sink, uint64_t step, pid_t pid)
{
    char folder[32];
    snprintf(folder, sizeof folder, "/proc/%d", pid);
    if (!census_open_files_of(AT_FDCWD, folder, report_held, &(struct holder){sink, step}))
        report(sink, step, SANDBOX_TOUCH_ANYWHERE, NULL);
}
