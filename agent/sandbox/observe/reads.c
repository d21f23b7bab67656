#include "sandbox/observe/reads.h"

#include "base/path.h"
#include "sandbox/folders.h"
#include "sandbox/observe/credentials.h"
#include "sandbox/observe/files.h"
#include "sandbox/observe/tracee.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

static bool holds_hidden(const struct settings *settings, const char *folder)
{
    for (size_t i = 0; folder[0] && i < settings->hidden.count; i++)
        if (path_below(settings->hidden.items[i], folder))
            return true;
    return false;
}

/* In a folder of the host, a read that fails reaches no decoy, unless the file has a cover. */
static bool shows_place_for_secrets(const struct settings *settings)
{
    const char *project = settings->workspace_source;
    bool shows = settings->mounts_hold_ssh || path_below(settings->user_home, "/usr") ||
                 (project[0] && credential_is_near_known(settings, project));
    for (size_t i = 0; i < settings->mounts.count; i++) /* A link is shown under either name. */
        shows |= credential_is_near_known(settings, settings->mounts.items[i]) ||
                 credential_is_near_known(settings, settings->mount_sources.items[i]);
    for (size_t i = 0; i < settings->extras.count; i++)
        shows |= credential_is_near_known(settings, settings->extras.items[i].path);
    return shows;
}

/* Without them an overlay can be mounted, but some of its folders cannot be made or renamed. */
static bool has_extended_attributes(const char *folder)
{
    const char *name = geteuid() == 0 ? "trusted.nightlog" : "user.nightlog";
    return getxattr(folder, name, NULL, 0) >= 0 || errno != ENOTSUP;
}

const char *reads_obstacle(const struct settings *settings)
{
    if (access("/dev/fuse", R_OK | W_OK) != 0)
        return errno == ENOENT ? "there is no /dev/fuse" : "this user may not open /dev/fuse";
    if (shows_place_for_secrets(settings))
        return "a mount or the workspace is a place for credentials";
    if (holds_hidden(settings, settings->workspace_source))
        return "the agent's own files are in the workspace";
    if (!has_extended_attributes(path_parent(settings->folder).text))
        return "the agent's disk has no extended attributes";
    return NULL;
}

bool reads_watch_folder(const struct settings *settings, enum scratch_folder folder)
{
    return folder != SCRATCH_SHM && credential_is_near(settings, scratch_folders[folder]);
}

/* A call that the filter stops for is judged as it returns, so only its errno is put right here. */
void reads_notice(struct observer *observer, struct thread *thread)
{
    struct event event = {thread->event.tid, thread->event.step, .call = NULL};
    uint64_t number;
    if (!observer->decoy || !decoy_take_caller(observer->decoy, event.tid))
        return;
    thread->has_decoy_signal = true;
    if (!tracee_last_call(event.tid, &number, event.arguments, &event.error))
        return;
    if (event.error == DECOY_ABSENT && tracee_set_error(event.tid, ENOENT))
        event.error = ENOENT;
    event.call = call_find(number);
    if (thread->job && !thread->event.call && call_only_reads(event.call, event.arguments))
        files_judge(observer, &event);
}

/* A SIGCONT may have cancelled the decoy's SIGSTOP, so this one could be a step's own. The decoy is
 * outside the sandbox's PID namespace, and so its signal names no sender. */
bool reads_take_signal(struct thread *thread)
{
    siginfo_t info = {0};
    if (!thread->has_decoy_signal ||
        trace_request(PTRACE_GETSIGINFO, thread->event.tid, 0, (uintptr_t)&info) != 0 ||
        info.si_pid != 0)
        return false;
    thread->has_decoy_signal = false;
    return true;
}

/* Whether the call would make or remove a name that the decoy watches. `makes` says that it creates
 * the name if that is absent, and `takes` that it removes what is there, if anything. */
static bool changes_watched_entry(const struct observer *observer, const struct event *event,
                                  struct path_arguments where, bool makes, bool takes)
{
    const struct settings *settings = observer->settings;
    char path[PATH_MAX];
    if (!where.path || !tracee_read_string(event->tid, event_argument(event, where.path), path))
        return false;
    for (size_t len = strlen(path); len > 0 && path[len - 1] == '/'; len--)
        path[len - 1] = '\0';
    /* That spares nearly every call the cost of following its links. */
    if (!credential_has_part(settings, basename(path)) ||
        !files_resolve(observer, event, where, false, path) ||
        !credential_is_near(settings, path) || !settings_is_writable(settings, path))
        return false;
    return folders_type_of(settings, path) != 0
               ? takes
               : makes && S_ISDIR(folders_type_of(settings, path_parent(path).text));
}

bool reads_follow(const struct observer *observer, const struct thread *thread)
{
    return decoy_is_disarmed(observer->decoy) && thread->job && !thread->job->stops_at_reads;
}

void reads_give_way(struct observer *observer, const struct threads *threads,
                    const struct event *event)
{
    const struct call *call = event->call;
    if (!observer->decoy || decoy_is_disarmed(observer->decoy) || !call)
        return;
    bool deletes = strcmp(call->action, "delete") == 0;
    bool makes = call->kind == CALL_ENTRY ? !deletes : strcmp(call->action, "write") == 0;
    if (!makes && !deletes)
        return;
    if (!changes_watched_entry(observer, event, call->file, makes, deletes || call->source.path) &&
        !changes_watched_entry(observer, event, call->source, false, true))
        return;
    for (size_t i = 0; i < threads->count; i++) /* Each is followed from its next stop on. */
        if (threads->items[i].job && threads->items[i].event.tid != event->tid)
            trace_request(PTRACE_INTERRUPT, threads->items[i].event.tid, 0, 0);
    decoy_disarm(observer->decoy);
}
