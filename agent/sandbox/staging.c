#include "sandbox/staging.h"

#include "base/files.h"
#include "base/io.h"
#include "sandbox/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define DEVICE_FD 1000 /* Above those of a command, so that the options can name it beforehand. */

/* All is formatted beforehand: the child of a threaded process must not allocate or take a lock. */
struct staged {
    char source[PATH_MAX]; /* "" for an overlay on the decoy. */
    char name[24];
    /* For an overlay. Its options name only places on the stage, so no path needs escaping. */
    char own_folder[PATH_MAX];
    char lower_name[32];
    char own_name[32];
    char options[192];
    char uid_map[32];
    char gid_map[32];
};

/* For an overlay, `upper` and `work` are names in `own_folder`. */
static const char *add(struct staging *staging, const char *source, const char *own_folder,
                       const char *upper, const char *work)
{
    struct staged staged = {0};
    snprintf(staged.source, sizeof staged.source, "%s", source);
    snprintf(staged.name, sizeof staged.name, STAGING_FOLDER "/%u",
             (unsigned)(staging->mounts.len / sizeof staged));
    if (own_folder) {
        /* Unless it is volatile, an overlay syncs the whole disk as it is unmounted. If it is, it
         * leaves a mark in its work folder, with which it would not be mounted again. */
        folder_remove(path_join(own_folder, work).text);
        mkdir(path_join(own_folder, work).text, 0700); /* If this fails, so does the mount. */
        struct sandbox_owner steps = sandbox_owner();
        struct stat info = {.st_uid = steps.uid, .st_gid = steps.gid};
        if (geteuid() == 0)
            stat(source, &info);
        snprintf(staged.own_folder, sizeof staged.own_folder, "%s", own_folder);
        if (source[0])
            snprintf(staged.lower_name, sizeof staged.lower_name, "%s.lower", staged.name);
        else
            snprintf(staged.lower_name, sizeof staged.lower_name, STAGING_DECOY "/%s", upper);
        snprintf(staged.own_name, sizeof staged.own_name, "%s.own", staged.name);
        /* No folder of the cache can be renamed, as it would take a file from under its cover.
         * `userxattr` implies that. Without `xino`, the files of an overlay on the decoy would seem
         * to be on another device than their folders, and `du -x` or `tar` would skip them. */
        snprintf(staged.options, sizeof staged.options,
                 "lowerdir=%s,upperdir=%s/%s,workdir=%s/%s,index=off,volatile,%s%s",
                 staged.lower_name, staged.own_name, upper, staged.own_name, work,
                 geteuid() == 0 ? "metacopy=off,redirect_dir=off" : "userxattr",
                 source[0] ? "" : ",xino=on");
        snprintf(staged.uid_map, sizeof staged.uid_map, "%u %u 1", info.st_uid, steps.uid);
        snprintf(staged.gid_map, sizeof staged.gid_map, "%u %u 1", info.st_gid, steps.gid);
    }
    buffer_append(&staging->mounts, bytes_of(&staged, sizeof staged));
    memcpy(staging->last_name, staged.name, sizeof staged.name);
    return staging->last_name;
}

const char *staging_add_bind(struct staging *staging, const char *source)
{
    return add(staging, source, NULL, NULL, NULL);
}

const char *staging_add_overlay(struct staging *staging, const char *lower, const char *own_folder)
{
    return add(staging, lower, own_folder, "files", "work");
}

/* Root's steps are another user. An ordinary user's are not, and with `allow_other` the agent could
 * not look in from outside the user namespace. */
void staging_add_decoy(struct staging *staging, int socket)
{
    staging->decoy_socket = socket;
    snprintf(staging->decoy_options, sizeof staging->decoy_options,
             "fd=%d,rootmode=40000,user_id=%u,group_id=%u%s", DEVICE_FD, geteuid(), getegid(),
             geteuid() == 0 ? ",allow_other" : "");
}

const char *staging_add_decoy_overlay(struct staging *staging, const char *upper)
{
    struct path work = path_format("%s.work", upper);
    return add(staging, "", path_parent(upper).text, basename(upper), basename(work.text));
}

void staging_free(struct staging *staging)
{
    buffer_free(&staging->mounts);
}

static bool write_file(int folder, const char *name, const char *text)
{
    int fd = openat(folder, name, O_WRONLY | O_CLOEXEC);
    bool written = fd >= 0 && write(fd, text, strlen(text)) >= 0;
    io_close(&fd);
    return written;
}

/* `proc` is the folder in /proc of a process that has just made a user namespace. */
static bool write_maps(int proc, const struct staged *staged)
{
    return write_file(proc, "setgroups", "deny") && write_file(proc, "uid_map", staged->uid_map) &&
           write_file(proc, "gid_map", staged->gid_map);
}

