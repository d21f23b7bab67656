#include "run/cancel.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

static atomic_int first_signal;
static _Atomic enum cancel_cause known_cause;
static atomic_bool repeated;
static int pipe_fds[2] = {-1, -1};

static enum cancel_cause cause_of(const siginfo_t *info)
{
    int told = info->si_code == SI_QUEUE ? info->si_value.sival_int : CANCEL_NONE;
    if (told >= CANCEL_ROUTE && told <= CANCEL_SERVICE_HALTED && info->si_pid == getppid())
        return (enum cancel_cause)told;
    if (info->si_signo == SIGINT)
        return info->si_code == SI_KERNEL ? CANCEL_CTRL_C : CANCEL_SIGINT;
    return info->si_signo == SIGHUP ? CANCEL_SIGHUP : CANCEL_SIGTERM;
}

/* One event may bring two signals, which is no second request: a closing terminal and its shell
 * each send SIGHUP, and systemd signals a worker as well as the `serve` that then tells it. */
static void on_signal(int number, siginfo_t *info, void *context)
{
    int saved = errno;
    enum cancel_cause cause = cause_of(info);
    enum cancel_cause earlier = CANCEL_NONE;
    (void)context;
    if (atomic_compare_exchange_strong(&known_cause, &earlier, cause)) {
        first_signal = number;
        ssize_t written = write(pipe_fds[1], "", 1); /* The pipe is empty, so this succeeds. */
        (void)written;
    } else if (number != SIGHUP && cause < CANCEL_ROUTE && earlier < CANCEL_ROUTE) {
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
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_RESTART | SA_SIGINFO};
    struct sigaction hangup;
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaction(SIGHUP, &action, NULL);
    return ST_OK;
}

void cancel_send(pid_t child, enum cancel_cause cause)
{
    sigqueue(child, SIGTERM, (union sigval){.sival_int = (int)cause});
}

enum cancel_cause cancel_cause(void)
{
    return known_cause;
}

const char *cancel_cause_text(enum cancel_cause cause)
{
    static const char *const texts[] = {
        [CANCEL_NONE] = "cancelled",
        [CANCEL_CTRL_C] = "cancelled by the user with Ctrl-C",
        [CANCEL_SIGINT] = "stopped by SIGINT",
        [CANCEL_SIGTERM] = "stopped by SIGTERM",
        [CANCEL_SIGHUP] = "stopped by SIGHUP, as when a terminal is closed",
        [CANCEL_ROUTE] = "cancelled by the user with POST /cancel",
        [CANCEL_SERVICE_SIGINT] = "the service was stopped by SIGINT",
        [CANCEL_SERVICE_SIGTERM] = "the service was stopped by SIGTERM",
        [CANCEL_SERVICE_SIGHUP] = "the service was stopped by SIGHUP, as when a terminal is closed",
        [CANCEL_SERVICE_HALTED] = "the service stopped, as another task could not be recorded",
    };
    return texts[cause];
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
