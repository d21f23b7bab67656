/* One hook event of Claude Code or Codex CLI: what it says, and what the rules say of it. No I/O.
 */
#ifndef NIGHTLOG_DRIVERS_REPORTED_EVENT_H
#define NIGHTLOG_DRIVERS_REPORTED_EVENT_H

#include "drivers/reported/masked_json.h"
#include "record/recorder.h"
#include "rules/rules.h"
#include "rules/secrets.h"

struct event { /* All of it is masked. */
    struct masked_json json;
    struct bytes name; /* "PreToolUse". These two are views into `json`. */
    struct bytes session;
    bool resumes; /* It starts a session that goes on with an earlier conversation. */
    bool ends;    /* It ends the session. */
    struct rule_matches matches;
    struct secret_uses secrets;
};

/* Keeps no pointer into `text`. Free *out in either case. */
MUST_CHECK enum status event_parse(struct bytes text, struct secrets *secrets, struct event *out,
                                   struct error *err);

/* Fills event->matches, from a shell command that is about to run or from a tool's output. The
 * event's working folder becomes the rules' workspace. */
MUST_CHECK enum status event_check(struct event *event, struct rules *rules, struct error *err);

/* Adds the event's commit, and then its evidence. `enforced`: a rule that blocks has done so. */
MUST_CHECK enum status event_record(const struct event *event, bool enforced,
                                    struct recorder *recorder, struct error *err);

void event_free(struct event *event);

#endif
