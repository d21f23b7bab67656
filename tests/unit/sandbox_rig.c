#include "unit/sandbox_rig.h"

#include <fnmatch.h>
#include <grp.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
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
    return 0;
}

int rig_teardown(void **state)
{
    struct rig *rig = *state;
    struct error err;
    sandbox_result_free(&rig->result);
    sandbox_close(rig->sandbox);
    REQUIRE(chdir("/") == 0, "chdir");
    REQUIRE_OK(workspace_destroy(rig->workspace, &err), err);
    REQUIRE_OK(workspace_remove_folder(rig->folder, &err), err);
    buffer_free(&rig->text);
    free(rig);
    return 0;
}

void rig_open(struct rig *rig)
{
    if (rig->sandbox)
        return;
    struct error err;
    const struct workspace_config copy = {"project", "copy", rig->config.hidden,
                                          .excluded_count = rig->config.hidden_count};
    REQUIRE_OK(workspace_create(&copy, &rig->workspace, &err), err);
    char tools[sizeof rig->tools + 8];
    snprintf(tools, sizeof tools, "TOOLS=%s", rig->tools);
    const char *variables[] = {tools};
    struct sandbox_config config = rig->config;
    config.workspace = rig->workspace;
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
    REQUIRE_OK(sandbox_run(rig->sandbox, step, &rig->result, &err), err);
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
    size_t folder_len = strlen(rig->folder);
    size_t lines = 0;
    buffer_clear(&rig->text);
    for (enum sandbox_class kind = 0; kind < SANDBOX_CLASS_COUNT; kind++) {
        const struct sandbox_evidence *evidence = &rig->result.evidence[kind];
        for (size_t i = 0; i < evidence->target_count; i++, lines++) {
            const struct sandbox_attempt *attempt = &evidence->targets[i];
            bool in_scratch = strncmp(attempt->target, rig->folder, folder_len) == 0;
            buffer_printf(&rig->text, "%s %s %s %s%s%s%s\n", sandbox_class_name(kind),
                          sandbox_outcome_name(attempt->outcome), attempt->action,
                          in_scratch ? "~" : "", attempt->target + (in_scratch ? folder_len : 0),
                          attempt->error ? " " : "", sandbox_errno_name(attempt->error));
        }
    }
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
