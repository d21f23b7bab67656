#include "sandbox/observe/decoy.h"

#include "base/path.h"
#include "base/thread.h"
#include "sandbox/folders.h"
#include "sandbox/kernel.h"
#include "sandbox/observe/credentials.h"

#define FUSE_USE_VERSION 35
#include <fuse_lowlevel.h>
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#define FOREVER_S 1e9

/* Its inode's number is its index plus 1. None is ever removed. */
struct node {
    fuse_ino_t parent;
    mode_t mode; /* A cover has no permissions. */
    char *name;
    char *path;   /* As a step sees it. */
    char *target; /* Of a link. */
    bool is_lower_layer;
};

struct decoy {
    const struct settings *settings;
    pthread_t thread;
    sem_t started;
    int start_error;
    int sockets[2]; /* The thread's end, and the one that the mounter has a copy of. */
    int control_fd;
    time_t start_time;
    struct statvfs disk; /* That of HOME and /tmp. Programs do not expect a "/" of no size. */
    struct node *nodes;  /* The thread's own, as is the count. */
    size_t node_count;
    atomic_int tracer; /* Its thread's ID, or 0. */
    atomic_bool disarmed;

    pthread_mutex_t lock;  /* For the next one. */
    struct buffer callers; /* The pid_t of each that the tracer has not taken yet. */
};

static struct node *node_of(fuse_req_t request, fuse_ino_t inode)
{
    const struct decoy *decoy = fuse_req_userdata(request);
    return &decoy->nodes[inode - 1];
}

static bool is_cover(const struct node *node)
{
    return (node->mode & ACCESSPERMS) == 0;
}

/* Returns its inode, or 0 without memory. Pointers to nodes go stale. */
static fuse_ino_t add_node(struct decoy *decoy, fuse_ino_t parent, const char *name, mode_t mode,
                           const char *path, const char *target)
{
    struct node *nodes = reallocarray(decoy->nodes, decoy->node_count + 1, sizeof *nodes);
    if (!nodes)
        return 0;
    decoy->nodes = nodes;
    struct node node = {parent,       mode,           strdup(name),
                        strdup(path), strdup(target), parent && nodes[parent - 1].is_lower_layer};
    if (node.name && node.path && node.target) {
        nodes[decoy->node_count] = node;
        return ++decoy->node_count;
    }
    free(node.name);
    free(node.path);
    free(node.target);
    return 0;
}

static bool add_parts(struct decoy *decoy)
{
    bool added = add_node(decoy, 0, "", S_IFDIR | 0755, "", "") &&
                 add_node(decoy, FUSE_ROOT_ID, DECOY_ROOT, S_IFDIR | 0755, "/", "") &&
                 add_node(decoy, FUSE_ROOT_ID, DECOY_FILE, S_IFREG, "", "") &&
                 add_node(decoy, FUSE_ROOT_ID, DECOY_FOLDER, S_IFDIR, "", "");
    struct path source;
    for (enum scratch_folder i = 0; added && i < SCRATCH_FOLDER_COUNT; i++) {
        if (folders_source(decoy->settings, i, &source) &&
            (added = add_node(decoy, FUSE_ROOT_ID, basename(source.text), S_IFDIR | 0755,
                              scratch_folders[i], "")))
            decoy->nodes[decoy->node_count - 1].is_lower_layer = true;
    }
    return added;
}

static struct stat describe(const struct decoy *decoy, fuse_ino_t inode)
{
    const struct node *node = &decoy->nodes[inode - 1];
    struct sandbox_owner owner = sandbox_owner();
    struct timespec time = {decoy->start_time, 0};
    return (struct stat){.st_ino = inode,
                         .st_mode = node->mode,
                         .st_nlink = 1,
                         .st_uid = owner.uid,
                         .st_gid = owner.gid,
                         .st_size = (off_t)strlen(node->target),
                         .st_atim = time,
                         .st_mtim = time,
                         .st_ctim = time};
}

