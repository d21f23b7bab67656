/* What `apply` tells the user about a run and its patch. */
#ifndef NIGHTLOG_APPLY_OUTPUT_H
#define NIGHTLOG_APPLY_OUTPUT_H

#include "apply/install.h"
#include "apply/verified.h"

/* Appends the run's status and findings, and the preview of its patch. */
void output_append_run(const struct verified_run *run, struct buffer *report);
/* Appends what was saved and changed. `workspace` is the folder as the user named it. */
void output_append_outcome(const struct installation *done, const char *workspace, bool dry_run,
                           struct buffer *out);
/* Says on standard error which changed files the patch lacks, and if it may hold half-written ones.
 */
void output_say_caveats(const struct verified_run *run);
/* Writes to standard output. A terminal gets nothing that could move its cursor. */
MUST_CHECK enum status output_print_patch(struct bytes text, struct error *err);

#endif
