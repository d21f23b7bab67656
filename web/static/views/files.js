// Verifies files that the user drops in. It makes no request.
import { knownHeads, reconcile } from "../log/memory.js";
import { Unverifiable, loadTrust, tidyText, usablePolicy } from "../log/trust.js";
import { bodyFacts, commitFacts, reportedNote } from "../ui/commit.js";
import { fill, h } from "../ui/dom.js";
import { byteSize } from "../ui/format.js";
import { headFacts, headVerdict } from "../ui/head.js";
import { VERDICT_TONES, badge, button, card, code, hint, muted, notice } from "../ui/parts.js";
import { proofPicture } from "../ui/proof.js";
import { Report } from "../ui/report.js";
import { verifyBundle } from "../verify/bundle.js";
import { lenientText, parseId, strictText } from "../verify/bytes.js";
import { parseReceipt, verifyCheckpoint } from "../verify/checkpoint.js";
import { leafHash } from "../verify/merkle.js";
import { Refusal } from "../verify/refusal.js";
import { verifyEntry } from "../verify/run.js";
import { explain, fieldForm, refresh, sentence } from "./problems.js";

/** @import {Child} from "../ui/dom.js" */
/** @import {Since} from "../verify/bundle.js" */
/** @import {Head} from "../verify/checkpoint.js" */
/** @import {Policy} from "../verify/policy.js" */
/** @import {Page} from "./page.js" */
/** @typedef {"bundle" | "receipt" | "checkpoint" | "policy" | "commit"} FileKind */
/** @typedef {{name: string, bytes: Uint8Array, kind: FileKind}} OpenedFile */

/** @type {{subject?: OpenedFile, policy?: OpenedFile, commit?: OpenedFile, id?: string}} */
let opened = {};
/** @type {string[]} */
let rejections = [];
/** Files are read in the order in which they were given, and judged only once all are read. */
let reading = Promise.resolve();

/**
 * Either of two marks makes a bundle, so that one with a damaged start fails as it should.
 * @param {Uint8Array} bytes
 * @returns {FileKind | null}
 */
function kindOf(bytes) {
  if (bytes[0] === 0xd2 && bytes[1] === 0x84) return "commit";
  const start = tidyText(lenientText(bytes.subarray(0, 1 << 16)));
  if (bytes[0] === 0x82 || start.slice(0, 32).includes("nightlog-bundle")) return "bundle";
  if (start.startsWith("c2sp.org/tlog-proof")) return "receipt";
  if (/^[ \t]*(log[ \t]+\S+\+|quorum[ \t])/m.test(start)) return "policy";
  return start.includes("\n\n\u2014 ") ? "checkpoint" : null;
}

/** @param {File[]} files */
async function readFiles(files) {
  rejections = [];
  /** @type {Set<string>} */
  const filled = new Set();
  for (const file of files) {
    const buffer = await file.arrayBuffer().catch(() => null);
    const bytes = new Uint8Array(buffer ?? new ArrayBuffer(0));
    const kind = kindOf(bytes);
    const slot = kind === "policy" || kind === "commit" ? kind : "subject";
    if (!buffer) rejections.push(`${file.name} cannot be read.`);
    else if (!kind)
      rejections.push(`${file.name} is not a bundle, receipt, checkpoint, commit or policy.`);
    else if (filled.has(slot)) rejections.push(`${file.name} was left out: give one at a time.`);
    else opened[slot] = { name: file.name, bytes, kind };
    if (kind) filled.add(slot);
    // An earlier file's verdict must not pass for this one's.
    else if (!filled.has(slot)) opened.subject = undefined;
  }
  // Only a receipt says anything about a commit, so beside any other file the later one stays.
  if (opened.commit && opened.subject && opened.subject.kind !== "receipt") {
    opened[filled.has("commit") ? "subject" : "commit"] = undefined;
  }
}

/** @param {File[]} files */
export function openFiles(files) {
  reading = reading.then(() => readFiles(files));
  if (location.hash !== "#/files") history.pushState(null, "", "#/files");
  refresh();
}

/**
 * Holds a file's head against the remembered ones, as far as that needs no network.
 * @param {Head} head
 * @param {Since | null} since
 */
async function compareWithMemory(head, since) {
  for (const known of knownHeads(head)) {
    if (known.size === head.size || known.size === since?.size) {
      await reconcile(known, head, async () => since?.hashes ?? null);
    }
  }
}

/**
 * @param {Page} page
 * @param {Head} head
 * @param {string} claim
 */
function headNotice(page, head, claim) {
  const verdict = headVerdict(head);
  page.setVerdict(verdict);
  return notice(
    VERDICT_TONES[verdict],
    head.witnessed ? `Verified: ${claim}` : `Incomplete: ${claim}, but witnesses are lacking`,
  );
}

