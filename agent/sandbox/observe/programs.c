#include "sandbox/observe/programs.h"

#include "base/beneath.h"
#include "base/clock.h"
#include "base/file_hash.h"
#include "base/path.h"
#include "sandbox/kernel.h"
#include "sandbox/observe/tracee.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

#define MAX_HASHED_BYTES (1L << 30) /* Every process of the sandbox waits meanwhile. */
#define WORTH_REMEMBERING_BYTES (256L << 10)
#define READ_FLAGS (O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)
#define COARSEST_CTIME_S 2
#define MAX_INTERPRETER_WORDS 10 /* Two for each of the five scripts that the kernel nests. */

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return beneath_is_same(a, b) && a->st_size == b->st_size &&
           a->st_ctim.tv_sec == b->st_ctim.tv_sec && a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

/* Whether any later write would change the ctime. On tmpfs, one through mmap() need not. */
static bool shows_writes(int fd, const struct stat *info)
{
    struct statfs disk;
    return time(NULL) > info->st_ctim.tv_sec + COARSEST_CTIME_S && fstatfs(fd, &disk) == 0 &&
           disk.f_type != TMPFS_MAGIC;
}

/* Closes fd, which may be -1. */
static struct program_hash hash_program(struct program_reader *reader, int fd)
{
    struct program_hash out = {.state = PROGRAM_HASH_UNREADABLE};
    struct stat info;
    if (fd < 0 || fstat(fd, &info) != 0 || !S_ISREG(info.st_mode) ||
        info.st_size > MAX_HASHED_BYTES)
        goto out;
    for (size_t i = 0; i < MIN(reader->known_count, PROGRAM_KNOWN_FILES); i++) {
        if (is_same_file(&reader->known[i].info, &info)) {
            out = (struct program_hash){PROGRAM_HASH_KNOWN, reader->known[i].hash};
            goto out;
        }
    }
    bool remember = info.st_size >= WORTH_REMEMBERING_BYTES && shows_writes(fd, &info);
    if (file_hash(fd, (uint64_t)info.st_size, &out.value) != 0)
        goto out;
    out.state = PROGRAM_HASH_KNOWN;
    if (remember)
        reader->known[reader->known_count++ % PROGRAM_KNOWN_FILES] =
            (struct known_file){info, out.value};
out:
    io_close(&fd);
    return out;
}

static bool hashes_are_wanted(const struct observer *observer)
{
    return observer->settings->sink.program != NULL;
}

static bool steps_can_write(const struct observer *observer, const char *path)
{
    return settings_is_writable(observer->settings, path) || strncmp(path, "/memfd:", 7) == 0;
}

/* The very file that runs, whatever has become of its name. */
static struct program_hash hash_executable(struct program_reader *reader,
                                           const struct observer *observer, pid_t tid)
{
    char link[32];
    snprintf(link, sizeof link, "/proc/%d/exe", tid);
    if (reader->file[0] && !steps_can_write(observer, reader->file))
        return (struct program_hash){.state = PROGRAM_HASH_NONE};
    return hash_program(reader, open(link, O_RDONLY | O_CLOEXEC));
}

/* A script that was started from a descriptor may have no name. -1 if `name` is not such a one. */
static int open_by_descriptor(pid_t tid, const char *name)
{
    struct bytes number = bytes_str(strcmp(name, "/dev/stdin") == 0 ? "/dev/fd/0" : name);
    uint64_t theirs;
    if (!(bytes_skip_prefix(&number, "/dev/fd/") || bytes_skip_prefix(&number, "/proc/self/fd/")) ||
        !bytes_to_u64(number, &theirs) || theirs > INT_MAX)
        return -1;
    char link[32];
    int taken = tracee_take_fd(tid, (int)theirs);
    snprintf(link, sizeof link, "/proc/self/fd/%d", taken); /* Theirs may not be for reading. */
    int fd = open(link, READ_FLAGS);
    io_close(&taken);
    return fd;
}