/* A user namespace that only says how to map IDs. It takes a process to make one. */
static int open_id_map(const struct staged *staged)
{
    pid_t child = _Fork();
    if (child == 0) {
        if (unshare(CLONE_NEWUSER) == 0)
            kill(getpid(), SIGSTOP);
        _exit(1);
    }
    int status = 0;
    if (child < 0 || waitpid(child, &status, WUNTRACED) != child || !WIFSTOPPED(status))
        return -1;
    char digits[16] = "";
    char *start = digits + sizeof digits - 1;
    for (pid_t rest = child; rest > 0; rest /= 10)
        *--start = (char)('0' + rest % 10);
    int all = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
    int proc = openat(all, start, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int map = write_maps(proc, staged) ? openat(proc, "ns/user", O_RDONLY | O_CLOEXEC) : -1;
    io_close(&proc);
    io_close(&all);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    return map;
}

static bool bind_path(const char *source, const char *name)
{
    struct stat info;
    return stat(source, &info) == 0 &&
           (S_ISDIR(info.st_mode) ? mkdir(name, 0700) : mknod(name, S_IFREG | 0600, 0)) == 0 &&
           mount(source, name, NULL, MS_BIND | MS_REC, NULL) == 0;
}

static bool bind_as_steps_own(const struct staged *staged)
{
    int map = open_id_map(staged);
    int tree =
        map < 0 ? -1 : open_tree(AT_FDCWD, staged->source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    struct mount_attr mapped = {.attr_set = MOUNT_ATTR_IDMAP | MOUNT_ATTR_RDONLY,
                                .userns_fd = (unsigned)map};
    bool bound = tree >= 0 && mount_setattr(tree, "", AT_EMPTY_PATH, &mapped, sizeof mapped) == 0 &&
                 mkdir(staged->lower_name, 0700) == 0 &&
                 move_mount(tree, "", AT_FDCWD, staged->lower_name, MOVE_MOUNT_F_EMPTY_PATH) == 0;
    io_close(&tree);
    io_close(&map);
    return bound;
}

static bool overlay(const struct staged *staged)
{
    bool has_lower =
        !staged->source[0] || (geteuid() == 0 ? bind_as_steps_own(staged)
                                              : bind_path(staged->source, staged->lower_name));
    return has_lower && bind_path(staged->own_folder, staged->own_name) &&
           mkdir(staged->name, 0700) == 0 &&
           mount("overlay", staged->name, "overlay", MS_NOSUID | MS_NODEV, staged->options) == 0;
}

static bool send_device(int socket)
{
    const int fd = DEVICE_FD;
    const struct cmsghdr rights = {CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS};
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = {0};
    memcpy(control, &rights, sizeof rights);
    memcpy(control + CMSG_LEN(0), &fd, sizeof fd);
    const struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                                   .msg_iovlen = 1,
                                   .msg_control = control,
                                   .msg_controllen = sizeof control};
    return sendmsg(socket, &message, MSG_NOSIGNAL) == 1;
}

/* The kernel wants the device opened in the user namespace that mounts it. No copy may stay here,
 * or this process could wait for ever for a decoy that has died. */
static bool mount_decoy(const struct staging *staging)
{
    int device = open("/dev/fuse", O_RDWR | O_NONBLOCK | O_CLOEXEC);
    bool mounted = device >= 0 && dup2(device, DEVICE_FD) >= 0 && mkdir(STAGING_DECOY, 0700) == 0 &&
                   mount("nightlog", STAGING_DECOY, "fuse", MS_NOSUID | MS_NODEV | MS_NOATIME,
                         staging->decoy_options) == 0 &&
                   send_device(staging->decoy_socket);
    io_close(&device);
    io_close(&(int){DEVICE_FD});
    io_close(&(int){staging->decoy_socket});
    return mounted;
}

/* An ordinary user, who has only overlays here, may mount in a user namespace. */
static bool enter_namespace(const struct staged *first)
{
    if (geteuid() == 0)
        return unshare(CLONE_NEWNS) == 0;
    int proc = open("/proc/self", O_PATH | O_DIRECTORY | O_CLOEXEC);
    bool entered = unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 && write_maps(proc, first);
    io_close(&proc);
    return entered;
}

const char *staging_mount(const struct staging *staging)
{
    const struct staged *all = (const struct staged *)staging->mounts.ptr;
    size_t count = staging->mounts.len / sizeof *all;
    const char *failure = geteuid() == 0          ? "mount as root"
                          : staging->decoy_socket ? "make a namespace for the decoy"
                                                  : STAGING_OVERLAY_FAILED;
    if (count == 0)
        return NULL;
    if (!enter_namespace(all) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0 ||
        mount("tmpfs", STAGING_FOLDER, "tmpfs", MS_NOSUID | MS_NODEV, "mode=0755") != 0)
        return failure;
    if (staging->decoy_socket != 0 && !mount_decoy(staging))
        return "mount the decoy";
    for (const struct staged *staged = all; staged < all + count; staged++) {
        if (!staged->own_folder[0] && !bind_path(staged->source, staged->name))
            return failure;
        if (staged->own_folder[0] && !overlay(staged))
            return staged->source[0] ? STAGING_OVERLAY_FAILED : "lay an overlay over the decoy";
    }
    return NULL;
}