/* The caller waits for the answer, so its ID cannot have passed to another thread. Bubblewrap and
 * the agent itself come here too, and are not traced. */
static bool stop_caller(struct decoy *decoy, pid_t tid)
{
    struct buffer status = {0};
    bool ok = tid == 0 || kernel_read(&status, AT_FDCWD, "/proc/%d/status", tid);
    if (ok && kernel_field(&status, "TracerPid:") == (uint64_t)decoy->tracer) {
        pthread_mutex_lock(&decoy->lock);
        buffer_append(&decoy->callers, bytes_of(&tid, sizeof tid));
        ok = !decoy->callers.failed;
        pthread_mutex_unlock(&decoy->lock);
        ok = ok && tgkill((pid_t)kernel_field(&status, "Tgid:"), tid, SIGSTOP) == 0;
    }
    buffer_free(&status);
    return ok;
}

/* What cannot be observed does not go on. */
static void refuse(fuse_req_t request, int code)
{
    struct decoy *decoy = fuse_req_userdata(request);
    if (decoy->disarmed)
        code = code == DECOY_ABSENT ? ENOENT : code;
    else if (decoy->tracer != 0 && !stop_caller(decoy, fuse_req_ctx(request)->pid))
        shutdown(decoy->control_fd, SHUT_RDWR);
    fuse_reply_err(request, code);
}

/* An inode of 0 says that the name is absent. */
static void reply_entry(fuse_req_t request, fuse_ino_t inode)
{
    struct fuse_entry_param entry = {inode, .attr_timeout = FOREVER_S, .entry_timeout = FOREVER_S};
    if (inode != 0)
        entry.attr = describe(fuse_req_userdata(request), inode);
    fuse_reply_entry(request, &entry);
}

static void make_entry(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode,
                       const char *target)
{
    char path[PATH_MAX] = "";
    path_extend(path, node_of(request, parent)->path);
    path_extend(path, name);
    fuse_ino_t inode = add_node(fuse_req_userdata(request), parent, name, mode, path, target);
    if (inode == 0)
        fuse_reply_err(request, ENOMEM);
    else
        reply_entry(request, inode);
}

static void on_lookup(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    struct decoy *decoy = fuse_req_userdata(request);
    const struct node *folder = node_of(request, parent);
    if (is_cover(folder)) {
        refuse(request, EACCES);
        return;
    }
    for (size_t i = 0; i < decoy->node_count; i++) {
        if (decoy->nodes[i].parent == parent && strcmp(decoy->nodes[i].name, name) == 0) {
            reply_entry(request, i + 1);
            return;
        }
    }
    char path[PATH_MAX] = "";
    path_extend(path, folder->path);
    path_extend(path, name);
    if (!credential_is_near(decoy->settings, path))
        reply_entry(request, 0);
    else if (!folder->is_lower_layer)
        refuse(request, ENOENT);
    else if (!decoy->disarmed && S_ISDIR(folders_type_of(decoy->settings, path)))
        make_entry(request, parent, name, S_IFDIR | 0755, ""); /* So that we are asked within it. */
    else
        refuse(request, DECOY_ABSENT);
}

static void on_getattr(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file)
{
    (void)file;
    struct stat info = describe(fuse_req_userdata(request), inode);
    fuse_reply_attr(request, &info, FOREVER_S);
}

static void on_statfs(fuse_req_t request, fuse_ino_t inode)
{
    const struct decoy *decoy = fuse_req_userdata(request);
    (void)inode;
    fuse_reply_statfs(request, &decoy->disk);
}

static void on_access(fuse_req_t request, fuse_ino_t inode, int wanted)
{
    fuse_reply_err(request, wanted != F_OK && is_cover(node_of(request, inode)) ? EACCES : 0);
}

static void on_open(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *file)
{
    if (is_cover(node_of(request, inode)))
        refuse(request, EACCES);
    else
        fuse_reply_open(request, file);
}

