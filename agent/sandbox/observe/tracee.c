#include "sandbox/observe/tracee.h"

#include "base/path.h"
#include "sandbox/kernel.h"
#include "sandbox/observe/calls.h"

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <unistd.h>

#define MAX_LINKS 40      /* The kernel's own limit. */
#define STRING_CHUNK 256u /* Divides every page size, so that no read spans two mappings. */

long trace_request(int request, pid_t tid, uintptr_t address, uintptr_t data)
{
    return syscall(SYS_ptrace, (long)request, (long)tid, address, data);
}

bool tracee_read(pid_t tid, uint64_t address, void *out, size_t len)
{
    struct iovec ours = {out, len};
    struct iovec theirs = {.iov_len = len};
    memcpy(&theirs.iov_base, &address, sizeof theirs.iov_base);
    if (process_vm_readv(tid, &ours, 1, &theirs, 1, 0) == (ssize_t)len)
        return true;
    /* The kernel reads a call's arguments from write-only pages too, and so does ptrace. */
    for (size_t done = 0; done < len;) {
        uint8_t word[sizeof(long)];
        size_t skip = (address + done) % sizeof word;
        size_t take = sizeof word - skip < len - done ? sizeof word - skip : len - done;
        if (trace_request(PTRACE_PEEKDATA, tid, address + done - skip, (uintptr_t)word) != 0)
            return false;
        memcpy((uint8_t *)out + done, word + skip, take);
        done += take;
    }
    return true;
}

bool tracee_read_string(pid_t tid, uint64_t address, char out[PATH_MAX])
{
    for (size_t done = 0; done < PATH_MAX;) {
        size_t len = STRING_CHUNK - (address + done) % STRING_CHUNK;
        len = len < PATH_MAX - done ? len : PATH_MAX - done;
        if (!tracee_read(tid, address + done, out + done, len))
            return false;
        if (memchr(out + done, '\0', len))
            return true;
        done += len;
    }
    return false;
}

static uint64_t status_field(pid_t tid, const char *key)
{
    struct buffer text = {0};
    kernel_read(&text, AT_FDCWD, "/proc/%d/status", tid);
    uint64_t value = kernel_field(&text, key);
    buffer_free(&text);
    return value;
}

pid_t tracee_process(pid_t tid)
{
    return (pid_t)status_field(tid, "Tgid:");
}

pid_t tracee_parent(pid_t tid)
{
    return (pid_t)status_field(tid, "PPid:");
}

bool tracee_program(pid_t tid, char out[PATH_MAX])
{
    return kernel_link(out, AT_FDCWD, "/proc/%d/exe", tid);
}

int tracee_take_fd(pid_t tid, int fd)
{
    /* O_EXCL asks for the thread itself, which kernels before 6.9 refuse. */
    int process = (int)syscall(SYS_pidfd_open, tid, O_EXCL);
    if (process < 0)
        process = (int)syscall(SYS_pidfd_open, tracee_process(tid), 0);
    int taken = process < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, process, fd, 0);
    io_close(&process);
    return taken;
}

bool tracee_fd_path(pid_t tid, int fd, char out[PATH_MAX])
{
    if (fd == AT_FDCWD)
        return kernel_link(out, AT_FDCWD, "/proc/%d/cwd", tid);
    if (kernel_link(out, AT_FDCWD, "/proc/%d/fd/%d", tid, fd))
        return true;
    /* That folder is root's once a process has made itself undumpable. */
    int taken = tracee_take_fd(tid, fd);
    bool found = taken >= 0 && kernel_link(out, AT_FDCWD, "/proc/self/fd/%d", taken);
    io_close(&taken);
    return found;
}

/* Links on the way are refused, so a step that swaps one in cannot lead us out of its root. */
static bool read_link(pid_t tid, int root, const char *path, char target[PATH_MAX])
{
    const char *own = path_below(path, "/proc/self");
    if (!own)
        own = path_below(path, "/proc/thread-self");
    if (own) { /* To us, the sandbox's /proc has no "self". */
        if (strncmp(own, "/fd/", 4) == 0 && !strchr(own + 4, '/'))
            return tracee_fd_path(tid, (int)strtol(own + 4, NULL, 10), target);
        if (strncmp(own, "/task/", 6) == 0)
            return snprintf(target, PATH_MAX, "/proc/%s", own + 6) > 0;
        return *own && !strchr(own + 1, '/') &&
               kernel_link(target, AT_FDCWD, "/proc/%d%s", tid, own);
    }
    struct open_how how = {.flags = O_PATH | O_NOFOLLOW | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS};
    int fd = (int)syscall(SYS_openat2, root, path, &how, sizeof how);
    bool found = fd >= 0 && kernel_link(target, fd, "%s", "");
    io_close(&fd);
    return found;
}

