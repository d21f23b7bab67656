// What the record lacks about a run's steps: spec/records.md.
import { numberField } from "./commit.js";

/** @import {Commit} from "./commit.js" */

/**
 * The numbers of the steps that have no result, and of those whose input is not recorded.
 * @param {Commit[]} commits
 */
export function stepOmissions(commits) {
  /** @type {Set<number>} */ const unfinished = new Set();
  const withInput = [];
  for (const { kind, body } of commits) {
    const step = numberField(body, "step") ?? 0;
    if (kind === "result") unfinished.delete(step);
    if (kind !== "step" || step < 1) continue;
    unfinished.add(step);
    if (body.get("stdin") === true) withInput.push(step);
  }
  return { unfinished: [...unfinished], withInput };
}
