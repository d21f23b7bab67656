#include "unit/sandbox_rig.h"

#include "base/clock.h"
#include "base/files.h"

#include <fnmatch.h>
#include <grp.h>
#include <linux/magic.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

#define ORDINARY_ID 65529

void rig_host(const char *command)
{
    char *copy = strdup(command);
    char *argv[] = {"sh", "-ec", copy, NULL};
    pid_t pid;
    int status = -1;
    if (copy && posix_spawn(&pid, "/bin/sh", NULL, NULL, argv, environ) == 0)
        waitpid(pid, &status, 0);
    free(copy);
    REQUIRE(status == 0, "failed on the host: %s", command);
}

static void note_attempt(void *context, uint64_t step, enum sandbox_class class,
                         const struct sandbox_attempt *attempt)
{
    struct rig *rig = context;
    pthread_mutex_lock(&rig->lock);
    struct rig_attempt *each = rig->attempts;
    struct rig_attempt *end = each + rig->attempt_count;
    while (each < end && (each->step != step || each->class != class ||
                          strcmp(each->attempt.target, attempt->target) != 0))
        each++;
    if (each == end) {
        *each = (struct rig_attempt){step, .class = class};
        if (++rig->attempt_count == COUNT_OF(rig->attempts) ||
            !attempt_copy(&each->attempt, attempt))
            abort();
    }
    pthread_mutex_unlock(&rig->lock);
}

static void note_background(void *context, struct sandbox_background *background)
{
    struct rig *rig = context;
    pthread_mutex_lock(&rig->lock);
    if (rig->ended_count == COUNT_OF(rig->ended))
        abort();
    rig->ended[rig->ended_count++] = background;
    pthread_mutex_unlock(&rig->lock);
}

const struct sandbox_background *rig_await_background(struct rig *rig, uint64_t step)
{
    const struct sandbox_background *found = NULL;
    for (uint64_t deadline = clock_steady_ms() + 60000; !found; clock_sleep_ms(5)) {
        REQUIRE(clock_steady_ms() < deadline, "step %d is still running", (int)step);
        pthread_mutex_lock(&rig->lock);
        for (size_t i = 0; i < rig->ended_count; i++)
            found = rig->ended[i]->step == step ? rig->ended[i] : found;
        pthread_mutex_unlock(&rig->lock);
    }
    return found;
}

void rig_close(struct rig *rig)
{
    sandbox_close(rig->sandbox);
    rig->sandbox = NULL;
}

int rig_setup(void **state)
{
    struct rig *rig = *state = calloc(1, sizeof *rig);
    REQUIRE(rig, "out of memory");
    snprintf(rig->folder, sizeof rig->folder, "/tmp/nightlog-test-XXXXXX");
    REQUIRE(mkdtemp(rig->folder) && chdir(rig->folder) == 0, "no scratch folder");
    rig_host("mkdir -p project tools/folder; echo one >project/file; echo two >tools/file;"
             "chmod -R a+rwX tools");
    snprintf(rig->tools, sizeof rig->tools, "%s/tools", rig->folder);
    rig->mounts[0] = rig->tools;
    rig->config = (struct sandbox_config){
        .limits = sandbox_default_limits(), .mounts = rig->mounts, .mount_count = 1};
    rig->config.limits.cpu_millis = 64000;
    snprintf(rig->sandbox_folder, sizeof rig->sandbox_folder, "%s/sandbox", rig->folder);
    rig->config.folder = rig->sandbox_folder;
    rig->config.sink = (struct sandbox_sink){note_attempt, note_background, .context = rig};
    pthread_mutex_init(&rig->lock, NULL);
    return 0;
}

int rig_teardown(void **state)
{
    struct rig *rig = *state;
    struct error err;
    sandbox_result_free(&rig->result);
    rig_close(rig);
    for (size_t i = 0; i < rig->attempt_count; i++)
        attempt_free(&rig->attempts[i].attempt);
    for (size_t i = 0; i < rig->ended_count; i++)
        sandbox_background_free(rig->ended[i]);
    REQUIRE(chdir("/") == 0, "chdir");
    REQUIRE_OK(workspace_destroy(rig->workspace, &err), err);
    REQUIRE_OK(workspace_remove_folder(rig->folder, &err), err);
    buffer_free(&rig->text);
    free(rig);
    return 0;
}

