// What the record lacks about a run's steps, and how its check ended: spec/records.md.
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

/**
 * The outcome of the run's check. Null unless its last step is a try that has one: any step may
 * change the workspace.
 * @param {{commits: Commit[], reported: boolean}} record
 */
export function checkOutcome({ commits, reported }) {
  const at = commits.map(({ kind }) => kind).lastIndexOf("step");
  if (reported || at < 0 || commits[at].body.get("check") !== true) return null;
  const count = (/** @type {Commit} */ { body }, /** @type {string} */ name) =>
    Math.max(numberField(body, name) ?? 0, 0);
  const step = count(commits[at], "step");
  /** @type {boolean | null} */ let passed = null;
  for (const commit of commits.slice(at + 1)) {
    const exit = numberField(commit.body, "exit");
    if (step === 0 || numberField(commit.body, "step") !== step || exit === null) continue;
    const timedOut = commit.body.get("timed_out") === true;
    if (commit.kind === "result") passed = exit === 0 && !timedOut;
    if (commit.kind !== "check" || passed !== (exit === 0)) continue;
    return {
      step,
      exit,
      passed: exit === 0,
      timedOut,
      outsidePatch: count(commit, "outside_patch"),
      written: count(commit, "written"),
      command: commits[at].blobs.get("command"),
      files: commit.blobs.get("files"),
    };
  }
  return null;
}
