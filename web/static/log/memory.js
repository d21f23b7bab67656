// The heads that this browser has seen from each log key, and the alarm when they disagree.
import { parseCheckpoint } from "../verify/checkpoint.js";
import { checkConsistency } from "../verify/merkle.js";
import { Refusal } from "../verify/refusal.js";
import { load, save } from "./storage.js";

/** @import {Checkpoint, Head} from "../verify/checkpoint.js" */
/** @typedef {{kind: "fork" | "rollback", known: string, seen: string}} Alarm Two signed notes. */
/** @typedef {{time: number, checkpoint: string}} Sighting */
/**
 * @typedef {object} Memory
 * @property {Sighting[]} sightings The largest head is first.
 * @property {Alarm | null} alarm
 * @property {Record<string, string>} [reach] The largest size that each address has shown.
 */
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

/** Each once, though several keys may have signed for it. */
export function alarms() {
  const all = [...memories().values()].flatMap(({ alarm }) => alarm ?? []);
  return [...new Map(all.map((alarm) => [alarm.seen, alarm])).values()];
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
 * A fork lasts until forget(), since a log that has lied once could go back to the first story.
 * @param {Alarm["kind"]} kind
 * @param {Checkpoint} known
 * @param {Head} seen
 * @returns {never}
 */
function raise(kind, known, seen) {
  const alarm = { kind, known: known.note, seen: seen.note };
  update(seen, (memory) => {
    if (memory.alarm?.kind !== "fork") memory.alarm = alarm;
  });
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
 * The policy's other keys for its origin count too, or a new key would wipe the slate clean.
 * @param {Head} head
 */
function memoriesOf(head) {
  const all = memories();
  const keys = head.policy.logs.filter(({ name }) => name === head.origin);
  return keys.flatMap(({ vkey }) => all.get(vkey) ?? []);
}

/**
 * The address to ask for a larger tree that this one lacks. There is none if this address has
 * itself shown more than it does now: it has then lost what it had, and does not merely lag.
 * @param {Head} head
 * @param {string} address Where the head is from.
 * @param {Checkpoint} larger
 */
export function addressAhead(head, address, larger) {
  const reach = memoriesOf(head).flatMap((memory) => Object.entries(memory.reach ?? {}));
  if (reach.some(([at, size]) => at === address && BigInt(size) > head.size)) return null;
  return reach.find(([, size]) => BigInt(size) >= larger.size)?.[0] ?? null;
}

/**
 * A rollback is over once a head is proved to extend both of the alarm's: the smaller was stale.
 * @param {Head} head
 * @param {ProveConsistency} prove
 */
async function endRollback(head, prove) {
  for (const { alarm } of memoriesOf(head)) {
    if (alarm?.kind !== "rollback" || parseCheckpoint(alarm.known).size > head.size) continue;
    for (const note of [alarm.known, alarm.seen])
      await reconcile(parseCheckpoint(note), head, prove);
    update(head, (memory) => {
      if (JSON.stringify(memory.alarm) === JSON.stringify(alarm)) memory.alarm = null;
    });
  }
}

/**
 * The heads that this one must agree with, largest first. Throws while an alarm stands.
 * @param {Head} head
 */
export function knownHeads(head) {
  const notes = memoriesOf(head).flatMap(({ alarm, sightings }) => {
    if (alarm) throw new Refusal("invalid", describeAlarm(alarm));
    return sightings[0]?.checkpoint ?? [];
  });
  return [...new Set(notes)].map(parseCheckpoint).sort((a, b) => Number(b.size - a.size));
}

/**
 * Holds a head against what is remembered, and remembers it if it is larger. Another tab may have
 * moved the memory on in the meantime, and then the check is made again.
 * @param {Head} head
 * @param {string} address Where the head is from.
 * @param {ProveConsistency} prove
 * @returns {Promise<Checkpoint | null>} What was remembered before.
 */
export async function remember(head, address, prove) {
  await endRollback(head, prove);
  const known = knownHeads(head);
  for (const other of known) await reconcile(other, head, prove);
  const isChecked = (/** @type {Checkpoint} */ now) => known.some(({ note }) => note === now.note);
  if (!knownHeads(head).every(isChecked)) return remember(head, address, prove);
  update(head, (memory) => {
    const reach = (memory.reach ??= {});
    if (BigInt(reach[address] ?? 0) < head.size) reach[address] = String(head.size);
    const newest = memory.sightings[0];
    if (newest && parseCheckpoint(newest.checkpoint).size >= head.size) return;
    const sighting = { time: Date.now(), checkpoint: head.note };
    memory.sightings = [sighting, ...memory.sightings].slice(0, MAX_SIGHTINGS);
  });
  return known[0] ?? null;
}
