/* What the tests of the sandbox and of the workspace share. */
#ifndef NIGHTLOG_TESTS_SANDBOX_RIG_H
#define NIGHTLOG_TESTS_SANDBOX_RIG_H

#include "unit/unit.h"

#include "sandbox/sandbox.h"
#include "workspace/workspace.h"

#include <limits.h>
#include <pthread.h>

/* A scratch folder of mode 0700, which is the test's working folder. It holds `project`, the
 * workspace's source, and `tools`, a mount that anyone could write to on the host. Each has a
 * file `file`; `tools` also has an empty `folder`. */
struct rig {
    char folder[64];
    char tools[80];
    const char *mounts[2];
    struct sandbox_config config; /* May be changed before the first step. */
    struct workspace *workspace;
    struct sandbox *sandbox;
    struct sandbox_result result; /* Of the last step. */
    struct buffer text;
    char sandbox_folder[80];
    uint64_t steps; /* The number of the last one. */

    pthread_mutex_t lock; /* For the rest, which is what the sandbox has reported. */
    struct rig_attempt {
        uint64_t step;
        enum sandbox_class class;
        struct sandbox_attempt attempt; /* The first on its target. */
    } attempts[256];
    size_t attempt_count;
    struct sandbox_background *ended[8];
    size_t ended_count;
};

int rig_setup(void **state);
int rig_teardown(void **state);
#define RIG_TEST(test) cmocka_unit_test_setup_teardown(test, rig_setup, rig_teardown)

/* Runs a shell command outside the sandbox, and demands that it succeeds. */
void rig_host(const char *command);

void rig_skip_on_tmpfs(void); /* For a test of who is blamed for the disk. */

/* Steps have $TOOLS. The first one copies the workspace and opens the sandbox. */
void rig_open(struct rig *rig);
const struct sandbox_result *rig_run(struct rig *rig, const struct sandbox_step *step);
const struct sandbox_result *rig_shell(struct rig *rig, const char *script);
const char *rig_output(struct rig *rig);
/* The last step's evidence must be this: "class outcome action target errno" on a line for each
 * target, with the scratch folder written as "~". `pattern` may have the wildcards of fnmatch(). */
void rig_expect(struct rig *rig, const char *name, const char *pattern);

/* The same for any step so far; 0 is for evidence of no step. */
void rig_expect_of(struct rig *rig, uint64_t step, const char *name, const char *pattern);
/* Waits until the processes that the step left running are gone, and returns the report. */
const struct sandbox_background *rig_await_background(struct rig *rig, uint64_t step);
void rig_close(struct rig *rig); /* The sandbox alone. */

enum rig_user {
    RIG_INVOKER,
    RIG_PLAIN, /* An ordinary user, who has no cgroups to write to. */
};

/* Calls run() in a child process as that user, and returns its number of failures. Says so and
 * returns 0 where the user cannot be had. */
int rig_as(enum rig_user user, int (*run)(void));

#endif
