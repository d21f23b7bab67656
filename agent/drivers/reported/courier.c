#include "drivers/reported/courier.h"

#include "base/clock.h"
#include "base/signer.h"
#include "record/forward.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define LOCKS_FOLDER "couriers"
#define REFUSAL_FILE "refused"
#define LIFETIME_MS (24ULL * 3600 * 1000)

/* Of the courier's own process; struct patience has no room for them. */
static struct path work_lock;
static uint64_t deadline_ms;

/* The lock's file goes when the home is removed. */
static bool should_end(void)
{
    return clock_steady_ms() >= deadline_ms || !path_exists(work_lock.text);
}

static struct path refusal_path(const struct reporter *reporter, const char *run)
{
    return path_format("%s/" RECORDER_RUNS_FOLDER "/%s/" REFUSAL_FILE,
                       destination_home(reporter->destination), run);
}

enum status courier_check(const struct reporter *reporter, const char *run, struct error *err)
{
    struct buffer cause = {0};
    enum status st = ST_OK;
    if (file_read(refusal_path(reporter, run).text, sizeof err->message, &cause, err) == ST_OK)
        st = error_set(err, ST_DENIED, "run %s is spooled, but does not reach the log: %s", run,
                       buffer_str(&cause));
    buffer_free(&cause);
    return st;
}

/* Returns how many runs were refused. */
static size_t deliver_all(const struct reporter *reporter, const struct patience *patience)
{
    struct path spools = path_join(destination_home(reporter->destination), RECORDER_SPOOL_FOLDER);
    struct strings runs = {0};
    struct error err;
    struct error ignored;
    size_t refused = 0;
    enum status listed = folder_list(spools.text, "", &runs, &err);
    for (size_t i = 0; listed == ST_OK && i < runs.count && !patience->give_up(); i++) {
        struct path refusal = refusal_path(reporter, runs.items[i]);
        enum status st = forward_run(reporter->destination, runs.items[i], patience, &err);
        if (st == ST_OK)
            unlink(refusal.text);
        else if (st != ST_NOT_FOUND && st != ST_UNAVAILABLE)
            refused += file_replace(&io_system, refusal.text, bytes_str(err.message), 0600,
                                    &ignored) == ST_OK;
    }
    strings_free(&runs);
    return refused;
}

bool courier_sweep(const struct reporter *reporter, bool (*give_up)(void))
{
    const struct patience patience = {PATIENCE_FOREVER, true, give_up};
    /* A resumed conversation is refused until the run before it has arrived. */
    size_t before = SIZE_MAX;
    for (size_t refused; (refused = deliver_all(reporter, &patience)) > 0 && refused < before;)
        before = refused;
    return !give_up();
}

/* Whoever finds the queue taken can leave: its holder has yet to look at the spool. */
static void work(const struct options *options, const char *command, int queue_fd)
{
    struct reporter reporter;
    struct error err;
    int work_fd;
    deadline_ms = clock_steady_ms() + LIFETIME_MS;
    if (file_lock(work_lock.text, true, &work_fd, &err) != ST_OK || should_end())
        return;
    close(queue_fd);
    /* The caller's own connection to the log is not ours to use. */
    if (reporter_open(options, command, true, &reporter, &err) == ST_OK)
        courier_sweep(&reporter, should_end);
    reporter_close(&reporter);
}

/* Keeps no pipe of the caller's open: an agent waits until its hook's output has ended. */
static _Noreturn void detach(const struct reporter *reporter, int queue_fd)
{
    const int kept_fd = STDERR_FILENO + 1;
    pid_t courier = setsid() < 0 ? -1 : fork();
    if (courier != 0)
        _exit(courier < 0);
    int null_fd = open("/dev/null", O_RDWR);
    for (int fd = 0; fd < kept_fd; fd++)
        if (dup2(null_fd, fd) < 0)
            _exit(1);
    if (dup2(queue_fd, kept_fd) < 0)
        _exit(1);
    closefrom(kept_fd + 1);
    signal(SIGINT, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    signal(SIGHUP, SIG_DFL);
    work(reporter->options, reporter->command, kept_fd);
    _exit(0);
}

/* The address counts too, so that a courier that is stuck on a wrong one holds up no other. */
static struct hash_hex route_name(const struct reporter *reporter)
{
    const struct bytes parts[] = {
        bytes_of(signer_public(destination_signer(reporter->destination))->bytes, KEY_BYTES),
        bytes_str(destination_origin(reporter->destination)),
    };
    struct hash route = hash_parts(parts, COUNT_OF(parts));
    for (const char *const *url = options_list(reporter->options, "log", NULL); *url; url++)
        route = hash_parts((const struct bytes[]){hash_view(&route), bytes_str(*url)}, 2);
    return hash_hex(&route);
}

enum status courier_dispatch(const struct reporter *reporter, struct error *err)
{
    struct path folder = path_join(destination_home(reporter->destination), LOCKS_FOLDER);
    work_lock = path_format("%s/%.16s", folder.text, route_name(reporter).text);
    int queue_fd;
    enum status st = folder_make(&io_system, folder.text, 0700, err);
    if (st == ST_OK)
        st = file_lock(path_format("%s.next", work_lock.text).text, false, &queue_fd, err);
    if (st != ST_OK)
        return st == ST_CONFLICT ? ST_OK : st;
    pid_t child = fork();
    if (child == 0)
        detach(reporter, queue_fd);
    close(queue_fd);
    int status = 0;
    if (child > 0)
        (void)TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    if (child < 0 || status != 0)
        return error_set(err, ST_IO, "cannot start a process to deliver the spool");
    return ST_OK;
}
