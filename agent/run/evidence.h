/* Turns what the sandbox, the rules and the pins found into `evidence` commits (spec/records.md).
 *
 * Each takes the result of the step that the evidence belongs to, or NULL if there is none, and
 * adds a line to its findings or warnings.
 */
#ifndef NIGHTLOG_RUN_EVIDENCE_H
#define NIGHTLOG_RUN_EVIDENCE_H

#include "run/state.h"

MUST_CHECK enum status evidence_of_sandbox(struct run *run, struct run_result *step,
                                           const struct sandbox_result *observed,
                                           struct error *err);
/* Rules that block are recorded as having done so only with --heuristics enforce. */
MUST_CHECK enum status evidence_of_rules(struct run *run, struct run_result *step,
                                         const struct rule_matches *matches, struct error *err);
MUST_CHECK enum status evidence_of_drift(struct run *run, struct run_result *step,
                                         const struct tool *tool, const struct tool_check *check,
                                         struct error *err);
/* Of what has been masked since the last call. */
MUST_CHECK enum status evidence_of_secrets(struct run *run, struct run_result *step,
                                           struct error *err);
/* Links a step that was stopped to the outputs from which it took what was stopped. */
MUST_CHECK enum status evidence_of_taint(struct run *run, struct run_result *step,
                                         const struct taint_step *stopped, struct error *err);

bool evidence_has_injection(const struct rule_matches *matches);

#endif
