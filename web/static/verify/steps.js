// What the record lacks about a run's steps: spec/records.md.
import { numberField } from "./commit.js";

/** @import {Commit} from "./commit.js" */

/**
 * The numbers of the steps that have no result, of those that left processes whose end was not
 * seen, and of those whose input is not recorded.
 * @param {Commit[]} commits
 */
export function stepOmissions(commits) {
  /** @type {Set<number>} */ const unfinished = new Set();
  /** @type {Set<number>} */ const runOn = new Set();
  const withInput = [];
  for (const { kind, body } of commits) {
    const step = numberField(body, "step") ?? 0;
    if (kind === "result") unfinished.delete(step);
    if (kind === "result" && (numberField(body, "background") ?? 0) > 0) runOn.add(step);
    if (kind === "background") runOn.delete(step);
    if (kind !== "step" || step < 1) continue;
    unfinished.add(step);
    if (body.get("stdin") === true) withInput.push(step);
  }
  return { unfinished: [...unfinished], runOn: [...runOn], withInput };
}