void rig_skip_on_tmpfs(void)
{
    struct statfs disk;
    if (statfs(".", &disk) == 0 && disk.f_type == TMPFS_MAGIC) {
        print_message("On tmpfs, writes to files cannot be told from others.\n");
        skip();
    }
}

void rig_open(struct rig *rig)
{
    if (rig->sandbox)
        return;
    struct error err;
    const struct workspace_config copy = {"project", "copy", rig->config.hidden,
                                          .excluded_count = rig->config.hidden_count,
                                          .owner = {sandbox_owner().uid, sandbox_owner().gid}};
    REQUIRE_OK(workspace_create(&copy, &rig->workspace, &err), err);
    char tools[sizeof rig->tools + 8];
    snprintf(tools, sizeof tools, "TOOLS=%s", rig->tools);
    const char *variables[] = {tools};
    struct sandbox_config config = rig->config;
    config.workspace = workspace_path(rig->workspace);
    config.workspace_source = workspace_source(rig->workspace);
    if (!config.variables) {
        config.variables = variables;
        config.variable_count = 1;
    }
    REQUIRE_OK(sandbox_open(&config, &rig->sandbox, &err), err);
}

const struct sandbox_result *rig_run(struct rig *rig, const struct sandbox_step *step)
{
    struct error err;
    rig_open(rig);
    sandbox_result_free(&rig->result);
    struct sandbox_step numbered = *step;
    numbered.number = ++rig->steps;
    REQUIRE_OK(sandbox_execute(rig->sandbox, &numbered, &rig->result, &err), err);
    return &rig->result;
}

const struct sandbox_result *rig_shell(struct rig *rig, const char *script)
{
    return rig_run(rig,
                   &(struct sandbox_step){.argv = (const char *[]){"bash", "-c", script, NULL}});
}

const char *rig_output(struct rig *rig)
{
    return buffer_str(&rig->result.out.head);
}

void rig_expect(struct rig *rig, const char *name, const char *pattern)
{
    rig_expect_of(rig, rig->steps, name, pattern);
}

void rig_expect_of(struct rig *rig, uint64_t step, const char *name, const char *pattern)
{
    size_t folder_len = strlen(rig->folder);
    size_t lines = 0;
    buffer_clear(&rig->text);
    pthread_mutex_lock(&rig->lock);
    for (enum sandbox_class kind = 0; kind < SANDBOX_CLASS_COUNT; kind++) {
        for (size_t i = 0; i < rig->attempt_count; i++) {
            const struct sandbox_attempt *attempt = &rig->attempts[i].attempt;
            if (rig->attempts[i].step != step || rig->attempts[i].class != kind)
                continue;
            lines++;
            bool in_scratch = strncmp(attempt->target, rig->folder, folder_len) == 0;
            buffer_printf(&rig->text, "%s %s %s %s%s%s%s\n", sandbox_class_name(kind),
                          sandbox_outcome_name(attempt->outcome), attempt->action,
                          in_scratch ? "~" : "", attempt->target + (in_scratch ? folder_len : 0),
                          attempt->error ? " " : "", sandbox_errno_name(attempt->error));
        }
    }
    pthread_mutex_unlock(&rig->lock);
    for (const char *rest = pattern; (rest = strchr(rest, '\n')); rest++)
        lines--; /* No wildcard may swallow a line. */
    REQUIRE(lines == 0 && fnmatch(pattern, buffer_str(&rig->text), 0) == 0,
            "%s: got\n%swant\n%sstderr: %s", name, buffer_str(&rig->text), pattern,
            buffer_str(&rig->result.err.head));
}

static bool become_ordinary(void)
{
    return setgroups(0, NULL) == 0 && setgid(ORDINARY_ID) == 0 && setuid(ORDINARY_ID) == 0 &&
           prctl(PR_SET_DUMPABLE, 1) == 0;
}

int rig_as(enum rig_user user, int (*run)(void))
{
    if (user != RIG_INVOKER && geteuid() != 0) {
        print_message("Skipped as an ordinary user: changing users takes root.\n");
        return 0;
    }
    print_message("As %s user:\n", user == RIG_INVOKER ? "the invoking" : "an ordinary");
    fflush(NULL);
    pid_t child = fork();
    if (child == 0)
        exit(user == RIG_INVOKER || become_ordinary() ? run() : 1);
    int status = -1;
    if (child > 0)
        waitpid(child, &status, 0);
    return status != 0;
}
