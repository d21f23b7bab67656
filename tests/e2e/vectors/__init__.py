"""Makes spec/vectors with the independent client. Every expected answer is stated, from spec/, and
none is taken from the code that the vectors test."""

import json

from vectors import admission, commits, evidence, keys, notes, proofs, rows

FILES = {
    "admission.json": admission.cases,
    "checkpoints.json": notes.checkpoint_cases,
    "commits.json": commits.cases,
    "consistency.json": proofs.consistency_cases,
    "evidence.json": evidence.cases,
    "inclusion.json": proofs.inclusion_cases,
    "policies.json": notes.policy_cases,
    "receipts.json": notes.receipt_cases,
    "rows.json": rows.cases,
    "vkeys.json": keys.cases,
}


def render(name):
    """One case a line, so that a change to one shows as such."""
    lines = ",\n".join(json.dumps(case) for case in FILES[name]())
    return f'{{"version": 1, "cases": [\n{lines}\n]}}\n'
