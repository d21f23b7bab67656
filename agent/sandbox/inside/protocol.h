/* What the agent and the sandbox's first process agree on. Both come from one build.
 *
 * The first process sends one byte on CONTROL_FD, which tells the agent its process ID. Once it is
 * traced, it is sent a struct setup_header, the seccomp filter and the variables. Then, for each
 * step, it is sent a struct step_message, the arguments and perhaps a further filter. Each string
 * ends with a NUL.
 *
 * In a container it inherits nothing. Given a socket's path as its argument, it first connects
 * there to make CONTROL_FD.
 *
 * The same program is also the command of two kinds of step:
 *
 *     init read PATH LINE COLUMN BEFORE AFTER
 *         Prints up to BEFORE bytes before that place, and AFTER from it on. A line of four numbers
 *         comes first: the file's lines, the offset of what is printed, how much of that is before
 *         the place, and the file's size.
 *     init edit PATH FILE
 *         FILE holds the step's `command`, as spec/records.md has it.
 */
#ifndef NIGHTLOG_SANDBOX_INSIDE_PROTOCOL_H
#define NIGHTLOG_SANDBOX_INSIDE_PROTOCOL_H

#include <stdint.h>
#include <sys/socket.h>

#define CONTROL_FD 3
/* Two sockets that are made before that byte is sent, for the agent to listen on. */
#define PROXY_FD 4
#define GATEWAY_FD 5
#define INIT_FOLDER "/nightlog"
#define INIT_PATH "/nightlog/init"
#define INIT_READ "read"
#define INIT_EDIT "edit"
#define AGENT_ID 1000 /* The user and the group, as a step sees them under bubblewrap. */

struct setup_header {
    uint64_t filter_bytes;
    uint64_t variable_count;
    uint64_t variable_bytes;
    uint64_t max_file_bytes;
    uint64_t max_processes; /* 0 where a cgroup counts them. */
    uint64_t own_groups;    /* Not 0: each step is a process group, as in an interactive shell. */
};

struct step_message { /* It points into itself. */
    struct msghdr header;
    struct iovec data;
    struct {
        uint64_t argument_count;
        uint64_t argument_bytes;
        uint64_t filter_bytes; /* It holds for this step and all later ones. */
        uint64_t has_terminal; /* Not 0: the streams are to be its controlling terminal. */
    } command;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(3 * sizeof(int))]; /* The three streams. */
};

static inline void step_message_init(struct step_message *message)
{
    *message = (struct step_message){
        .header = {.msg_iov = &message->data,
                   .msg_iovlen = 1,
                   .msg_control = message->control,
                   .msg_controllen = sizeof message->control},
        .data = {&message->command, sizeof message->command},
    };
}

#endif
