/* What the supervisor and the sandbox's first process agree on. Both come from one build.
 *
 * The first process sends one byte on CONTROL_FD, which tells the supervisor its process ID. Once
 * it is traced, it is sent a struct launch_header, the seccomp filter, and then the arguments and
 * the variables, each ending with a NUL.
 *
 * In a container it inherits nothing. Given a socket's path as its argument, it first connects
 * there to make CONTROL_FD, and is sent one byte that carries its three streams.
 */
#ifndef NIGHTLOG_SANDBOX_INSIDE_PROTOCOL_H
#define NIGHTLOG_SANDBOX_INSIDE_PROTOCOL_H

#include <stdint.h>
#include <sys/socket.h>

#define CONTROL_FD 3
#define SOCKET_FD                                                                                  \
    4 /* Made before that byte is sent, for the supervisor to listen on if it likes. */
#define INIT_PATH "/nightlog/init"
#define AGENT_ID 1000 /* The user and the group, as a step sees them under bubblewrap. */

struct launch_header {
    uint64_t filter_bytes;
    uint64_t argument_count;
    uint64_t variable_count;
    uint64_t string_bytes;
    uint64_t max_file_bytes;
    uint64_t max_processes; /* 0 where a cgroup counts them. */
};

struct streams_message {
    struct msghdr header;
    struct iovec data;
    char byte;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(3 * sizeof(int))];
};

static inline void streams_message_init(struct streams_message *message)
{
    *message = (struct streams_message){
        .header = {.msg_iov = &message->data,
                   .msg_iovlen = 1,
                   .msg_control = message->control,
                   .msg_controllen = sizeof message->control},
        .data = {&message->byte, 1},
    };
}

#endif