/* `resolved` is the name with its links followed. */
static struct program_hash hash_script(struct program_reader *reader,
                                       const struct observer *observer, pid_t tid, const char *name,
                                       const char *resolved)
{
    if (resolved[0] == '/' && !steps_can_write(observer, resolved))
        return (struct program_hash){.state = PROGRAM_HASH_NONE};
    struct open_how how = {.flags = READ_FLAGS, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS};
    int fd = open_by_descriptor(tid, name);
    /* A link in /proc says this of a file that has no name. One that is called so is another. */
    if (fd < 0 && resolved[0] == '/' && !strstr(resolved, " (deleted)"))
        fd = (int)syscall(SYS_openat2, observer->root, resolved, &how, sizeof how);
    return hash_program(reader, fd);
}

/* The kernel puts the name that execve() was given right after the new environment. */
static bool read_given_name(pid_t tid, struct buffer *text, char out[PATH_MAX])
{
    struct task_stat stat;
    return kernel_read(text, AT_FDCWD, "/proc/%d/stat", tid) && kernel_task_stat(text, &stat) &&
           stat.environment_end != 0 && tracee_read_string(tid, stat.environment_end, out);
}

/* For a script the kernel puts the interpreter's words first, and then the script's name. Moves
 * them out of the arguments. False if the name is not there. */
static bool split_interpreter(struct sandbox_program *program, const char *name)
{
    struct bytes rest = program->arguments;
    struct bytes word;
    for (size_t i = 0; i < MAX_INTERPRETER_WORDS && bytes_take_until(&rest, '\0', &word); i++) {
        struct bytes after = rest;
        if (bytes_take_until(&after, '\0', &word) && bytes_equal(word, bytes_str(name))) {
            program->interpreter = bytes_before(program->arguments, rest);
            program->arguments = rest;
            return true;
        }
    }
    return false;
}

/* After a link, ".." leads elsewhere than the text says, so a name that has it is not tidied. One
 * that is too long to join stays relative. */
static void make_absolute(const char *cwd, const char *name, char out[PATH_MAX])
{
    memcpy(out, cwd, PATH_MAX);
    if (cwd[0] == '/' && !strstr(name, "..") && path_extend(out, name))
        return;
    if (cwd[0] != '/' || name[0] == '/' || snprintf(out, PATH_MAX, "%s/%s", cwd, name) >= PATH_MAX)
        snprintf(out, PATH_MAX, "%s", name);
}

bool program_read(struct program_reader *reader, const struct observer *observer, pid_t tid,
                  struct sandbox_program *out)
{
    *out = (struct sandbox_program){.time_ms = (int64_t)clock_unix_ms(),
                                    .path = reader->path,
                                    .file = reader->file,
                                    .script = "",
                                    .cwd = reader->cwd};
    char name[PATH_MAX];
    tracee_program(tid, reader->file);
    if (!tracee_fd_path(tid, AT_FDCWD, reader->cwd))
        snprintf(reader->cwd, PATH_MAX, UNKNOWN_TARGET);
    if (!read_given_name(tid, &reader->text, name))
        snprintf(name, sizeof name, "%s", reader->file[0] ? reader->file : UNKNOWN_TARGET);
    kernel_read(&reader->text, AT_FDCWD, "/proc/%d/cmdline", tid);
    out->arguments = buffer_view(&reader->text);
    if (hashes_are_wanted(observer))
        out->hash = hash_executable(reader, observer, tid);

    if (strcmp(name, UNKNOWN_TARGET) == 0 && !reader->file[0])
        snprintf(reader->path, PATH_MAX, UNKNOWN_TARGET);
    else
        make_absolute(reader->cwd, name, reader->path);
    struct sandbox_program script = *out;
    if (strcmp(reader->path, reader->file) != 0 && split_interpreter(&script, name)) {
        char *resolved = reader->script;
        memcpy(resolved, reader->cwd, PATH_MAX);
        tracee_resolve(tid, observer->root, resolved, name, true);
        if (reader->cwd[0] != '/' && name[0] != '/')
            snprintf(resolved, PATH_MAX, UNKNOWN_TARGET);
        /* Otherwise a program was given its own name, or that of a descriptor that is closed. */
        if (strcmp(resolved, reader->file) != 0 && !path_below(resolved, "/proc")) {
            script.script = resolved;
            script.interpreter_hash = script.hash;
            if (hashes_are_wanted(observer))
                script.hash = hash_script(reader, observer, tid, name, resolved);
            *out = script;
        }
    }
    return !reader->text.failed;
}

void program_reader_free(struct program_reader *reader)
{
    buffer_free(&reader->text);
}
