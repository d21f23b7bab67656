/* Where the agent's home keeps what it has of a run (spec/records.md, "The agent's own files").
 * The agent writes these, and `nightlog-logd erase` clears them. A new file that holds more than a
 * run's short facts belongs in the run's folder, where erasing finds it without knowing its name.
 */
#ifndef NIGHTLOG_BASE_HOME_H
#define NIGHTLOG_BASE_HOME_H

/* Under the home. Whoever writes a run holds an flock() on its folder in the first. */
#define RECORDER_RUNS_FOLDER "runs"
#define RECORDER_SPOOL_FOLDER "spool"
#define CONVERSATIONS_FOLDER "conversations"
#define JOURNALS_FOLDER "applied"
#define CHECKPOINTS_FOLDER "checkpoints"
/* What ended runs have left to be removed in the background. Each entry is named by its run, this
 * mark and 8 hex digits. No run's name has the mark. */
#define TRASH_FOLDER "trash"
#define TRASH_MARK "@nightlog-"
#define TASKS_FOLDER "tasks"
#define TASKS_LOCK "tasks.lock" /* Held by `serve`. */

/* In a run's folder. The first also marks the run's name as used. */
#define RECORDER_PROVENANCE_FILE "provenance.log"
#define IDEMPOTENCY_FOLDER "keys"
/* A patch that stays local, the salt of its hash, and its manifest after a salt of its own. */
#define PATCH_WITHHELD_FILE "withheld.patch"
#define PATCH_WITHHELD_SALT "withheld.salt"
#define PATCH_WITHHELD_MANIFEST "withheld.manifest"
/* Which of the secrets in it are only lookalikes that the run wrote itself. */
#define PATCH_WITHHELD_LOOKALIKES "withheld.lookalikes"
/* Changed files that are in no patch, under files/. */
#define PATCH_UNSAVED_FOLDER "unsaved"

/* Beside a conversation's file, whose second line is the name of its latest run. */
#define CONVERSATION_WORKSPACE_SUFFIX ".workspace"

#define TASK_FILE_SUFFIX ".json"
#define TASK_FILE_VERSION 1
#define TASK_DAMAGED_SUFFIX ".damaged" /* After the other. */

/* A spool is this line, two sync marks and then records: a type, a length, a payload and a hash. */
#define SPOOL_MAGIC "nightlog-spool "
#define SPOOL_VERSION_LINE SPOOL_MAGIC "2\n"
#define SPOOL_MARK_BYTES 32

enum spool_record_type {
    SPOOL_HEADER = 'H',
    SPOOL_ITEMS = 'C',     /* One or more commits, each followed by its blobs as byte strings. */
    SPOOL_DELIVERED = 'D', /* How many of the run's commits the log has acknowledged. */
    SPOOL_ENDED = 'E',     /* Text: why the agent ended without a seal. */
};

#endif
