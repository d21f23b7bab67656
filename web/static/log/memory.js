// The heads that this browser has seen from each log key, and the alarm when they disagree.
import { parseCheckpoint } from "../verify/checkpoint.js";
import { checkConsistency } from "../verify/merkle.js";
import { Refusal } from "../verify/refusal.js";
import { load, save } from "./storage.js";

/** @import {Checkpoint, Head} from "../verify/checkpoint.js" */
/** @typedef {{kind: "fork" | "rollback", known: string, seen: string}} Alarm Two signed notes. */
/** @typedef {{time: number, checkpoint: string}} Sighting */
/** @typedef {{sightings: Sighting[], alarm: Alarm | null}} Memory The largest head is first. */
/**
 * @callback ProveConsistency
 * @param {Checkpoint} older
 * @param {Checkpoint} newer
 * @returns {Promise<Uint8Array[] | null>} Null if the log does not have the newer tree.
 */

const ITEM = "heads";
const MAX_SIGHTINGS = 30;

/** @returns {Map<string, Memory>} By vkey. */
export function memories() {
  return new Map(load(ITEM) ?? []);
}

/** @param {string} vkey */
export function forget(vkey) {
  save(
    ITEM,
    [...memories()].filter(([other]) => other !== vkey),
  );
}

/**
 * Only the keys that signed a head answer for it.
 * @param {Head} head
 * @param {(memory: Memory) => void} change
 */
function update(head, change) {
  const all = memories();
  for (const { vkey } of head.signers.map(({ key }) => key)) {
    const memory = all.get(vkey) ?? { sightings: [], alarm: null };
    change(memory);
    all.set(vkey, memory);
  }
  save(ITEM, [...all]);
}

/** @param {Alarm} alarm */
export function describeAlarm({ kind, known, seen }) {
  const [before, now] = [parseCheckpoint(known), parseCheckpoint(seen)];
  const signed = `the log ${before.origin} signed a tree of size ${before.size}`;
  if (kind === "rollback") return `${signed}, but now shows size ${now.size} and lacks the rest`;
  if (before.size === now.size) return `${signed}, and a different one of the same size`;
  return `${signed} and one of size ${now.size}, and its proof that they agree is false`;
}

/**
 * The alarm lasts until forget(), since a log that has lied once could go back to the first story.
 * @param {Alarm["kind"]} kind
 * @param {Checkpoint} known
 * @param {Head} seen
 * @returns {never}
 */
function raise(kind, known, seen) {
  const alarm = { kind, known: known.note, seen: seen.note };
  update(seen, (memory) => (memory.alarm ??= alarm));
  throw new Refusal("invalid", describeAlarm(alarm));
}

/**
 * Returns the proof that one tree extends the other, or raises the alarm.
 * @param {Checkpoint} known
 * @param {Head} seen
 * @param {ProveConsistency} prove
 */
export async function reconcile(known, seen, prove) {
  const [older, newer] = known.size <= seen.size ? [known, seen] : [seen, known];
  const hashes = older.size === newer.size ? [] : await prove(older, newer);
  if (!hashes && newer === known) raise("rollback", known, seen);
  if (!hashes) throw new Refusal("invalid", `the log cannot prove the head of size ${seen.size}`);
  try {
    await checkConsistency(older, newer, hashes);
  } catch (error) {
    if (error instanceof Refusal) raise("fork", known, seen);
    throw error;
  }
  return hashes;
}

/**
 * The heads that this one must agree with, largest first. The policy's other keys for its origin
 * count too, or a new key would wipe the slate clean. Throws while an alarm stands.
 * @param {Head} head
 */
export function knownHeads(head) {
  const all = memories();
  const keys = head.policy.logs.filter(({ name }) => name === head.origin);
  const notes = keys.flatMap(({ vkey }) => {
    const memory = all.get(vkey);
    if (memory?.alarm) throw new Refusal("invalid", describeAlarm(memory.alarm));
    return memory?.sightings[0]?.checkpoint ?? [];
  });
  return [...new Set(notes)].map(parseCheckpoint).sort((a, b) => Number(b.size - a.size));
}

/**
 * Holds a head against what is remembered, and remembers it if it is larger. Another tab may have
 * moved the memory on in the meantime, and then the check is made again.
 * @param {Head} head
 * @param {ProveConsistency} prove
 * @returns {Promise<Checkpoint | null>} What was remembered before.
 */
export async function remember(head, prove) {
  const known = knownHeads(head);
  for (const other of known) await reconcile(other, head, prove);
  const isChecked = (/** @type {Checkpoint} */ now) => known.some(({ note }) => note === now.note);
  if (!knownHeads(head).every(isChecked)) return remember(head, prove);
  update(head, (memory) => {
    const newest = memory.sightings[0];
    if (newest && parseCheckpoint(newest.checkpoint).size >= head.size) return;
    const sighting = { time: Date.now(), checkpoint: head.note };
    memory.sightings = [sighting, ...memory.sightings].slice(0, MAX_SIGHTINGS);
  });
  return known[0] ?? null;
}
