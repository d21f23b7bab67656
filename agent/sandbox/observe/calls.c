#include "sandbox/observe/calls.h"

#include "sandbox/kernel.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

/* Newer than some C libraries. Calls of their age have one number on every architecture. */
#ifndef SYS_fchmodat2
#define SYS_fchmodat2 452
#endif
#ifndef SYS_setxattrat
#define SYS_setxattrat 463
#define SYS_removexattrat 466
#endif
#ifndef SYS_open_tree_attr
#define SYS_open_tree_attr 467
#endif
#ifndef SYS_file_setattr
#define SYS_file_setattr 469
#endif

#define X32_BIT UINT64_C(0x40000000)
#define WRITING_FLAGS (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC) /* O_TMPFILE needs one of them. */
#define NEW_NAMESPACES                                                                             \
    (CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID |  \
     CLONE_NEWNET)

#define CALL(call, its_kind, its_action)                                                           \
    .number = SYS_##call, .name = #call, .kind = (its_kind), .action = (its_action)
#define IDENTITY(call) CALL(call, CALL_IDENTITY, "call")
#define ALLOWANCE(call) CALL(call, CALL_ALLOWANCE, "call")
#define FORBIDDEN(call) CALL(call, CALL_FORBIDDEN, "call")

static const struct call calls[] = {
    {CALL(openat, CALL_OPEN, "write"), .file = {1, 2}, .flags = 3},
    {CALL(openat2, CALL_OPEN_HOW, "write"), .file = {1, 2}, .flags = 3},
    {CALL(statx, CALL_LOOK, "read"), .file = {1, 2}},
    {CALL(truncate, CALL_CHANGE, "write"), .file = {0, 1}},
    {CALL(mkdirat, CALL_ENTRY, "create"), .file = {1, 2}},
    {CALL(mknodat, CALL_ENTRY, "create"), .file = {1, 2}, .mode = 3},
    {CALL(unlinkat, CALL_ENTRY, "delete"), .file = {1, 2}},
    {CALL(renameat, CALL_ENTRY, "rename"), .file = {3, 4}, .source = {1, 2}},
    {CALL(renameat2, CALL_ENTRY, "rename"), .file = {3, 4}, .source = {1, 2}},
    {CALL(linkat, CALL_ENTRY, "link"), .file = {3, 4}, .linked = {1, 2}, .link_flags = 5},
    {CALL(symlinkat, CALL_ENTRY, "link"), .file = {2, 3}},
    {CALL(fchmod, CALL_CHANGE, "chmod"), .file = {1, 0}},
    {CALL(fchmodat, CALL_CHANGE, "chmod"), .file = {1, 2}},
    {CALL(fchmodat2, CALL_CHANGE, "chmod"), .file = {1, 2}, .flags = 4},
    {CALL(fchown, CALL_CHANGE, "chown"), .file = {1, 0}, .owner = 2},
    {CALL(fchownat, CALL_CHANGE, "chown"), .file = {1, 2}, .owner = 3, .flags = 5},
    {CALL(utimensat, CALL_CHANGE, "touch"), .file = {1, 2}, .flags = 4},
    {CALL(setxattr, CALL_CHANGE, "setattr"), .file = {0, 1}},
    {CALL(lsetxattr, CALL_ENTRY, "setattr"), .file = {0, 1}},
    {CALL(fsetxattr, CALL_CHANGE, "setattr"), .file = {1, 0}},
    {CALL(setxattrat, CALL_CHANGE, "setattr"), .file = {1, 2}, .flags = 3},
    {CALL(removexattr, CALL_CHANGE, "setattr"), .file = {0, 1}},
    {CALL(lremovexattr, CALL_ENTRY, "setattr"), .file = {0, 1}},
    {CALL(fremovexattr, CALL_CHANGE, "setattr"), .file = {1, 0}},
    {CALL(removexattrat, CALL_CHANGE, "setattr"), .file = {1, 2}, .flags = 3},
    {CALL(file_setattr, CALL_CHANGE, "setattr"), .file = {1, 2}, .flags = 5},
#ifdef SYS_open /* arm64 has only the newer forms. */
    {CALL(open, CALL_OPEN, "write"), .file = {0, 1}, .flags = 2},
    {CALL(creat, CALL_CHANGE, "write"), .file = {0, 1}},
    {CALL(mkdir, CALL_ENTRY, "create"), .file = {0, 1}},
    {CALL(mknod, CALL_ENTRY, "create"), .file = {0, 1}, .mode = 2},
    {CALL(unlink, CALL_ENTRY, "delete"), .file = {0, 1}},
    {CALL(rmdir, CALL_ENTRY, "delete"), .file = {0, 1}},
    {CALL(rename, CALL_ENTRY, "rename"), .file = {0, 2}, .source = {0, 1}},
    {CALL(link, CALL_ENTRY, "link"), .file = {0, 2}, .linked = {0, 1}},
    {CALL(symlink, CALL_ENTRY, "link"), .file = {0, 2}},
    {CALL(chmod, CALL_CHANGE, "chmod"), .file = {0, 1}},
    {CALL(chown, CALL_CHANGE, "chown"), .file = {0, 1}, .owner = 2},
    {CALL(lchown, CALL_ENTRY, "chown"), .file = {0, 1}, .owner = 2},
    {CALL(utime, CALL_CHANGE, "touch"), .file = {0, 1}},
    {CALL(utimes, CALL_CHANGE, "touch"), .file = {0, 1}},
    {CALL(futimesat, CALL_CHANGE, "touch"), .file = {1, 2}},
    {CALL(fork, CALL_FORK, "fork")},
    {CALL(vfork, CALL_FORK, "fork")},
    {FORBIDDEN(iopl)},
    {FORBIDDEN(ioperm)},
#endif

    {CALL(socket, CALL_SOCKET, "call")},
    {CALL(bind, CALL_BIND, "create")},
    {CALL(listen, CALL_LISTEN, "listen")},
    {CALL(connect, CALL_CONNECT, "connect")},
    {CALL(sendto, CALL_SENDTO, "send")},
    {CALL(sendmsg, CALL_SENDMSG, "send")},
    {CALL(sendmmsg, CALL_SENDMMSG, "send")},
    {CALL(write, CALL_WRITE, "send")},

    {CALL(clone, CALL_FORK, "fork"), .flags = 1, .forbidding = NEW_NAMESPACES | CLONE_UNTRACED},
    {IDENTITY(unshare), .flags = 1, .forbidding = NEW_NAMESPACES | CLONE_NEWTIME},
    /* A listener's verdict would outrank ours, and let calls through unseen. */
    {IDENTITY(seccomp), .flags = 2, .forbidding = SECCOMP_FILTER_FLAG_NEW_LISTENER},
    {IDENTITY(setuid)},
    {IDENTITY(setgid)},
    {IDENTITY(setreuid)},
    {IDENTITY(setregid)},
    {IDENTITY(setresuid)},
    {IDENTITY(setresgid)},
    {IDENTITY(setfsuid), .owner = 1},
    {IDENTITY(setfsgid), .owner = 1},
    {IDENTITY(setgroups)},
    {IDENTITY(capset)},
    {ALLOWANCE(setpriority)},
    {ALLOWANCE(sched_setscheduler)},
    {ALLOWANCE(sched_setparam)},
    {ALLOWANCE(sched_setattr)},
    {ALLOWANCE(ioprio_set)},
    {ALLOWANCE(adjtimex)},
    {ALLOWANCE(clock_adjtime)},
    {ALLOWANCE(setrlimit), .limit = 2},
    {ALLOWANCE(prlimit64), .limit = 3},
    {FORBIDDEN(mount)},
    {FORBIDDEN(umount2)},
    {FORBIDDEN(mount_setattr)},
    {FORBIDDEN(move_mount)},
    {FORBIDDEN(open_tree)},
    {FORBIDDEN(open_tree_attr)},
    {FORBIDDEN(fsopen)},
    {FORBIDDEN(fsconfig)},
    {FORBIDDEN(fsmount)},
    {FORBIDDEN(fspick)},
    {FORBIDDEN(chroot)},
    {FORBIDDEN(pivot_root)},
    {FORBIDDEN(setns)},
    {FORBIDDEN(ptrace)},
    {FORBIDDEN(process_vm_readv)},
    {FORBIDDEN(process_vm_writev)},
    {FORBIDDEN(pidfd_getfd)},
    {FORBIDDEN(bpf)},
    {FORBIDDEN(perf_event_open)},
    {FORBIDDEN(init_module)},
    {FORBIDDEN(finit_module)},
    {FORBIDDEN(delete_module)},
    {FORBIDDEN(kexec_load)},
    {FORBIDDEN(kexec_file_load)},
    {FORBIDDEN(reboot)},
    {FORBIDDEN(swapon)},
    {FORBIDDEN(swapoff)},
    {FORBIDDEN(acct)},
    {FORBIDDEN(quotactl)},
    {FORBIDDEN(syslog)},
    {FORBIDDEN(vhangup)},
    /* It fakes input, and a step shares the terminal of the agent that started it. */
    {FORBIDDEN(ioctl), .request = TIOCSTI},
    {FORBIDDEN(sethostname)},
    {FORBIDDEN(setdomainname)},
    {FORBIDDEN(settimeofday)},
    {FORBIDDEN(clock_settime)},
    {FORBIDDEN(open_by_handle_at)},
    /* No namespace separates a step from the invoking user's session keyring. */
    {FORBIDDEN(keyctl)},
    {FORBIDDEN(add_key)},
    {FORBIDDEN(request_key)},

    {CALL(clone3, CALL_ABSENT, "")}, /* Its flags are out of a filter's reach. */
    {CALL(io_uring_setup, CALL_ABSENT, "")},
    {CALL(io_uring_enter, CALL_ABSENT, "")},
    {CALL(io_uring_register, CALL_ABSENT, "")},
    {CALL(userfaultfd, CALL_ABSENT, "")}, /* It could stall the tracer's reads. */
};