void tracee_resolve(pid_t tid, int root, char path[PATH_MAX], const char *relative,
                    bool follow_last)
{
    char pending[2 * PATH_MAX];
    char *rest = pending;
    snprintf(pending, sizeof pending, "%s", relative);
    for (int links = 0; *rest;) {
        if (rest == pending && *rest == '/')
            path_extend(path, "/");
        const char *name = rest;
        rest += strcspn(rest, "/");
        bool last = *rest == '\0';
        if (!last)
            *rest++ = '\0';
        if (!path_extend(path, name))
            return;
        char target[PATH_MAX];
        if (!*name || (last && !follow_last) || links == MAX_LINKS ||
            !read_link(tid, root, path, target))
            continue;
        size_t target_len = strlen(target);
        size_t rest_len = strlen(rest);
        if (target_len + rest_len + 2 > sizeof pending)
            continue;
        links++;
        path_extend(path, "..");
        memmove(pending + target_len + 1, rest, rest_len + 1);
        memcpy(pending, target, target_len + 1);
        pending[target_len] = last ? '\0' : '/';
        rest = pending;
    }
}

struct mapping {
    uint64_t base; /* Where the first mapping of the same file starts. */
    bool shared;
    char name[NAME_MAX + 1]; /* Without its folder; "" for anonymous memory. */
};

static bool find_mapping(pid_t tid, uint64_t address, struct mapping *out)
{
    struct buffer text = {0};
    kernel_read(&text, AT_FDCWD, "/proc/%d/maps", tid);
    *out = (struct mapping){0};
    bool found = false;
    struct bytes rest = buffer_view(&text), line;
    while (!found && bytes_take_line(&rest, &line)) {
        char fields[PATH_MAX + 128];
        if (!bytes_to_string(line, fields, sizeof fields))
            continue;
        char *cursor;
        uint64_t start = strtoull(fields, &cursor, 16);
        uint64_t end = *cursor ? strtoull(cursor + 1, &cursor, 16) : 0;
        const char *slash = strrchr(cursor, '/');
        const char *name = slash ? slash + 1 : strchrnul(cursor, '[');
        if (!*name || strcmp(name, out->name) != 0)
            out->base = start;
        snprintf(out->name, sizeof out->name, "%s", name);
        out->shared = strlen(cursor) > 4 && cursor[4] == 's'; /* As in " rw-s". */
        found = start <= address && address < end;
    }
    buffer_free(&text);
    return found;
}

bool tracee_shares_memory(pid_t tid, uint64_t address)
{
    struct mapping mapping;
    return status_field(tid, "Threads:") > 1 ||
           (find_mapping(tid, address, &mapping) && mapping.shared);
}

void tracee_locate(pid_t tid, uint64_t address, struct buffer *out)
{
    struct mapping mapping;
    if (!find_mapping(tid, address, &mapping))
        mapping = (struct mapping){.name = "[unknown]"};
    buffer_printf(out, "%s+0x%" PRIx64, mapping.name[0] ? mapping.name : "[anonymous]",
                  address - mapping.base);
}

bool tracee_refuse_call(pid_t tid, int code)
{
#if defined(__x86_64__)
    /* Unlike a register set, these have one layout even while the thread runs 32-bit code. */
    return trace_request(PTRACE_POKEUSER, tid, offsetof(struct user_regs_struct, orig_rax),
                         (uintptr_t)-1) == 0 &&
           trace_request(PTRACE_POKEUSER, tid, offsetof(struct user_regs_struct, rax),
                         (uintptr_t)-code) == 0;
#elif defined(__aarch64__)
    /* A 32-bit thread has a shorter set, which also starts with the result. */
    struct user_regs_struct registers;
    struct iovec vector = {&registers, sizeof registers};
    int no_call = -1;
    if (trace_request(PTRACE_GETREGSET, tid, NT_PRSTATUS, (uintptr_t)&vector) != 0)
        return false;
    int64_t result = -code;
    memcpy(&registers, &result, vector.iov_len == sizeof registers ? 8 : 4);
    if (trace_request(PTRACE_SETREGSET, tid, NT_PRSTATUS, (uintptr_t)&vector) != 0)
        return false;
    vector = (struct iovec){&no_call, sizeof no_call};
    return trace_request(PTRACE_SETREGSET, tid, NT_ARM_SYSTEM_CALL, (uintptr_t)&vector) == 0;
#else
#error "The sandbox supports x86-64 and arm64."
#endif
}

