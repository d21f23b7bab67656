#include "sandbox/limits/census.h"

#include "sandbox/kernel.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#define KIB 1024

static DIR *list(int folder, const char *name)
{
    int fd = openat(folder, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing)
        io_close(&fd);
    return listing;
}

/* The next process or descriptor. Closes the listing at its end; accepts NULL. */
static const char *next_number(DIR *listing)
{
    if (!listing)
        return NULL;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (entry->d_name[0] >= '0' && entry->d_name[0] <= '9')
            return entry->d_name;
    closedir(listing);
    return NULL;
}

static DIR *list_of_process(int proc, const char *pid, const char *what)
{
    char name[NAME_MAX + 16];
    snprintf(name, sizeof name, "%s/%s", pid, what);
    return list(proc, name);
}

struct census census_take(int proc)
{
    struct census census = {0};
    struct buffer text = {0};
    struct task_stat stat;
    DIR *processes = list(proc, ".");
    for (const char *pid; (pid = next_number(processes));) {
        if (kernel_read(&text, proc, "%s/stat", pid) && kernel_task_stat(&text, &stat))
            census.cpu_ms += stat.own_ms + stat.reaped_ms;
        DIR *threads = list_of_process(proc, pid, "task");
        for (const char *tid; (tid = next_number(threads));)
            if (kernel_read(&text, proc, "%s/task/%s/stat", pid, tid) &&
                kernel_task_stat(&text, &stat))
                census.busy |= strchr("RDt", stat.state) != NULL;
    }
    buffer_free(&text);
    return census;
}

struct memory_source {
    const char *file, *private, *swapped, *shared;
};

static uint64_t sum_memory(int proc, const struct memory_source *source, uint64_t scratch_bytes)
{
    uint64_t private = 0;
    uint64_t shared = 0;
    struct buffer text = {0};
    DIR *processes = list(proc, ".");
    for (const char *pid; (pid = next_number(processes));) {
        /* Any thread will do, but the first may have exited, and then shows nothing. */
        bool counted = false;
        DIR *threads = list_of_process(proc, pid, "task");
        for (const char *tid; (tid = next_number(threads));) {
            if (counted || !kernel_read(&text, proc, "%s/task/%s/%s", pid, tid, source->file))
                continue;
            uint64_t own =
                kernel_field(&text, source->private) + kernel_field(&text, source->swapped);
            private += own * KIB;
            shared += kernel_field(&text, source->shared) * KIB;
            counted = own > 0;
        }
    }
    buffer_free(&text);
    return private + (shared > scratch_bytes ? shared : scratch_bytes);
}

uint64_t census_memory(int proc, uint64_t scratch_bytes, uint64_t limit_bytes)
{
    static const struct memory_source cheap = {"status", "RssAnon:", "VmSwap:", "RssShmem:"};
    static const struct memory_source exact = {"smaps_rollup",
                                               "Pss_Anon:", "SwapPss:", "Pss_Shmem:"};
    uint64_t bytes = sum_memory(proc, &cheap, scratch_bytes);
    return bytes <= limit_bytes ? bytes : sum_memory(proc, &exact, scratch_bytes);
}

static int compare_inodes(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(ino_t));
}

static bool first_sight(void **seen, ino_t inode)
{
    if (tfind(&inode, seen, compare_inodes))
        return false;
    ino_t *key = malloc(sizeof *key);
    if (key)
        *key = inode;
    if (key && !tsearch(key, seen, compare_inodes))
        free(key);
    return true;
}

/* An overlay's files have device numbers of their own. The sandbox's overlays write to its disk. */
static bool is_in_overlay(int folder, const char *name)
{
    struct statfs info;
    int fd = openat(folder, name, O_PATH | O_CLOEXEC);
    bool found = fd >= 0 && fstatfs(fd, &info) == 0 && info.f_type == OVERLAYFS_SUPER_MAGIC;
    io_close(&fd);
    return found;
}