static void on_readlink(fuse_req_t request, fuse_ino_t inode)
{
    fuse_reply_readlink(request, node_of(request, inode)->target);
}

/* Positions 0 and 1 are "." and "..", and the nodes follow. */
static void on_readdir(fuse_req_t request, fuse_ino_t inode, size_t size, off_t offset,
                       struct fuse_file_info *file)
{
    const struct decoy *decoy = fuse_req_userdata(request);
    char entries[4096];
    size_t used = 0;
    (void)file;
    size = MIN(size, sizeof entries);
    for (size_t i = (size_t)offset; i < decoy->node_count + 2; i++) {
        if (i >= 2 && decoy->nodes[i - 2].parent != inode)
            continue;
        const char *name = i == 0 ? "." : i == 1 ? ".." : decoy->nodes[i - 2].name;
        struct stat info = describe(decoy, i < 2 ? inode : i - 1);
        size_t len =
            fuse_add_direntry(request, entries + used, size - used, name, &info, (off_t)i + 1);
        if (len > size - used)
            break;
        used += len;
    }
    fuse_reply_buf(request, entries, used);
}

/* These three are for bubblewrap. To steps, every mount of the decoy is read-only. */

static void on_mkdir(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode)
{
    make_entry(request, parent, name, S_IFDIR | S_IRWXU | mode, "");
}

static void on_mknod(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode,
                     dev_t device)
{
    (void)device;
    make_entry(request, parent, name, S_IRUSR | mode, "");
}

static void on_symlink(fuse_req_t request, const char *target, fuse_ino_t parent, const char *name)
{
    make_entry(request, parent, name, S_IFLNK | 0777, target);
}

/* Every program starts by way of the link /lib64 or /lib. */
static void on_init(void *context, struct fuse_conn_info *connection)
{
    (void)context;
    connection->want |= connection->capable & FUSE_CAP_CACHE_SYMLINKS;
    connection->want &= ~(unsigned)FUSE_CAP_AUTO_INVAL_DATA;
}

