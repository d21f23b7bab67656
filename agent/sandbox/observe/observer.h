/* Decides which of a step's system calls are evidence. Used by the tracer's thread alone. */
#ifndef NIGHTLOG_SANDBOX_OBSERVE_OBSERVER_H
#define NIGHTLOG_SANDBOX_OBSERVE_OBSERVER_H

#include "sandbox/limits/growth.h"
#include "sandbox/observe/calls.h"
#include "sandbox/observe/decoy.h"
#include "sandbox/observe/endpoints.h"
#include "sandbox/observe/gateway_port.h"
#include "sandbox/proxy/proxy.h"
#include "sandbox/settings.h"

#include <sys/types.h>

/* The target when the kernel denied a call whose argument we could not read. */
#define UNKNOWN_TARGET "(unknown)"

struct observer {
    const struct settings *settings;
    struct proxy *proxy;  /* Or NULL. */
    int root;             /* The sandbox's root folder. */
    bool memory_shared;   /* Some process has shared all its memory with another. */
    struct endpoints own; /* Sockets in the sandbox. */
    struct growth *growth;
    struct gateway_port *gateway; /* Or NULL. */
    struct decoy *decoy;          /* Or NULL. */
};

/* One system call of one thread. */
struct event {
    pid_t tid;
    uint64_t step; /* That the thread belongs to. */
    const struct call *call;
    uint64_t arguments[6];
    int error; /* Once it has returned: its errno, or 0. */
};

/* By the numbers of struct call. 0 for an argument that the call does not have. */
uint64_t event_argument(const struct event *event, uint8_t number);

/* Before the call: the errno with which it must be refused, or 0. Sets event->call to NULL if there
 * will be nothing to judge. */
int observer_screen(struct observer *observer, struct event *event);
/* After it. True if the thread's next writes should be reported too: they may be datagrams, or
 * set its score for the out-of-memory killer. */
bool observer_judge(struct observer *observer, const struct event *event);
/* After a successful execve(). */
void observer_judge_program(struct observer *observer, const struct event *event);

/* Fills in the action, call, errno and program where they are unset. The target was read from
 * `address`, or from no memory if that is 0. */
void observer_describe(const struct observer *observer, const struct event *event, uint64_t address,
                       struct sandbox_attempt *attempt, char program[PATH_MAX]);
void observer_record(struct observer *observer, const struct event *event, uint64_t address,
                     enum sandbox_class class, struct sandbox_attempt attempt);
/* Records the call itself as a denied privilege. */
void observer_record_privilege(struct observer *observer, const struct event *event,
                               const char *detail);

#endif
