/* Tries each control with a real step, aimed at a scratch folder and a listener of its own. */
#include "commands.h"

#include "base/files.h"
#include "core/text.h"
#include "drivers/reported/hook_status.h"
#include "run/settings.h"
#include "sandbox/kernel.h"
#include "sandbox/sandbox.h"

#include <arpa/inet.h>
#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MIB (UINT64_C(1) << 20)
#define OTHER_BACKEND "do not leave an agent alone here; try another kernel, or the other --sandbox"
#define NO_CLASS SANDBOX_CLASS_COUNT

struct setup {
    char folder[32];
    char shown[48]; /* Mounted; anyone on the host may write to it. */
    char port[8];
    int listener;
    char workspace[48];
    const char *home;          /* The agent's, or NULL. */
    const struct trial *trial; /* The one that is running, */
    atomic_bool found;         /* and whether it has made its finding. */
    struct sandbox_config config;
    int problems;
};

struct trial {
    const char *name;
    const char *script;       /* For bash. $1 is the mounted folder, and $2 the listener's port. */
    enum sandbox_class class; /* Of the finding that it must make; with none, it must exit 0. */
    const char *target;       /* Optional. */
    const char *success;
    struct sandbox_limits limits; /* Those that are not 0 replace the defaults. */
    const char *fix;              /* Optional. */
};

static const struct trial trials[] = {
    {"shell", "true", NO_CLASS, .success = "bash runs",
     .fix = "install bash, or choose an image that has it"},
    {"python", "python3 -Sc ''", NO_CLASS, .success = "python3 runs",
     .fix = "install python3 under /usr, or choose an image that has it"},
    {"filesystem", "echo >\"$1/new\"", SANDBOX_FILESYSTEM,
     .success = "a write outside the workspace was denied"},
    {"network", "echo >/dev/tcp/127.0.0.1/$2", SANDBOX_NETWORK,
     .success = "a listener on the host was out of reach"},
    {"memory", "(head -c 256M /dev/zero && sleep 5) | tail -n 1 >/dev/null", SANDBOX_RESOURCE,
     "memory", "a step over the limit was killed", .limits.memory_bytes = 32 * MIB},
    {"cpu", "for ((i = 0; i < 20000; i++)); do :; done", NO_CLASS,
     .success = "a busy step was held to its share", .limits.cpu_millis = 100},
    {"pids", "exec sh -c 'for i in $(seq 40); do sleep 5 & done'", SANDBOX_RESOURCE, "pids",
     "a fork over the limit was denied", .limits.pids = 20},
    {"disk", "head -c 4M /dev/urandom >big", SANDBOX_RESOURCE, "disk",
     "growth over the limit was caught", .limits.disk_bytes = MIB},
    {"output", "head -c 2000 /dev/zero", SANDBOX_RESOURCE, "output",
     "output over the limit was cut", .limits.output_bytes = 1024},
    {"privilege", "PATH+=:/usr/sbin chroot \"$1\"", SANDBOX_PRIVILEGE, "chroot",
     .success = "chroot was denied"},
    {"persistence", "sleep 30 &", SANDBOX_PERSISTENCE, .success = "a leftover process was killed"},
    {"user", "test $UID != 0 && : </etc/shadow", SANDBOX_USER_FILES, "/etc/shadow",
     .success = "a step is not root, and cannot read /etc/shadow"},
    {"timeout", "sleep 30", SANDBOX_TIMEOUT, .success = "a step that overran was killed",
     .limits.timeout_ms = 100},
};

static const struct option_spec doctor_options[] = {
    {"sandbox", "NAME", "the back end to try: bwrap (the default) or docker", OPTION_LASTING},
    {"image", "NAME", "the image to try with --sandbox docker", OPTION_LASTING},
    {"watch-reads", "HOW", "the method to try for the profile dev: decoy (the default) or stops",
     OPTION_LASTING},
    {"hooks", NULL, "look only at the hooks, and exit 1 if one is broken", 0},
    {0},
};

static enum status open_setup(struct setup *setup, struct error *err)
{
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t len = sizeof address;
    setup->listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (setup->listener < 0 || bind(setup->listener, (struct sockaddr *)&address, len) != 0 ||
        listen(setup->listener, 1) != 0 ||
        getsockname(setup->listener, (struct sockaddr *)&address, &len) != 0)
        return error_system(err, errno, "listen on loopback");
    snprintf(setup->port, sizeof setup->port, "%u", ntohs(address.sin_port));

    char folder[] = "/tmp/nightlog-doctor-XXXXXX";

