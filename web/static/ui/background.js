// The processes that ran on after their step, and that the agent killed.
import { lenientText } from "../verify/bytes.js";
import { numberField } from "../verify/commit.js";
import { absence, loadContent } from "./content.js";
import { h } from "./dom.js";
import { clip, number, plural } from "./format.js";
import { code, muted, pending, showMore } from "./parts.js";

/** @import {BlobRef, Commit} from "../verify/commit.js" */
/** @import {RunRecord} from "../verify/run.js" */

const LIST_MAX_BYTES = 2 << 20;
const SHOWN_PROCESSES = 20;

/**
 * @param {RunRecord} record
 * @param {BlobRef} ref
 * @returns {Promise<string[]>} Empty if the blob is no such list.
 */
async function loadCommands(record, ref) {
  if (ref.length > LIST_MAX_BYTES) return [];
  const text = lenientText(await loadContent(record, ref));
  try {
    const list = JSON.parse(text);
    return (Array.isArray(list) ? list : []).map(
      (item) =>
        [item?.command, item?.program].find((name) => name && typeof name === "string") ?? "?",
    );
  } catch {
    return [];
  }
}

/**
 * @param {RunRecord} record
 * @param {BlobRef} ref
 */
async function commandList(record, ref) {
  const commands = await loadCommands(record, ref);
  if (commands.length === 0) return muted("The list cannot be read.");
  const others = commands.length - SHOWN_PROCESSES;
  return [
    commands.slice(0, SHOWN_PROCESSES).map((command) => [code(clip(command, 200)), " "]),
    others > 0 && muted(`and ${number(others)} more`),
  ];
}

/** @param {Commit} commit */
function killedAny({ kind, body, blobs }) {
  return (
    kind === "background" && ((numberField(body, "killed") ?? 0) > 0 || blobs.has("processes"))
  );
}

/**
 * @param {RunRecord} record
 * @param {Commit} commit Of the kind `background`.
 */
export function backgroundLine(record, commit) {
  const [step, killed] = [numberField(commit.body, "step"), numberField(commit.body, "killed")];
  const ref = commit.blobs.get("processes");
  if (!killedAny(commit)) return muted(`The last process of step ${step ?? "?"} has ended`);
  const what = killed ? plural(killed, "process", "processes") : "Processes";
  return [
    `${what} of step ${step ?? "?"} killed `,
    ref && (absence(record, ref) ?? pending(commandList(record, ref))),
  ];
}

/** @param {RunRecord} record */
export function leftoverList(record) {
  const commits = record.commits.filter(killedAny);
  if (commits.length === 0) return null;
  const list = h("ul", { class: "leftovers" });
  const more = showMore(list, commits, 20, (commit) => h("li", {}, backgroundLine(record, commit)));
  return [h("h2", {}, "Background processes killed"), list, more];
}