uint64_t census_deleted_files(int proc, dev_t device)
{
    uint64_t bytes = 0;
    void *seen = NULL;
    DIR *processes = list(proc, ".");
    for (const char *pid; (pid = next_number(processes));) {
        DIR *fds = list_of_process(proc, pid, "fd");
        for (const char *fd; (fd = next_number(fds));) {
            struct stat info;
            if (fstatat(dirfd(fds), fd, &info, 0) == 0 && info.st_nlink == 0 &&
                (info.st_dev == device || is_in_overlay(dirfd(fds), fd)) &&
                first_sight(&seen, info.st_ino))
                bytes += (uint64_t)info.st_blocks * 512;
        }
    }
    tdestroy(seen, free);
    return bytes;
}

bool census_is_deleted(const char *path)
{
    static const char mark[] = " (deleted)";
    size_t len = strlen(path);
    return len >= strlen(mark) && strcmp(path + len - strlen(mark), mark) == 0;
}

/* Closes fd. */
static bool visit_file(int fd, census_visit *visit, void *context)
{
    char path[PATH_MAX];
    struct stat info;
    bool known = fstat(fd, &info) == 0;
    if (known && S_ISREG(info.st_mode) &&
        (known = kernel_link(path, AT_FDCWD, "/proc/self/fd/%d", fd)))
        visit(context, path, &fd);
    io_close(&fd);
    return known;
}

static bool visit_descriptors(int process, census_visit *visit, void *context)
{
    DIR *fds = list(process, "fd");
    bool whole = fds != NULL;
    for (const char *name; (name = next_number(fds));) {
        struct stat link; /* Its mode says what the descriptor was opened for. */
        if (fstatat(dirfd(fds), name, &link, AT_SYMLINK_NOFOLLOW) == 0 && !(link.st_mode & S_IWUSR))
            continue;
        int fd = openat(dirfd(fds), name, O_PATH | O_CLOEXEC);
        whole &= fd >= 0 ? visit_file(fd, visit, context) : errno == ENOENT;
    }
    return whole;
}

/* A mapping outlasts its descriptor, and can be made writable later. Only root may open it through
 * /proc, so it is found by its path. */
static bool visit_mappings(int process, census_visit *visit, void *context)
{
    struct buffer text = {0};
    int root = openat(process, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);
    bool whole = root >= 0 && kernel_read(&text, process, "maps");
    for (struct bytes rest = buffer_view(&text), line; whole && bytes_take_line(&rest, &line);) {
        char fields[PATH_MAX + 128];
        const uint8_t *space = memchr(line.ptr, ' ', line.len);
        if (!space || line.ptr + line.len - space < 5 || space[4] != 's') /* As in " rw-s". */
            continue;
        whole = bytes_to_string(line, fields, sizeof fields);
        const char *path = whole ? strchr(fields, '/') : NULL;
        if (!path || census_is_deleted(path)) /* Shared memory is named so too. */
            continue;
        struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                               .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS};
        int fd = (int)syscall(SYS_openat2, root, path, &how, sizeof how);
        whole = fd >= 0 && visit_file(fd, visit, context);
    }
    io_close(&root);
    buffer_free(&text);
    return whole;
}

/* A first thread that has exited shows no files, although the others may still have some. */
static bool has_ended(int process)
{
    struct buffer text = {0};
    struct task_stat stat;
    bool ended = !kernel_read(&text, process, "stat") ||
                 (kernel_task_stat(&text, &stat) && stat.exiting &&
                  (!kernel_read(&text, process, "status") || kernel_field(&text, "Threads:") <= 1));
    buffer_free(&text);
    return ended;
}

bool census_open_files_of(int proc, const char *pid, census_visit *visit, void *context)
{
    int process = openat(proc, pid, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (process < 0)
        return errno == ENOENT || errno == ESRCH;
    bool whole =
        (visit_descriptors(process, visit, context) && visit_mappings(process, visit, context)) ||
        has_ended(process);
    close(process);
    return whole;
}

bool census_open_files(int proc, census_visit *visit, void *context)
{
    bool whole = true;
    DIR *processes = list(proc, ".");
    for (const char *pid; (pid = next_number(processes));)
        if (strcmp(pid, "1") != 0) /* That one is ours, and only starts steps. */
            whole &= census_open_files_of(proc, pid, visit, context);
    return whole;
}