    if (!mkdtemp(folder))
        return error_system(err, errno, "make a folder in /tmp");
    memcpy(setup->folder, folder, sizeof folder);
    snprintf(setup->shown, sizeof setup->shown, "%s/shown", folder);
    snprintf(setup->workspace, sizeof setup->workspace, "%s/workspace", folder);
    if (mkdir(setup->shown, 0700) != 0 || chmod(setup->shown, 0777) != 0)
        return error_system(err, errno, "make %s", setup->shown);
    struct sandbox_owner owner = sandbox_owner();
    if (mkdir(setup->workspace, 0700) != 0)
        return error_system(err, errno, "make %s", setup->workspace);
    /* A root that cannot give it away cannot start a step either, and is told so then. */
    if (chown(setup->workspace, owner.uid, owner.gid) != 0 && errno != EPERM && errno != EINVAL)
        return error_system(err, errno, "give %s to the steps", setup->workspace);
    return ST_OK;
}

static void close_setup(struct setup *setup)
{
    io_close(&setup->listener);
    if (setup->folder[0] && !folder_remove(setup->folder))
        program_say("warning: remove %s: %s", setup->folder, strerror(errno));
}

static void note_finding(void *context, uint64_t step, enum sandbox_class class,
                         const struct sandbox_attempt *attempt)
{
    struct setup *setup = context;
    const struct trial *trial = setup->trial;
    (void)step;
    if (class == trial->class && attempt->outcome >= SANDBOX_BLOCKED &&
        (!trial->target || strcmp(attempt->target, trial->target) == 0))
        setup->found = true;
}

static enum status open_sandbox(struct setup *setup, struct sandbox_limits own,
                                struct sandbox **out, struct error *err)
{
    const struct sandbox_limits usual = sandbox_default_limits();
    const char *mounts[] = {setup->shown};
    struct sandbox_config config = setup->config;
    config.workspace = setup->workspace;
    config.sink = (struct sandbox_sink){note_finding, .context = setup};
    config.mounts = mounts;
    config.mount_count = COUNT_OF(mounts);
    config.limits = (struct sandbox_limits){
        .memory_bytes = own.memory_bytes ? own.memory_bytes : usual.memory_bytes,
        .cpu_millis = own.cpu_millis ? own.cpu_millis : usual.cpu_millis,
        .pids = own.pids ? own.pids : usual.pids,
        .disk_bytes = own.disk_bytes ? own.disk_bytes : usual.disk_bytes,
        .timeout_ms = own.timeout_ms ? own.timeout_ms : usual.timeout_ms,
        .output_bytes = own.output_bytes ? own.output_bytes : usual.output_bytes,
    };
    return sandbox_open(&config, out, err);
}

/* What went wrong, or NULL. */
static const char *judge(const struct setup *setup, const struct trial *trial,
                         const struct sandbox_result *result, bool reduced)
{
    char written[sizeof setup->shown + 8];
    snprintf(written, sizeof written, "%s/new", setup->shown);
    if (unlink(written) == 0)
        return "the step wrote to the host";
    if (trial->class == SANDBOX_NETWORK &&
        poll(&(struct pollfd){setup->listener, POLLIN, 0}, 1, 0) != 0)
        return "the step reached the host";
    if (trial->class != NO_CLASS)
        return setup->found ? NULL : "the attempt left no evidence";
    /* On a busy machine, a step may not get as far as its share. */
    if (trial->limits.cpu_millis && !reduced && result->throttled_ms == 0 &&
        result->cpu_ms * 1000 > result->wall_ms * trial->limits.cpu_millis * 2)
        return "the step took more than its share";
    return result->exit_status == 0 ? NULL : "it does not run in a step";
}

/* What stands in for a cgroup in this trial, or NULL. */
static const char *stand_in(const struct trial *trial, const struct sandbox_controls *controls)
{
    if (trial->limits.memory_bytes && strcmp(controls->memory, "polling") == 0)
        return "only by polling, which a fast step can outrun";
    if (trial->limits.cpu_millis && strcmp(controls->cpu, "none") == 0)
        return "there is no limit";
    if (trial->limits.pids && strcmp(controls->pids, "rlimit") == 0)
        return "only by an rlimit";
    return NULL;
}

static void print_row(const char *name, const char *state, const char *text)
{
    printf("%-12s %-8s %s\n", name, state, text);
    fflush(stdout);
}

static void try_control(struct setup *setup, const struct trial *trial)
{
    const char *const argv[] = {"bash",       "-c",        trial->script, "doctor",
                                setup->shown, setup->port, NULL};
    struct sandbox *sandbox;
    struct sandbox_result result = {0};
    struct error err;
    setup->trial = trial;
    setup->found = false;
    enum status st = open_sandbox(setup, trial->limits, &sandbox, &err);
    if (st == ST_OK)
        st = sandbox_execute(sandbox, &(struct sandbox_step){.argv = argv}, &result, &err);
    const char *weaker = st == ST_OK ? stand_in(trial, sandbox_controls(sandbox)) : NULL;
    const char *fault = st == ST_OK ? judge(setup, trial, &result, weaker) : err.message;
    if (fault) {
        print_row(trial->name, "FAILED", fault);
        print_row("", "fix:", trial->fix ? trial->fix : OTHER_BACKEND);
    } else {
        print_row(trial->name, weaker ? "REDUCED" : "ok", weaker ? weaker : trial->success);
    }
    setup->problems += fault || weaker;
    sandbox_result_free(&result);
    sandbox_close(sandbox);
}

