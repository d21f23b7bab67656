// The changes to the workspace, as a diff.
import { concat, lenientText } from "../verify/bytes.js";
import { numberField } from "../verify/commit.js";
import { mapPooled } from "../verify/pool.js";
import { absence, loadContent } from "./content.js";
import { download, h } from "./dom.js";
import { byteSize, clip, plural } from "./format.js";
import { badge, button, card, code, disclosure, hint, muted, pending, showMore } from "./parts.js";

/** @import {BlobRef} from "../verify/commit.js" */
/** @import {RunRecord} from "../verify/run.js" */

const LOAD_UNASKED_BYTES = 1 << 20;
const OPEN_UNASKED_BYTES = 16 << 10;

/** @param {string} text One file's part of the diff. */
function classifyLines(text) {
  let inHunks = false;
  return text
    .replace(/\n$/, "")
    .split("\n")
    .map((line) => {
      inHunks ||= line.startsWith("@@");
      const kind = !inHunks ? "meta" : { "+": "added", "-": "removed", "@": "hunk" }[line[0]];
      return { line, kind: kind ?? "" };
    });
}

/**
 * @param {string} text
 * @param {boolean} open
 */
function fileDiff(text, open) {
  const lines = classifyLines(text);
  const [added, removed] = ["added", "removed"].map(
    (wanted) => lines.filter(({ kind }) => kind === wanted).length,
  );
  const heading = lines[0].line.replace(/^diff --git /, "");
  const path = /^a\/(.+) b\/\1$/.exec(clip(heading, 1000))?.[1] ?? heading;
  const render = () => {
    const block = h("pre", { class: "diff", tabindex: 0 });
    const row = (/** @type {(typeof lines)[0]} */ { line, kind }) =>
      h("div", { class: kind }, clip(line, 5000) || " ");
    return [block, showMore(block, lines, 1000, row)];
  };
  return disclosure([code(clip(path, 300)), " ", muted(`+${added} −${removed}`)], render, open);
}

/**
 * @param {RunRecord} record
 * @param {BlobRef[]} pieces
 */
async function wholeDiff(record, pieces) {
  const patch = concat(await mapPooled(pieces, 2, (ref) => loadContent(record, ref)));
  const files = lenientText(patch).split(/(?<=\n)(?=diff --git )/);
  const list = h("div", { class: "files" });
  const more = showMore(list, files, 100, (text) =>
    fileDiff(text, patch.length <= OPEN_UNASKED_BYTES),
  );
  const save = button("Save the patch", () => download(`${record.source.run}.patch`, patch));
  return [list, h("div", { class: "actions" }, more, save)];
}

/**
 * The files that changed but are not in the diff.
 * @param {RunRecord} record
 * @param {BlobRef} ref The patch's list of files.
 */
async function leftOut(record, ref) {
  const files = JSON.parse(lenientText(await loadContent(record, ref)));
  const list = h("div");
  const items = Array.isArray(files) ? files.filter((file) => file?.reason) : [];
  const more = showMore(list, items, 20, ({ path, change, reason }) =>
    h("p", {}, badge("warn", String(change)), " ", code(String(path)), " ", muted(String(reason))),
  );
  return items.length > 0 && [list, more];
}

/** @param {RunRecord} record */
export function patchCard(record) {
  const commits = record.commits.filter(({ kind }) => kind === "patch");
  if (commits.length === 0) return null;
  const pieces = commits.flatMap(({ blobs }) =>
    [...blobs].filter(([name]) => /^patch(\.\d+)?$/.test(name)).map(([, ref]) => ref),
  );
  const { body } = commits[0];
  const list = commits.map(({ blobs }) => blobs.get("files")).find(Boolean);
  const omitted = list && !absence(record, list) && pending(leftOut(record, list));
  const bytes = pieces.reduce((sum, ref) => sum + ref.length, 0);
  const title = ["Patch ", muted(plural(numberField(body, "files") ?? 0, "file"))];
  const gone = pieces.map((ref) => absence(record, ref)).find(Boolean);
  if (gone) return card(title, gone);
  if (body.has("withheld"))
    return card(title, hint("It stayed on the agent's machine. The log has its hash."));
  if (bytes === 0) return card(title, hint("The diff is empty."), omitted);
  const show = () => pending(wholeDiff(record, pieces));
  return card(
    title,
    omitted,
    bytes <= LOAD_UNASKED_BYTES ? show() : disclosure(`Load ${byteSize(bytes)}`, show),
  );
}
