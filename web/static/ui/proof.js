// An inclusion proof as a picture: the way from a commit, at the bottom, up to the signed root.
import { checkInclusion } from "../verify/merkle.js";
import { h, svg } from "./dom.js";
import { number, plural, shortHash } from "./format.js";
import { badge, muted } from "./parts.js";

/** @import {Head} from "../verify/checkpoint.js" */
/** @import {Inclusion, PathStep} from "../verify/merkle.js" */

const [BOX_WIDTH, BOX_HEIGHT, ROW_HEIGHT, COLUMN_WIDTH] = [116, 38, 58, 128];

/**
 * @param {number} column -1, 0 or 1.
 * @param {number} row From the top.
 */
function corner(column, row) {
  return { x: 1 + (column + 1) * COLUMN_WIDTH, y: 1 + row * ROW_HEIGHT };
}

/**
 * @param {{x: number, y: number}} at
 * @param {string} kind
 * @param {Uint8Array} hash
 * @param {string} caption
 */
function box({ x, y }, kind, hash, caption) {
  return svg(
    "g",
    { class: kind, transform: `translate(${x} ${y})` },
    svg("rect", { width: BOX_WIDTH, height: BOX_HEIGHT, rx: 6 }),
    svg("text", { class: "hash", x: BOX_WIDTH / 2, y: 16 }, shortHash(hash)),
    svg("text", { class: "caption", x: BOX_WIDTH / 2, y: 30 }, caption),
  );
}

/**
 * The sibling in this row, and the two edges to the parent above.
 * @param {PathStep} step
 * @param {number} row
 */
function join({ start, end, hash, onLeft }, row) {
  const [sibling, parent] = [corner(onLeft ? -1 : 1, row), corner(0, row - 1)];
  const [middle, bottom] = [parent.x + BOX_WIDTH / 2, parent.y + BOX_HEIGHT];
  const between = (bottom + sibling.y) / 2;
  const side = `M${sibling.x + BOX_WIDTH / 2} ${sibling.y}V${between}H${middle}`;
  const caption = end - start === 1n ? `entry ${number(start)}` : `${number(end - start)} entries`;
  return [
    svg("path", { class: "side", d: side }),
    svg("path", { class: "way", d: `M${middle} ${sibling.y}V${bottom}` }),
    box(sibling, "sibling", hash, caption),
  ];
}

/**
 * Checks the proof, and throws if it is wrong.
 * @param {Uint8Array} leaf
 * @param {Inclusion} proof
 * @param {Head} head
 */
export async function proofPicture(leaf, proof, head) {
  const path = await checkInclusion(leaf, proof, head);
  const width = 2 * COLUMN_WIDTH + BOX_WIDTH + 2;
  const height = path.length * ROW_HEIGHT + BOX_HEIGHT + 2;
  const summary = `Entry ${number(proof.index)} of a tree of ${number(head.size)}.`;
  const rows = path.map((step, level) => {
    const row = path.length - level;
    const [kind, caption] = row === 1 ? ["end", "signed root"] : ["node", "computed"];
    return [join(step, row), box(corner(0, row - 1), kind, step.parent, caption)];
  });
  const picture = svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, width, role: "img", "aria-label": summary },
    rows,
    box(corner(0, path.length), "end", leaf, "this commit"),
  );
  const how = `Hashed with the proof's ${plural(path.length, "hash", "hashes")} (dashed), it gives the root that the log signed.`;
  const caption = h("figcaption", {}, badge("good", "included"), ` ${summary} `, muted(how));
  return h("figure", { class: "proof" }, caption, picture);
}
