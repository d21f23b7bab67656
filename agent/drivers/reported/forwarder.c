#include "drivers/reported/forwarder.h"

#include "base/clock.h"
#include "base/process.h"
#include "base/signer.h"
#include "record/forward.h"

#include <fcntl.h>
#include <unistd.h>

#define LOCKS_FOLDER "couriers" /* Shared with the processes of earlier releases. */
#define REFUSAL_FILE "refused"
#define LIFETIME_MS (24ULL * 3600 * 1000)

/* Set in the forwarder's own process. They are static because give_up() takes no context. */
static struct path work_lock;
static uint64_t deadline_ms;

/* A missing lock file means that the home was removed. */
static bool should_end(void)
{
    return clock_steady_ms() >= deadline_ms || !path_exists(work_lock.text);
}

static struct path refusal_path(const struct reporter *reporter, const char *run)
{
    return path_format("%s/" RECORDER_RUNS_FOLDER "/%s/" REFUSAL_FILE,
                       destination_home(reporter->destination), run);
}

enum status forwarder_check(const struct reporter *reporter, const char *run, struct error *err)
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
static size_t deliver_all(const struct reporter *reporter, const struct retry_policy *policy)
{
    struct path spools = path_join(destination_home(reporter->destination), RECORDER_SPOOL_FOLDER);
    struct strings runs = {0};
    struct error err;
    struct error ignored;
    size_t refused = 0;
    enum status listed = folder_list(spools.text, "", &runs, &err);
    for (size_t i = 0; listed == ST_OK && i < runs.count && !policy->give_up(); i++) {
        struct path refusal = refusal_path(reporter, runs.items[i]);
        enum status st = forward_run(reporter->destination, runs.items[i], policy, &err);
        if (st == ST_OK)
            unlink(refusal.text);
        else if (st != ST_NOT_FOUND && st != ST_UNAVAILABLE)
            refused += file_replace(&io_system, refusal.text, bytes_str(err.message), 0600,
                                    &ignored) == ST_OK;
    }
    strings_free(&runs);
    return refused;
}

bool forwarder_sweep(const struct reporter *reporter, bool (*give_up)(void))
{
    const struct retry_policy policy = {RETRY_FOREVER, true, give_up};
    /* The log refuses a resumed conversation until it has the run before, so go round again for as
     * long as that helps. */
    size_t before = SIZE_MAX;
    for (size_t refused; (refused = deliver_all(reporter, &policy)) > 0 && refused < before;)
        before = refused;
    return !give_up();
}

/* There is one lock for each key, log and list of URLs, so that a forwarder that is stuck on a
 * wrong URL holds up no other. */
static struct path work_lock_path(const struct reporter *reporter)
{
    const struct bytes parts[] = {
        bytes_of(signer_public(destination_signer(reporter->destination))->bytes, KEY_BYTES),
        bytes_str(destination_origin(reporter->destination)),
    };
    struct hash route = hash_parts(parts, COUNT_OF(parts));
    for (const char *const *url = options_list(reporter->options, "log", NULL); *url; url++)
        route = hash_parts((const struct bytes[]){hash_view(&route), bytes_str(*url)}, 2);
    return path_format("%s/" LOCKS_FOLDER "/%.16s", destination_home(reporter->destination),
                       hash_hex(&route).text);
}

enum status forwarder_run(const struct options *options, struct error *err)
{
    struct reporter reporter = {.options = options};
    int work_fd = -1;
    if (options_home(options) == NULL ||
        !path_exists(path_join(options_home(options), LOCKS_FOLDER).text))
        return ST_OK; /* The home was removed meanwhile, and opening its log would make it again. */
    deadline_ms = clock_steady_ms() + LIFETIME_MS;
    enum status st = destination_open_quietly(options, &reporter.destination, err);
    if (st == ST_OK) {
        work_lock = work_lock_path(&reporter);
        st = file_lock(work_lock.text, true, &work_fd, err);
    }
    /* Standard input is the lock on the place in the queue, which the next forwarder may now take.
     */
    int null_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (st == ST_OK && dup2(null_fd, STDIN_FILENO) < 0)
        st = error_set(err, ST_IO, "cannot leave the queue");
    if (st == ST_OK)
        forwarder_sweep(&reporter, should_end);
    io_close(&null_fd);
    io_close(&work_fd);
    reporter_close(&reporter);
    return st;
}

/* A flag is passed on as a flag. Any other setting goes in the environment, where other users
 * cannot see it; the env file itself may be a pipe that can be read only once. */
static void pass_settings(const struct options *options, const struct option_spec *spec,
                          struct strings *argv, struct strings *variables)
{
    for (; spec->name != NULL; spec++) {
        struct buffer joined = {0};
        for (const char *const *value = options_list(options, spec->name, NULL); *value; value++) {
            if (options_given(options, spec->name))
                strings_printf(argv, "--%s=%s", spec->name, *value);
            else
                buffer_printf(&joined, "%s%s", joined.len > 0 ? "," : "", *value);
        }
        if (joined.len > 0)
            strings_printf(variables, "%s=%s", option_variable_name(spec->name).text,
                           buffer_str(&joined));
        variables->failed |= joined.failed;
        buffer_free(&joined);
    }
}

static enum status start_process(const struct options *options, int queue_fd, struct error *err)
{
    struct strings argv = {0};
    struct strings variables = {0};
    strings_add(&argv, "nightlog-agent");
    strings_add(&argv, FORWARDER_COMMAND);
    strings_add(&argv, "--env-file=/dev/null");
    strings_printf(&argv, "--home=%s", options_home(options));
    pass_settings(options, log_client_options, &argv, &variables);
    pass_settings(options, destination_options, &argv, &variables);
    for (char **variable = environ; *variable != NULL; variable++)
        strings_add(&variables, *variable);
    /* It gets none of the caller's streams: an agent waits until its hook's output has ended. */
    const struct process_config config = {
        .kind = PROCESS_DAEMON,
        .program = PROCESS_SELF,
        .argv = strings_view(&argv),
        .environment = variables.items,
        .streams = {queue_fd},
    };
    struct process process;
    enum status st = argv.failed || variables.failed ? error_no_memory(err)
                                                     : process_start(&config, &process, err);
    strings_free(&argv);
    strings_free(&variables);
    return st == ST_OK ? ST_OK : error_wrap(err, "cannot start a process to deliver the spool");
}

enum status forwarder_start(const struct reporter *reporter, struct error *err)
{
    struct path queue_lock = path_format("%s.next", work_lock_path(reporter).text);
    int queue_fd;
    enum status st = folder_make(&io_system, path_parent(queue_lock.text).text, 0700, err);
    if (st == ST_OK)
        st = file_lock(queue_lock.text, false, &queue_fd, err);
    if (st == ST_CONFLICT)
        return ST_OK; /* One is waiting for its turn, and has yet to look at the spool. */
    if (st != ST_OK)
        return st;
    st = start_process(reporter->options, queue_fd, err);
    close(queue_fd);
    return st;
}
