"""Runs with a check, honest and not, and what every reader must say of each."""

TASK = ("task", {}, {"check": b"make test"})


def attempt(step, status, result=None, **more):
    return [
        ("step", {"step": step, "tool": "shell", "check": True}, {"command": b"make test"}),
        ("result", {"step": step, "exit": status} | (result or {})),
        ("check", {"step": step, "exit": status} | more),
    ]


STEP, RESULT, PASS = attempt(1, 0)
LATER = [("step", {"step": 2, "tool": "shell"}), ("result", {"step": 2, "exit": 0})]
REPORTED = [("reported", {"kind": kind, "body": body}) for kind, body, *_ in attempt(1, 0)]

# Name: the commits before the seal, and the word after "check" in the report's first line.
CASES = {
    "passed": ([TASK, *attempt(1, 0)], "passed"),
    "failed": ([TASK, *attempt(1, 2)], "failed"),
    "passed-at-last": ([TASK, *attempt(1, 2), *LATER, *attempt(3, 0)], "passed"),
    "failed-at-last": ([TASK, *attempt(1, 0), *attempt(2, 1)], "failed"),
    "a-later-step": ([TASK, *attempt(1, 0), *LATER], None),
    "a-later-step-with-no-number": ([TASK, *attempt(1, 0), ("step", {})], None),
    "a-later-try-with-no-end": ([TASK, *attempt(1, 0), attempt(2, 0)[0]], None),
    "no-outcome": ([TASK, STEP, RESULT], None),
    "no-result": ([TASK, STEP, PASS], None),
    "a-tool-of-that-name": ([TASK, ("step", {"step": 1, "tool": "check"}), RESULT, PASS], None),
    "another-steps-outcome": ([TASK, STEP, RESULT, attempt(2, 0)[2]], None),
    "the-result-disagrees": ([TASK, *attempt(1, 0, {"exit": 1})], None),
    "the-result-timed-out": ([TASK, *attempt(1, 0, {"timed_out": True})], None),
    "a-second-outcome": ([TASK, *attempt(1, 2), RESULT, PASS], "failed"),
    "reported-events": ([TASK, *REPORTED], None),
    "a-reported-run": ([("task", {"reported": True}), *attempt(1, 0)], None),
}