const struct call *call_find(uint64_t number)
{
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        if ((uint64_t)calls[i].number == number)
            return &calls[i];
    return NULL;
}

bool call_is_native(uint32_t architecture, uint64_t number)
{
    /* -1 is no call at all, on any architecture. */
    return architecture == seccomp_arch_native() && (number < X32_BIT || (int32_t)number == -1);
}

bool call_only_reads(const struct call *call, const uint64_t arguments[6])
{
    if (call && call->kind == CALL_LOOK)
        return (int)arguments[0] == AT_FDCWD;
    return call && call->kind == CALL_OPEN && !(arguments[call->flags - 1] & WRITING_FLAGS);
}

static int add_rules_for_writing(scmp_filter_ctx filter, const struct call *call)
{
    int code = 0;
    for (uint64_t flag = 1; code == 0 && flag <= WRITING_FLAGS; flag <<= 1)
        if (flag & WRITING_FLAGS)
            code = seccomp_rule_add(filter, SCMP_ACT_TRACE(0), call->number, 1,
                                    SCMP_CMP(call->flags - 1U, SCMP_CMP_MASKED_EQ, flag, flag));
#ifdef __aarch64__ /* tracee_last_call() could not tell the descriptor. */
    if (code == 0)
        code = seccomp_rule_add(filter, SCMP_ACT_TRACE(0), call->number, 1,
                                SCMP_A0(SCMP_CMP_MASKED_EQ, UINT32_C(1) << 31, 0));
#endif
    return code != 0 ? code : seccomp_syscall_priority(filter, call->number, UINT8_MAX);
}

