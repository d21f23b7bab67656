#include "run/cancel.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

static atomic_int first_signal;
static atomic_bool repeated;
static int pipe_fds[2] = {-1, -1};

static void on_signal(int number)
{
    int saved = errno;
    int none = 0;
    if (atomic_compare_exchange_strong(&first_signal, &none, number)) {
        ssize_t written = write(pipe_fds[1], "", 1); /* The pipe is empty, so this succeeds. */
        (void)written;
    } else if (number != SIGHUP) { /* A closing terminal and its shell each send that one. */
        repeated = true;
    }
    errno = saved;
}

enum status cancel_install(struct error *err)
{
    if (pipe_fds[0] >= 0)
        return ST_OK;
    if (pipe2(pipe_fds, O_CLOEXEC) != 0)
        return error_system(err, errno, "pipe");
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    struct sigaction hangup;
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaction(SIGHUP, &action, NULL);
    return ST_OK;
}

int cancel_signal(void)
{
    return first_signal;
}

bool cancel_requested(void)
{
    return first_signal != 0;
}

bool cancel_repeated(void)
{
    return repeated;
}

int cancel_fd(void)
{
    return pipe_fds[0];
}
