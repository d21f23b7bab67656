// What a run's blobs hold, or why that cannot be shown.
import { hex, lenientText } from "../verify/bytes.js";
import { download, fill, h } from "./dom.js";
import { byteSize, clip, dateTime } from "./format.js";
import { badge, button, muted, pending } from "./parts.js";

/** @import {BlobRef} from "../verify/commit.js" */
/** @import {RunRecord} from "../verify/run.js" */
/** @import {Child} from "./dom.js" */

const PIECE_CHARACTERS = 32 << 10;
const PREVIEW_BYTES = 64 << 10;

/**
 * @param {RunRecord} record
 * @param {BlobRef} ref
 * @returns {Child} Null if the content is there.
 */
export function absence(record, ref) {
  const erasure = record.authority.erasures.get(hex(ref.hash));
  if (erasure) {
    const why = `${dateTime(erasure.commit.time)}: ${clip(erasure.reason, 300)}`;
    return h("span", { class: "erased" }, badge("plain", "erased"), " ", muted(why));
  }
  if (!record.missing.has(hex(ref.hash))) return null;
  return [badge("warn", "missing"), " ", muted("Withheld or lost. No erasure is proved.")];
}

/**
 * @param {RunRecord} record
 * @param {BlobRef} ref
 */
export async function loadContent(record, ref) {
  const content = await record.source.content(ref);
  if (!content) throw new Error("The log no longer serves this. Reload to see if it was erased.");
  return content;
}

/**
 * @param {Uint8Array} content
 * @param {string} name For the file, if it is saved.
 */
function textBlock(content, name) {
  const text = lenientText(content).replace(/\n$/, "");
  const block = h("pre", { tabindex: 0 });
  let shown = 0;
  const extend = () => {
    shown += PIECE_CHARACTERS;
    fill(block, text.slice(0, shown));
    more.hidden = shown >= text.length;
  };
  const more = button("Show more", extend);
  extend();
  if (more.hidden && !text.includes("\ufffd")) return block;
  const saveAll = button(`Save all ${byteSize(content.length)}`, () => download(name, content));
  return [block, h("div", { class: "actions" }, more, saveAll)];
}

/**
 * @param {RunRecord} record
 * @param {BlobRef} ref
 * @param {string} name
 */
export function blobBlock(record, ref, name) {
  const show = async () => textBlock(await loadContent(record, ref), `${name}.txt`);
  return absence(record, ref) ?? (ref.length === 0 ? muted("empty") : pending(show()));
}

/**
 * The start of a blob, for one line. A line break shows as a return arrow.
 * @param {RunRecord} record
 * @param {BlobRef | undefined} ref
 * @returns {Child}
 */
export function blobPreview(record, ref) {
  if (!ref) return null;
  if (ref.length > PREVIEW_BYTES) return absence(record, ref) ?? muted(byteSize(ref.length));
  const show = async () => {
    const text = lenientText(await loadContent(record, ref));
    return clip(text.trim(), 200).replace(/\s*\n\s*/g, " ↵ ");
  };
  return absence(record, ref) ?? pending(show());
}