static int add_rule(scmp_filter_ctx filter, const struct call *call, bool stops_at_reads)
{
    if (!stops_at_reads && call->kind == CALL_LOOK)
        return 0;
    if (!stops_at_reads && call->kind == CALL_OPEN)
        return add_rules_for_writing(filter, call);
    if (call->limit) /* With no new limit it is getrlimit(), which every program calls. */
        return seccomp_rule_add(filter, SCMP_ACT_TRACE(0), call->number, 1,
                                SCMP_CMP(call->limit - 1U, SCMP_CMP_NE, 0, 0));
    if (call->request) /* The kernel ignores the upper half. */
        return seccomp_rule_add(filter, SCMP_ACT_TRACE(0), call->number, 1,
                                SCMP_A1(SCMP_CMP_MASKED_EQ, UINT32_MAX, call->request));
    switch (call->kind) {
    case CALL_WRITE:
        return 0;
    case CALL_ABSENT:
        return seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), call->number, 0);
    case CALL_SENDTO: /* With no address it is send(), which is too common to stop for. */
        return seccomp_rule_add(filter, SCMP_ACT_TRACE(0), call->number, 1,
                                SCMP_A4(SCMP_CMP_NE, 0, 0));
    case CALL_LOOK: /* With a descriptor it is a walk, or fstat(). */
        return seccomp_rule_add(filter, SCMP_ACT_TRACE(0), call->number, 1,
                                SCMP_A0(SCMP_CMP_MASKED_EQ, UINT32_MAX, (uint32_t)AT_FDCWD));
    default:
        return seccomp_rule_add(filter, SCMP_ACT_TRACE(0), call->number, 0);
    }
}

enum status calls_build_filter(bool stops_at_reads, struct buffer *out, struct error *err)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    if (!filter)
        return error_no_memory(err);
    int code = -seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_TRACE(0));
    for (size_t i = 0; code == 0 && i < COUNT_OF(calls); i++)
        code = -add_rule(filter, &calls[i], stops_at_reads);
    int fd = memfd_create("filter", MFD_CLOEXEC);
    if (code == 0)
        code = fd < 0 ? errno : -seccomp_export_bpf(filter, fd);
    if (code == 0 && !kernel_read(out, AT_FDCWD, "/proc/self/fd/%d", fd))
        code = errno;
    io_close(&fd);
    seccomp_release(filter);
    return code == 0 ? ST_OK : error_system(err, code, "build the seccomp filter");
}