static int receive_device(int socket)
{
    char byte;
    int fd = -1;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)];
    struct msghdr message = {.msg_iov = &(struct iovec){&byte, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    if (recvmsg(socket, &message, 0) == 1 && message.msg_controllen >= CMSG_LEN(sizeof fd))
        memcpy(&fd, control + CMSG_LEN(0), sizeof fd);
    return fd;
}

/* Until the decoy is unmounted or stopped. */
static void serve(struct decoy *decoy, int device)
{
    static const struct fuse_lowlevel_ops operations = {
        .init = on_init,
        .lookup = on_lookup,
        .getattr = on_getattr,
        .statfs = on_statfs,
        .access = on_access,
        .open = on_open,
        .opendir = on_open,
        .readlink = on_readlink,
        .readdir = on_readdir,
        .mkdir = on_mkdir,
        .mknod = on_mknod,
        .symlink = on_symlink,
    };
    char name[] = "nightlog";
    struct fuse_args arguments = FUSE_ARGS_INIT(1, ((char *[]){name, NULL}));
    struct fuse_session *session =
        fuse_session_new(&arguments, &operations, sizeof operations, decoy);
    fuse_opt_free_args(&arguments);
    if (!session)
        return;
    struct fuse_buf request = {0};
    bool serving = fuse_session_mount(session, path_format("/dev/fd/%d", device).text) == 0;
    while (serving) {
        struct pollfd fds[] = {{device, POLLIN, 0}, {decoy->sockets[0], POLLIN, 0}};
        poll(fds, COUNT_OF(fds), -1);
        int got = fds[1].revents ? 0 : fuse_session_receive_buf(session, &request);
        if (got > 0)
            fuse_session_process_buf(session, &request);
        serving = got > 0 || got == -EAGAIN || got == -EINTR;
    }
    free(request.mem);
    fuse_session_unmount(session); /* Unmounts nothing, for a session that was given its device. */
    fuse_session_destroy(session);
}

/* The thread has a table of descriptors to itself. Other threads of the agent look into the
 * sandbox, and one that waits for the decoy cannot be killed. If it shared the device, a kill -9
 * would never close that, and the agent would never end. */
static int keep_only(unsigned a, unsigned b)
{
    if (close_range(MAX(a, b) + 1, ~0U, CLOSE_RANGE_UNSHARE) != 0)
        return errno;
    close_range(MIN(a, b) + 1, MAX(a, b) - 1, 0);
    close_range(STDERR_FILENO + 1, MIN(a, b) - 1, 0);
    return 0;
}

static void *run(void *context)
{
    struct decoy *decoy = context;
    int code = keep_only((unsigned)decoy->sockets[0], (unsigned)decoy->control_fd);
    decoy->start_error = code;
    sem_post(&decoy->started);
    int device = code == 0 ? receive_device(decoy->sockets[0]) : -1;
    if (device >= 0) {
        serve(decoy, device);
        shutdown(decoy->control_fd, SHUT_RDWR);
    }
    return NULL;
}

static void decoy_free(struct decoy *decoy)
{
    for (size_t i = 0; i < decoy->node_count; i++) {
        free(decoy->nodes[i].name);
        free(decoy->nodes[i].path);
        free(decoy->nodes[i].target);
    }
    free(decoy->nodes);
    buffer_free(&decoy->callers);
    io_close(&decoy->sockets[1]);
    free(decoy);
}

enum status decoy_start(const struct settings *settings, int control_fd, struct decoy **out,
                        int *mounter_fd, struct error *err)
{
    struct decoy *decoy = malloc(sizeof *decoy);
    if (!decoy)
        return error_no_memory(err);
    *decoy = (struct decoy){settings, .sockets = {-1, -1}, .control_fd = control_fd,
                            .start_time = time(NULL)};
    pthread_mutex_init(&decoy->lock, NULL);
    sem_init(&decoy->started, 0, 0);
    int code = add_parts(decoy) ? 0 : ENOMEM;
    if (code == 0 && statvfs(settings->folder, &decoy->disk) != 0)
        code = errno;
    if (code == 0 && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, decoy->sockets) != 0)
        code = errno;
    if (code == 0 && (code = thread_start(&decoy->thread, 0, run, decoy)) == 0) {
        TEMP_FAILURE_RETRY(sem_wait(&decoy->started));
        if ((code = decoy->start_error) != 0)
            pthread_join(decoy->thread, NULL);
    }
    io_close(&(int){decoy->sockets[0]}); /* It stays open in the thread's table. */
    if (code != 0) {
        decoy_free(decoy);
        return error_system(err, code, "start the decoy");
    }
    *out = decoy;
    *mounter_fd = fcntl(decoy->sockets[1], F_DUPFD_CLOEXEC, 0);
    return ST_OK;
}

void decoy_arm(struct decoy *decoy)
{
    decoy->tracer = gettid();
}

void decoy_disarm(struct decoy *decoy)
{
    decoy->disarmed = true;
}

bool decoy_is_disarmed(const struct decoy *decoy)
{
    return decoy && decoy->disarmed;
}

bool decoy_take_caller(struct decoy *decoy, pid_t tid)
{
    struct buffer *callers = &decoy->callers;
    pthread_mutex_lock(&decoy->lock);
    size_t before = callers->len;
    for (size_t at = before; at > 0; at -= sizeof tid) {
        if (memcmp(callers->ptr + at - sizeof tid, &tid, sizeof tid) == 0) {
            callers->len -= sizeof tid;
            memmove(callers->ptr + at - sizeof tid, callers->ptr + callers->len, sizeof tid);
        }
    }
    bool found = callers->len < before;
    pthread_mutex_unlock(&decoy->lock);
    return found;
}

void decoy_stop(struct decoy *decoy)
{
    if (!decoy)
        return;
    shutdown(decoy->sockets[1], SHUT_RDWR);
    pthread_join(decoy->thread, NULL);
    decoy_free(decoy);
}
