/* What a run changes in its workspace: the starting state, and the patch against it.
 *
 *     patch_begin()    copy the user's folder, and keep the starting state in the run's folder
 *     ...              the steps work in the copy
 *     patch_make()     in this process, or in a later one if this one died
 *     patch_discard()  once the patch is in the log
 *
 * Outside the sandbox, the copy is only ever read as bytes: no link in it is followed, and git is
 * never pointed at it. There is one exception. If a large project has lost a committed file's
 * earlier content, git reads hard links to the copy's object files, under a configuration of our
 * own, and what it returns is checked against a hash.
 *
 * Separate runs may use these functions from separate threads.
 */
#ifndef NIGHTLOG_WORKSPACE_PATCH_H
#define NIGHTLOG_WORKSPACE_PATCH_H

#include "base/home.h"
#include "base/process.h"
#include "core/hash.h"
#include "rules/secrets.h"
#include "workspace/committed.h"
#include "workspace/tracker.h"
#include "workspace/user_git.h"
#include "workspace/workspace.h"

/* In the run's folder: what a sandbox keeps on disk for the run, such as its HOME. */
#define PATCH_SANDBOX_FOLDER "sandbox"

#define PATCH_COMMIT_ID_SIZE 65
#define PATCH_PART_MAX_BLOBS 4

struct patch_start;

struct patch_config {
    const char *source;     /* The user's folder. It is only read. */
    const char *run_folder; /* <home>/runs/<run>, which must exist. */
    const char *base;       /* The REF of --base, or NULL. */
    const char *root;       /* Unless NULL, history that lies outside this folder is not copied. */
    struct workspace_owner owner;
    struct workspace_watcher watcher; /* Optional. */
    const char *mount_point;          /* Where steps see the copy: "/workspace". */
    /* Host paths that no step may reach. They are left out of the copy. */
    const char *const *hidden;
    size_t hidden_count;
    /* Host paths that steps see under their own names. */
    const char *const *mounts;
    size_t mount_count;
    const struct user_git *user_git; /* The settings that the sandbox has. */
    /* Runs a git script in a sandbox, in the copy, and returns once all its processes are gone.
     * *result starts as {0}, and is freed by the caller. */
    enum status (*run_sandboxed)(void *context, const struct patch_start *start,
                                 const char *const *argv, struct process_result *result,
                                 struct error *err);
    void *context;
};

struct patch_start {
    /* The copy. The caller ends it with workspace_destroy(), after patch_discard(). */
    struct workspace *workspace;
    uint64_t disk_bytes; /* No less than it took before git first ran in it. */
    /* The task's `workspace` blob: {"path": "/the/source", "left_out": [{"path", "reason"}]}. */
    struct buffer description;
    /* Lines for the user, each ending in '\n' and safe to print: what was left out, and what will
     * not work in the sandbox. Often empty. */
    struct buffer notes;
    char head[PATCH_COMMIT_ID_SIZE]; /* Git commit IDs in hex, or "" if there is none. */
    char base[PATCH_COMMIT_ID_SIZE];
    struct strings roots; /* The oldest of HEAD's root commits. Empty if they are not known. */
    /* With `base`, the change to review: the diff from where base and HEAD forked to the working
     * tree. It is untrusted and unmasked, and cut at 4 MiB with a line that says so. */
    struct buffer change;
    /* The first MiB of AGENTS.md, or else of CLAUDE.md, unmasked. With `base` it is that commit's.
     * The name is NULL if there is neither. */
    struct buffer instructions;
    const char *instructions_name;
    struct committed *committed;
    struct tracker *tracker;
};

/* Makes the copy under run_folder. On failure *out is {0} and nothing is left on disk. ST_USAGE:
 * the source is no folder, git is not installed, or the base names no commit. */
MUST_CHECK enum status patch_begin(const struct patch_config *config, struct patch_start *out,
                                   struct error *err);
void patch_start_free(struct patch_start *start); /* All but the workspace. */

struct patch {
    struct buffer diff;  /* Empty if nothing changed. Record it as it is: never mask it. */
    struct buffer files; /* The `files` blob, [{"path", "change"}], already masked. */
    uint64_t file_count; /* Files that the diff changes. */
    /* Those files as git stores them (core/manifest.h). Empty if there are none, or if the release
     * that began the run kept too little to tell. */
    struct buffer manifest;
    /* Changes that a diff cannot carry; `files` has them as "omitted", with a "reason". There is
     * no `patch` commit only if both counts are 0. */
    uint64_t omitted_count;
    /* The `folders` blob, already masked, and the files that it counts: those that are ignored, and
     * those that `files` had no room for. Empty if there are none. */
    struct buffer folders;
    uint64_t ignored_count, unlisted_count;
    /* How many of those the disk had no room for, and how many of these are kept as files. */
    uint64_t no_room_count;
    uint64_t kept_count;
    /* The diff would carry a secret or adds a placeholder. It is durably in PATCH_WITHHELD_FILE;
     * sign the hash as `withheld`, and tell the user the reason: "it holds a secret (NAME)". */
    bool withheld;
    /* It is withheld only for secrets that the project held at the start, or for lookalikes that
     * the model or the plan wrote. */
    bool no_new_secret;
    struct hash withheld_hash, withheld_manifest_hash;
    char withheld_reason[128];
};

/* Compares the copy with the starting state, once the last step is over: on a disk that is short of
 * room, it prunes the copy (prune.h). It can be called again, and with as much room gives the same
 * result. ST_NOT_FOUND: this run has no
 * starting state, or no copy any more. Free *out in either case. `listing` is as for
 * changes_find(). */
MUST_CHECK enum status patch_make(const char *run_folder, struct tree *listing,
                                  struct secrets *secrets, struct patch *out, struct error *err);
void patch_free(struct patch *patch);

/* Removes the starting state, and then the copy and PATCH_SANDBOX_FOLDER, whatever the steps made
 * of them. A withheld patch stays. */
MUST_CHECK enum status patch_discard(const char *run_folder, struct error *err);

struct patch_blob {
    const char *name;
    struct bytes content; /* Points into the patch. */
};

/* How many `patch` commits it takes: at least 1. */
size_t patch_part_count(const struct patch *patch);
/* The blobs of one of them, counting from 1; returns how many. They fit the log's limits. A
 * withheld patch has one part, with `files` alone. */
size_t patch_part_blobs(const struct patch *patch, size_t part,
                        struct patch_blob out[PATCH_PART_MAX_BLOBS]);

#endif