function leafForm() {
  const input = h("input", {
    name: "leaf",
    required: true,
    placeholder: "sha256:…",
    value: opened.id ?? "",
    pattern: "\\s*([sS][hH][aA]256:)?[0-9a-fA-F]{64}\\s*",
  });
  return fieldForm("The commit's ID", input, "Verify", (id) => {
    opened = { ...opened, id, commit: undefined };
    refresh();
  });
}

/**
 * @param {Page} page
 * @param {string} text
 * @param {Policy} policy
 * @returns {Promise<Child>}
 */
async function showReceipt(page, text, policy) {
  const receipt = parseReceipt(text);
  const head = await verifyCheckpoint(receipt.note, policy);
  await compareWithMemory(head, null);
  const entry = opened.commit?.bytes;
  const leaf = entry ? await leafHash(entry) : parseId(opened.id ?? "");
  if (!leaf) {
    const why =
      "Its head is genuine, but a receipt does not say which commit it is for. Drop in the commit too, or give its ID.";
    return notice("plain", "One more thing is needed", h("p", {}, why));
  }
  const picture = await proofPicture(leaf, receipt, head);
  const commit = entry && (await verifyEntry(entry, head, async () => receipt));
  const fields =
    commit &&
    card(
      `Commit ${commit.seq} of ${commit.run}: ${commit.kind}`,
      commit.kind === "reported" && reportedNote(),
      commitFacts(commit, false),
      bodyFacts(commit),
    );
  const left = h("div", { class: "stack" }, fields, card("The signed head", headFacts(head)));
  return [
    headNotice(page, head, "this entry is in the log"),
    h("div", { class: "columns" }, left, card("Inclusion proof", picture)),
  ];
}

/**
 * @param {Page} page
 * @param {OpenedFile} subject
 * @param {Policy} policy
 * @param {boolean} keyFromServer
 * @returns {Promise<Child>}
 */
async function showSubject(page, { kind, bytes }, policy, keyFromServer) {
  if (kind === "bundle") {
    const { record, since } = await verifyBundle(bytes, policy, page.progress);
    await compareWithMemory(record.source.head, since);
    const report = new Report(record, { ...page.provenance, fromLog: false, keyFromServer });
    page.setVerdict(record.verdict);
    return [h("h2", { class: "subject" }, muted("Run "), record.source.run), report.element];
  }
  const text = tidyText(strictText(bytes));
  if (kind === "receipt") return showReceipt(page, text, policy);
  const head = await verifyCheckpoint(text, policy);
  await compareWithMemory(head, null);
  return [
    headNotice(page, head, "the log's key signed this head"),
    card("The signed head", headFacts(head)),
  ];
}

/**
 * @param {Page} page
 * @returns {Promise<Child>}
 */
async function verifyOpened(page) {
  if (!page.session.canVerify) throw new Unverifiable("crypto");
  const saved = opened.policy ? null : loadTrust(page.base);
  const text = opened.policy ? lenientText(opened.policy.bytes) : saved?.text;
  let policy;
  try {
    policy = text === undefined ? null : await usablePolicy(text);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return notice("warn", "Not verified: the policy cannot be used", sentence(error.message));
  }
  if (!opened.subject && opened.commit)
    return notice("plain", "Not verified yet", h("p", {}, "Add this commit's receipt."));
  if (!opened.subject) return opened.policy && hint("Now add a bundle, a receipt or a checkpoint.");
  if (!policy)
    return notice(
      "plain",
      "Not verified yet",
      h("p", {}, "Add the log's policy. Get it by another route than the file itself."),
    );
  const whose = saved?.fromServer
    ? "the key that this server offered at first sight"
    : "your saved policy";
  return [
    saved && hint(`No policy was dropped in, so this uses ${whose}.`),
    await showSubject(page, opened.subject, policy, saved?.fromServer ?? false),
  ];
}

export function dropZone() {
  const input = h("input", {
    type: "file",
    multiple: true,
    change: () => openFiles([...(input.files ?? [])]),
  });
  const files = [opened.subject, opened.commit, opened.policy].flatMap((file) => file ?? []);
  const clear = button("Clear", () => {
    [opened, rejections] = [{}, []];
    refresh();
  });
  const chips = files.map(({ kind, name, bytes }) =>
    h("span", {}, badge("plain", kind), " ", code(name), " ", muted(byteSize(bytes.length))),
  );
  return card(
    null,
    h(
      "label",
      { class: files.length > 0 ? "drop" : "drop tall" },
      input,
      h("b", {}, "Drop a bundle or a receipt, and the log's policy"),
      muted("or click to choose them. Nothing leaves this device."),
    ),
    files.length > 0 && h("div", { class: "actions" }, chips, clear),
    opened.subject?.kind === "receipt" && leafForm(),
  );
}

/** @param {Page} page */
export async function filesView(page) {
  page.begin("Verify files");
  await reading;
  const result = h("div", { class: "stack" }, page.bar.element);
  page.show(
    dropZone(),
    rejections.map((text) => notice("warn", text)),
    result,
  );
  fill(result, await verifyOpened(page).catch((error) => explain(page, error)));
}
