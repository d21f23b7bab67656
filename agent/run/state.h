/* What the files of this folder share about a run. */
#ifndef NIGHTLOG_RUN_STATE_H
#define NIGHTLOG_RUN_STATE_H

#include "record/recorder.h"
#include "rules/taint.h"
#include "run/lookalikes.h"
#include "run/refusals.h"
#include "run/run.h"
#include "sandbox/sandbox.h"
#include "sandbox/toolchains/toolchains.h"
#include "workspace/patch.h"
#include "workspace/tree.h"

struct confinement { /* Starts as {0}. A sandbox_config, and the lists that it points to. */
    struct strings hidden;
    struct strings variables;
    struct extras extras;
    struct host_list allowed;
    struct toolchains toolchains;
    struct strings shown;         /* The mounts, and the places of the toolchains. */
    struct sandbox_config config; /* Strict, and with no workspace or sink. */
};

/* Borrows the settings. Free *out in either case. */
MUST_CHECK enum status confinement_load(const struct run_settings *settings,
                                        struct confinement *out, struct error *err);
void confinement_free(struct confinement *confinement);

struct run {
    const struct run_settings *settings;
    struct tools *tools;
    struct rules *rules; /* These two are NULL with --heuristics off. */
    struct taint *taint;
    struct destination *destination;
    struct secrets *secrets;
    struct lookalikes *lookalikes;
    struct recorder *recorder;
    struct patch_start start;
    struct syncer *syncer; /* NULL without a workspace. */
    struct confinement confinement;
    struct sandbox *sandbox;
    struct events *events;
    struct exchanges *exchanges; /* Of a wrapped agent, or NULL. */
    struct run_changes *changes; /* NULL without a workspace. */
    /* In a sandbox that lasts, the programs of every pinned tool, as they are mounted at its start.
     */
    struct tool_check *pinned;
    size_t pinned_count;

    struct buffer task;
    struct strings carried; /* The paths that an earlier run's patch changed in the copy. */
    bool scripted;
    bool change_is_suspect;
    bool earlier_is_suspect;
    uint64_t turns;
    size_t page_bytes;      /* 0 for the default. */
    uint64_t first_step_ms; /* Unix time. Files that changed since then are the steps' doing. */
    size_t rows_shown;      /* On stderr. */
    bool rejected;          /* The log took none of it, so nothing ran and nothing is kept. */
    bool log_failed;        /* Nothing more is sent. */
    bool ended;             /* Its seal is in the spool. */
    bool own_failure;       /* The agent itself has failed, so it tries no check. */
    bool shows_output;      /* Of `exec`: the check's output goes to stderr as it comes. */

    struct {
        struct buffer command; /* Masked. Empty if there is none. */
        struct tree start;     /* The workspace before the first step. */
        struct buffer why;     /* The latest try failed. */
    } check;

    struct refusals refusals;
    struct run_ending ending;
    struct buffer reason, reason_fact; /* The two parts of a struct reason. */
    struct buffer answer;
};

/* Parts of run_open() and run_close(). */
MUST_CHECK enum status run_reach_log(struct run *run, struct error *err);
MUST_CHECK enum status run_claim_name(struct run *run, struct error *err);
MUST_CHECK enum status run_copy_workspace(struct run *run, const struct sandbox_config *sandbox,
                                          struct error *err);
/* For a follow-up, once the starting state is saved. */
MUST_CHECK enum status run_carry_patch(struct run *run, struct error *err);
void run_release_workspace(struct run *run);

/* For the check: the parts of run_begin() and run_close(), and the step itself. */
MUST_CHECK enum status run_prepare_check(struct run *run, struct error *err);
void run_free_check(struct run *run);
MUST_CHECK enum status run_check_step(struct run *run, struct run_result *result,
                                      struct error *err);

/* Opens one with a fresh HOME, /tmp and caches. None may be open. */
MUST_CHECK enum status run_open_sandbox(struct run *run, struct error *err);
/* Kills what still runs, and records the rest of what the sandbox saw. Fails if some of that could
 * not be recorded, now or earlier. It can be called again. */
MUST_CHECK enum status run_close_sandbox(struct run *run, struct error *err);

/* As recorder_deliver(), with messages for the user, and setting `rejected` and `log_failed`. */
MUST_CHECK enum status run_deliver(struct run *run, const struct retry_policy *policy,
                                   struct error *err);

/* Syncs what was added, which sends it on its way, and shows its rows. Any thread may call it. */
MUST_CHECK enum status run_save(struct run *run, struct error *err);

/* Each shows the first line of masked text as progress. `tool` is NULL if the command names it. */
void run_say_step(struct run *run, uint64_t step, const char *remark, const char *tool,
                  struct bytes command);
void run_say_turn(struct run *run, uint64_t turn, struct bytes text);

#define RUN_BODY_BYTES (32 * 1024) /* More than a commit takes, without its blobs. */
#define RUN_CUT_MARK "\n[... cut to fit the record ...]\n"

/* Each drops the middle of masked text that is too long; the second, too long for a blob. */
void run_drop_middle(struct buffer *text, size_t max_bytes, const char *mark);
void run_fit_blob(struct buffer *text);

#endif