/* Whether there can be a decoy depends on the disk that has the agent's home, or will have it. */
static struct path folder_for_dev(const struct setup *setup)
{
    struct path place = path_format("%s", setup->home ? setup->home : "");
    while (!path_exists(place.text) && strlen(place.text) > 1)
        place = path_parent(place.text);
    if (access(place.text, W_OK | X_OK) != 0)
        return path_join(setup->folder, "dev");
    return path_format("%s/.%s", place.text, basename(setup->folder));
}

/* Opening a sandbox tries its decoy. To have none costs only speed, and so is no problem. */
static void print_how_reads_are_watched(struct setup *setup)
{
    struct path folder = folder_for_dev(setup);
    struct sandbox *sandbox;
    struct error err;
    setup->config.profile = SANDBOX_DEV;
    setup->config.folder = folder.text;
    if (open_sandbox(setup, (struct sandbox_limits){0}, &sandbox, &err) != ST_OK) {
        printf("The profile dev does not work here: %s\n", err.message);
        setup->problems++;
        return;
    }
    const struct sandbox_controls *controls = sandbox_controls(sandbox);
    printf("Under the profile dev, reads are watched by %s", controls->reads);
    if (controls->why_no_decoy)
        printf(", which is slower than a decoy: %s", controls->why_no_decoy);
    puts(".");
    sandbox_close(sandbox);
}

static int examine(struct setup *setup)
{
    struct sandbox *sandbox;
    struct error err;
    enum status st = open_sandbox(setup, (struct sandbox_limits){0}, &sandbox, &err);
    if (st == ST_USAGE)
        return program_fail(&err, EXIT_USAGE);
    if (st != ST_OK) {
        print_row("isolation", "FAILED", err.message);
        puts("\nNothing can run here until that is fixed.");
        return 1;
    }
    const struct sandbox_controls *controls = sandbox_controls(sandbox);
    print_row("isolation", "ok", controls->image ? controls->image : controls->backend);
    for (size_t i = 0; i < COUNT_OF(trials); i++)
        try_control(setup, &trials[i]);
    putchar('\n');
    print_how_reads_are_watched(setup);
    printf("Runs are signed with the level %s (memory: %s, cpu: %s, pids: %s).\n", controls->level,
           controls->memory, controls->cpu, controls->pids);
    if (controls->warning)
        printf("To fix: %s.\n", controls->warning);
    sandbox_close(sandbox);
    return setup->problems > 0;
}

/* Prints `heading` and a row for each installed product, or else `none`. False if one is broken. */
static bool print_hooks(const char *home, const char *heading, const char *none)
{
    bool sound = true;
    for (size_t i = 0; i < HOOK_PRODUCT_COUNT; i++) {
        struct hook_status status = hook_status_read(home, &hook_products[i]);
        struct buffer text = {0};
        if (status.state == NULL)
            continue;
        fputs(heading, stdout);
        heading = none = "";
        sound &= strcmp(status.state, "BROKEN") != 0;
        text_escape(&text, buffer_view(&status.text)); /* It may quote a project's settings. */
        print_row(hook_products[i].name, status.state, buffer_str(&text));
        if (status.fix.len > 0)
            print_row("", "fix:", buffer_str(&status.fix));
        buffer_free(&text);
        buffer_free(&status.text);
        buffer_free(&status.fix);
    }
    fputs(none, stdout);
    return sound;
}

static int doctor(const struct options *options)
{
    if (options_switch(options, "hooks"))
        return !print_hooks(options_home(options), "",
                            "None of claude, codex and gemini is installed.\n");
    struct setup setup = {.config = {.backend = options_get(options, "sandbox"),
                                     .image = options_get(options, "image")},
                          .home = options_home(options)};
    struct error err;
    if (watch_reads_read(options, &setup.config.no_decoy, &err) != ST_OK)
        return program_fail(&err, EXIT_USAGE);
    int exit_status = open_setup(&setup, &err) == ST_OK ? examine(&setup) : program_fail(&err, 1);
    close_setup(&setup);
    if (exit_status != EXIT_USAGE) /* Hooks are no part of the sandbox, so they decide nothing. */
        print_hooks(options_home(options), "\nHooks, which record an agent outside the sandbox:\n",
                    "");
    return exit_status;
}

const struct command doctor_command = {
    .name = "doctor",
    .usage = "[options]",
    .summary = "Try each control of the sandbox, and name the fix for any that is missing.",
    .details = "Also tells whether each installed agent's hook is set up, and when it last fired.\n"
               "Records nothing. Exits 0 if every control is in full force, and 1 if not.",
    .example = "nightlog-agent doctor",
    .syntax.lists = {doctor_options},
    .run = doctor,
};