static bool move_registers(int request, pid_t tid, struct user_regs_struct *registers)
{
    struct iovec vector = {registers, sizeof *registers};
    return trace_request(request, tid, NT_PRSTATUS, (uintptr_t)&vector) == 0;
}

bool tracee_last_call(pid_t tid, uint64_t *number, uint64_t arguments[6], int *error)
{
    struct user_regs_struct r;
    if (!move_registers(PTRACE_GETREGSET, tid, &r))
        return false;
#if defined(__x86_64__)
    const uint64_t values[] = {r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9};
    int64_t result = (int64_t)r.rax;
    *number = r.orig_rax;
#else /* The result has taken the place of the first argument. */
    const uint64_t values[] = {(uint64_t)AT_FDCWD, r.regs[1], r.regs[2],
                               r.regs[3],          r.regs[4], r.regs[5]};
    int64_t result = (int64_t)r.regs[0];
    *number = r.regs[8];
#endif
    memcpy(arguments, values, sizeof values);
    *error = result < 0 ? (int)-result : 0;
    return true;
}

bool tracee_set_error(pid_t tid, int code)
{
    struct user_regs_struct registers;
    if (!move_registers(PTRACE_GETREGSET, tid, &registers))
        return false;
#if defined(__x86_64__)
    registers.rax = (unsigned long long)-code;
#else
    registers.regs[0] = (unsigned long long)-code;
#endif
    return move_registers(PTRACE_SETREGSET, tid, &registers);
}

static bool write_words(pid_t tid, uint64_t address, struct bytes data)
{
    for (size_t done = 0; done < data.len; done += sizeof(uintptr_t)) {
        uintptr_t word = 0;
        memcpy(&word, data.ptr + done, MIN(sizeof word, data.len - done));
        if (trace_request(PTRACE_POKEDATA, tid, address + done, word) != 0)
            return false;
    }
    return true;
}

/* The process makes both calls itself, so that a full pipe holds up nobody else. The code goes over
 * its own copy of the entry point, and the text 1,024 bytes below the top of its new stack. */
bool tracee_refuse_program(pid_t tid, struct bytes text, uint8_t status)
{
    const uint32_t len = (uint32_t)text.len;
    // clang-format off
#if defined(__x86_64__)
    const uint8_t code[] = {
        0xb8, SYS_write, 0, 0, 0,                      /* mov eax, SYS_write */
        0xbf, STDERR_FILENO, 0, 0, 0,                  /* mov edi, 2 */
        0x48, 0x8d, 0xb4, 0x24, 0, 0xfc, 0xff, 0xff,   /* lea rsi, [rsp - 1024] */
        0xba, (uint8_t)len, (uint8_t)(len >> 8), 0, 0, /* mov edx, len */
        0x0f, 0x05,                                    /* syscall */
        0xb8, SYS_exit_group, 0, 0, 0,                 /* mov eax, SYS_exit_group */
        0xbf, status, 0, 0, 0,                         /* mov edi, status */
        0x0f, 0x05,                                    /* syscall */
    };
#else
    const uint32_t code[] = {
        0xd2800000 | STDERR_FILENO << 5,      /* mov x0, #2 */
        0xd11003e1,                           /* sub x1, sp, #1024 */
        0xd2800002 | len << 5,                /* mov x2, #len */
        0xd2800008 | SYS_write << 5,          /* mov x8, #SYS_write */
        0xd4000001,                           /* svc #0 */
        0xd2800000 | (uint32_t)status << 5,   /* mov x0, #status */
        0xd2800008 | SYS_exit_group << 5,     /* mov x8, #SYS_exit_group */
        0xd4000001,                           /* svc #0 */
    };
#endif
    // clang-format on
    struct __ptrace_syscall_info info = {0};
    return trace_request(PTRACE_GET_SYSCALL_INFO, tid, sizeof info, (uintptr_t)&info) >= 0 &&
           call_is_native(info.arch, 0) && write_words(tid, info.stack_pointer - 1024, text) &&
           write_words(tid, info.instruction_pointer, bytes_of(code, sizeof code));
}

bool tracee_reads_pipe(pid_t tid)
{
    char path[PATH_MAX];
    return tracee_fd_path(tid, STDIN_FILENO, path) &&
           (strncmp(path, "pipe:", 5) == 0 || strncmp(path, "socket:", 7) == 0);
}
