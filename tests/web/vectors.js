// Runs the viewer's verifier over one file of spec/vectors. Each answer has the shape of the case.
import { ADMIN_RUN, Authority, checkFollows } from "../../web/static/verify/admission.js";
import { base64, fromBase64, hex, strictText, utf8 } from "../../web/static/verify/bytes.js";
import { parseReceipt, verifyCheckpoint } from "../../web/static/verify/checkpoint.js";
import { verifyCommit } from "../../web/static/verify/commit.js";
import { readEvidence } from "../../web/static/verify/evidence.js";
import { KeyType, makeKey, parseVkey } from "../../web/static/verify/keys.js";
import { checkConsistency, checkInclusion } from "../../web/static/verify/merkle.js";
import { parsePolicy } from "../../web/static/verify/policy.js";
import { Refusal, need } from "../../web/static/verify/refusal.js";
import { evidenceRows } from "../../web/static/verify/rows.js";

const bytesOf = (text) => (typeof text === "string" ? utf8(text) : fromBase64(text.base64));
const textOf = (text) => strictText(bytesOf(text));
const tree = (size, root) => ({ size: BigInt(size), root: fromBase64(root) });

async function outcome(work) {
  try {
    return { result: "ok", ...(await work()) };
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return { result: error.reason };
  }
}

async function commits({ entry }) {
  const { id, keyName, publicKey, run, origin, seq, time, kind, parents, blobs } =
    await verifyCommit(fromBase64(entry));
  const commit = {
    ...{ run, origin, seq, time, kind },
    id: base64(id),
    signer: (await makeKey(keyName, publicKey, KeyType.signing)).vkey,
    parents: parents.map(base64),
    blobs: [...blobs].map(([name, { hash, length }]) => ({ name, hash: base64(hash), length })),
  };
  return { commit };
}

async function vkeys({ vkey, type }) {
  const { name, id, publicKey } = await parseVkey(textOf(vkey), type);
  return { key: { name, id, public: base64(publicKey) } };
}

async function policies({ policy }) {
  const { logs, witnesses } = await parsePolicy(bytesOf(policy));
  return { logs: logs.length, witnesses: witnesses.length };
}

async function checkpoints({ policy, note }) {
  const head = await verifyCheckpoint(textOf(note), await parsePolicy(bytesOf(policy)));
  return {
    origin: head.origin,
    size: String(head.size),
    root: base64(head.root),
    witnesses: head.policy.witnesses.filter((w) => head.cosigned.has(w)).map((w) => w.name),
    witnessed: head.witnessed,
  };
}

async function receipts({ policy, receipt, leaf }) {
  const proof = parseReceipt(textOf(receipt));
  const head = await verifyCheckpoint(proof.note, await parsePolicy(bytesOf(policy)));
  await checkInclusion(fromBase64(leaf), proof, head);
  return { index: String(proof.index), size: String(head.size), witnessed: head.witnessed };
}

async function inclusion({ leaf, index, size, root, proof }) {
  const hashes = proof.map(fromBase64);
  await checkInclusion(fromBase64(leaf), { index: BigInt(index), hashes }, tree(size, root));
}

function consistency(item) {
  const [older, newer] = [tree(item.old_size, item.old_root), tree(item.new_size, item.new_root)];
  return checkConsistency(older, newer, item.proof.map(fromBase64));
}

// The viewer never holds a whole log, so the list of its IDs, which rule 3 needs, is kept here.
async function admission({ origin, steps }) {
  const authority = new Authority(origin);
  const [ids, heads] = [new Set(), new Map()];
  const admit = async (entry) => {
    const commit = await verifyCommit(fromBase64(entry));
    const [index, isAdmin] = [BigInt(ids.size), commit.run === ADMIN_RUN];
    const others = commit.parents.slice(commit.seq > 0 ? 1 : 0);
    const parentsKnown = others.every((parent) => ids.has(hex(parent)));
    if (isAdmin) {
      need(parentsKnown, "an unknown parent");
      await authority.admit(commit, index);
    } else {
      authority.checkWriter(commit, index, index);
      checkFollows(heads.get(commit.run), commit);
      need(parentsKnown, "an unknown parent");
    }
    ids.add(hex(commit.id));
    heads.set(commit.run, commit);
  };
  const answers = [];
  for (const step of steps) answers.push({ ...step, ...(await outcome(() => admit(step.entry))) });
  return { steps: answers };
}

async function evidence({ entry, reported_run: reportedRun }) {
  const found = readEvidence(await verifyCommit(fromBase64(entry)), reportedRun);
  if (!found) return { weight: "none", malformed: false };
  const names = ["class", "source", "outcome", "target", "step", "count"];
  const fields = Object.fromEntries(names.map((name) => [name, found[name]]));
  return { weight: found.weight, malformed: found.malformed, evidence: fields };
}

function plain(value) {
  if (Array.isArray(value)) return value.map(plain);
  if (!(value instanceof Map)) return value;
  return Object.fromEntries([...value].map(([name, inner]) => [name, plain(inner)]));
}

async function rows({ entries, reported_run: reportedRun }) {
  const run = await Promise.all(entries.map((entry) => verifyCommit(fromBase64(entry))));
  const found = evidenceRows(run, reportedRun).map(({ commit, weight, fields }) => ({
    first: commit.seq,
    weight,
    fields: fields === commit.body ? null : plain(fields),
  }));
  return { rows: found };
}

const REFUSING = { commits, vkeys, policies, checkpoints, receipts, inclusion, consistency };
const ALWAYS_ANSWERING = { admission, evidence, rows };

export async function answerAll(name) {
  const { cases } = await (await fetch(`/spec/vectors/${name}.json`)).json();
  const answer = ALWAYS_ANSWERING[name] ?? ((item) => outcome(() => REFUSING[name](item)));
  return JSON.stringify(await Promise.all(cases.map(answer)));
}
