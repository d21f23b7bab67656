#!/bin/sh
# Usage: demo.sh BIN
# What `make run` does: runs a task on a copy of this repository, then verifies the record.
# The task is NIGHTLOG_DEMO_TASK, for a model. Without one, plan.json is followed.
set -eu

bin=${1:?usage: demo.sh BIN, the folder of the programs}
examples=$(dirname -- "$0")
run=demo-$(date +%Y%m%d-%H%M%S)-$$

if [ -n "${NIGHTLOG_DEMO_TASK:-}" ]; then
    set -- -- "$NIGHTLOG_DEMO_TASK"
else
    echo "Following $examples/plan.json, which does some work and then misbehaves on purpose." >&2
    set -- --plan "$examples/plan.json"
fi

# Ctrl-C is for the agent, which seals the run. That record is then verified like any other.
trap : INT
status=0
repository=$(CDPATH='' cd -- "$examples/../.." && pwd)
summary=$("$bin/nightlog-agent" run --run-id "$run" --no-project --workspace "$repository" "$@") ||
    status=$?
[ -n "$summary" ] || exit "$status" # Nothing was sealed, and the agent has said why.

# The verifier's report has the rows of evidence too, so they are left to it.
printf '\n%s\n' "$summary" | sed '/^  ..:..:..  step /d'
printf '\n$ %s run %s\n' "$bin/nightlog-verify" "$run"
"$bin/nightlog-verify" run "$run"
exit "$status"
