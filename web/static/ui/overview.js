// The two cards at the top of a run: what was asked and answered, and the facts.
import { hex } from "../verify/bytes.js";
import { RUN_NAME, numberField, textField } from "../verify/commit.js";
import { mapPooled } from "../verify/pool.js";
import { checkSection } from "./check.js";
import { outcomeBadge } from "./commit.js";
import { absence, blobBlock, contentVersion } from "./content.js";
import { h } from "./dom.js";
import { choiceKey, fold } from "./fold.js";
import { byteSize, clip, dateTime, duration, number, plural, shortHash } from "./format.js";
import { badge, card, code, facts, hint, muted, pending, showMore, statusBadge } from "./parts.js";
import { diffstatLine } from "./patch.js";
import { sealReason } from "./quoted.js";
import { textBlock } from "./text_block.js";
import { countField, isFromHook, isWrapped, partsOf, stepsOf } from "./transcript.js";
import {
  blobText,
  changedPaths,
  hostsOf,
  projectOf,
  textOf,
  userWords,
} from "./transcript_content.js";
import { parseJson, typedWords } from "./transcript_json.js";

/** @import {Commit} from "../verify/commit.js" */
/** @import {RunRecord} from "../verify/run.js" */
/** @import {Child} from "./dom.js" */
/** @import {Part} from "./transcript.js" */

const TASK_LINES = 12;
const ANSWER_LINES = 18;
const NAMES_SHOWN = 20;

/** @type {WeakMap<Commit, {version: string, paths: string[]}>} A live run's events are read once. */
const editsByResult = new WeakMap();

/**
 * The task or the answer: from its blob or, in a hook's run, from a message.
 * @param {RunRecord} record
 * @param {Commit | null} commit
 * @param {string} name
 * @param {Part | undefined} message
 * @param {number} lines
 */
function passage(record, commit, name, message, lines) {
  const ref = commit?.blobs.get(name);
  const options = { lines, key: choiceKey(record.commits[0], name) };
  if (ref) return h("div", { class: "prose" }, blobBlock(record, ref, name, options));
  if (!message) return null;
  const gone = [...message.commits[0].blobs.values()].map((blob) => absence(record, blob));
  const show = async () => {
    const text = (await textOf(record, message)) ?? "";
    return textBlock(isWrapped(record) ? userWords(text) : text, { name, ...options });
  };
  return h("div", { class: "prose" }, gone.find(Boolean) ?? pending(show()));
}

/** How a wrapped agent was started. @param {RunRecord} record */
function agentArguments(record) {
  const [task] = record.commits;
  const show = async () => {
    const words = typedWords(parseJson(await blobText(record, task, "argv")));
    return words ? textBlock(words, { name: "argv" }) : hint("They cannot be read.");
  };
  const render = () => pending(show());
  return task.blobs.has("argv") && fold(choiceKey(task, "argv"), "The agent's arguments", render);
}

/** The messages that stand in for the task and the answer. @param {RunRecord} record */
export function messagesOf(record) {
  const parts = partsOf(record);
  const hasText = (/** @type {Part} */ { end }) => isFromHook(record) || end?.blobs.has("prompt");
  // A request that a step sent is not the user's.
  const isAsked = (/** @type {Part} */ { type, commits }) =>
    type === "prompt" && countField(commits[0].body, "step") === 0;
  return {
    prompt: parts.find((part) => isAsked(part) && hasText(part)),
    answer: parts.findLast(({ type, end }) => type === "answer" && end?.kind === "reported"),
  };
}

/** @param {RunRecord} record */
export function storyCard(record) {
  const { commits, seal } = record;
  const messages = messagesOf(record);
  const [{ blobs, body }] = commits;
  // The task of a conversation only says that it is one.
  const isConversation = isFromHook(record) || body.get("interactive") === true;
  const showsPrompt = messages.prompt && (isConversation || !blobs.has("task"));
  const task = passage(
    record,
    showsPrompt ? null : commits[0],
    "task",
    messages.prompt,
    TASK_LINES,
  );
  const answer = passage(record, seal, "answer", messages.answer, ANSWER_LINES);
  return card(
    showsPrompt ? "First prompt" : "Task",
    task ?? hint("No task was recorded."),
    agentArguments(record),
    checkSection(record),
    answer && [h("h2", {}, "Answer"), answer],
  );
}

/** @param {Commit} task */
function sandboxText({ body }) {
  const sandbox = body.get("sandbox");
  if (!(sandbox instanceof Map)) return null;
  const limits = sandbox.get("limits");
  const limit = (/** @type {string} */ name) =>
    limits instanceof Map ? numberField(limits, name) : null;
  const [memory, timeout] = [limit("memory"), limit("timeout_ms")];
  const parts = [
    textField(sandbox, "backend"),
    textField(sandbox, "profile") && `${textField(sandbox, "profile")} profile`,
    textField(sandbox, "level") === "reduced" && "reduced limits",
    textField(sandbox, "reads") && `reads watched by ${textField(sandbox, "reads")}`,
    memory && byteSize(memory),
    timeout && `${duration(timeout)} a step`,
  ];
  return parts.filter(Boolean).join(" · ");
}

/** The wrapped agent, if there is one. @param {RunRecord} record */
function productText(record) {
  const [{ body }] = record.commits;
  const end = isWrapped(record) && record.commits.find(({ kind }) => kind === "agent");
  const name = [textField(body, "product"), textField(body, "product_version")].filter(Boolean);
  const hash = body.get("product_sha256");
  const program =
    hash instanceof Uint8Array && h("span", { title: hex(hash) }, code(shortHash(hash)));
  return name.length > 0 && [name.join(" "), " ", program, " ", end && outcomeBadge(end.body)];
}

/** Those that a wrapped agent asked, or else the one that the task names.
 * @param {Commit[]} commits
 */
function modelText(commits) {
  const requests = commits.filter(({ kind }) => kind === "request");
  const asked = new Set(requests.map(({ body }) => textField(body, "model")).filter(Boolean));
  return asked.size > 0 ? clip([...asked].join(", "), 500) : textField(commits[0].body, "model");
}

/** @param {Iterable<string>} names */
function nameList(names) {
  const [list, all] = [h("div"), [...new Set(names)]];
  const more = showMore(list, all, NAMES_SHOWN, (name) => h("div", {}, code(clip(name, 300))));
  return all.length > 0 && [list, more];
}

/** A hook's run has no patch, so its calls say what it edited. @param {RunRecord} record */
async function editedFiles(record) {
  const version = String(contentVersion(record));
  const paths = await mapPooled(stepsOf(record), 8, async (step) => {
    if (!step.end) return [];
    if (editsByResult.get(step.end)?.version !== version)
      editsByResult.set(step.end, { version, paths: await changedPaths(record, step) });
    return editsByResult.get(step.end)?.paths ?? [];
  });
  return nameList(paths.flat()) || "none was reported";
}

/**
 * A follow-up builds on the work of earlier runs, so their findings bear on it.
 * @param {RunRecord} record
 * @param {boolean} linked
 */
export function earlierRuns({ commits, reported }, linked) {
  const earlier = commits[0].body.get("earlier");
  if (reported || !(earlier instanceof Map)) return null;
  const name = textField(earlier, "run") ?? "";
  const [runs, findings, unfinished] = ["runs", "findings", "unfinished"].map((field) =>
    countField(earlier, field),
  );
  const link = linked ? h("a", { href: `#/run/${name}` }, name) : name;
  return h(
    "p",
    { class: "earlier" },
    ["It continues the run ", RUN_NAME.test(name) ? link : "?"],
    runs > 1 && ` and ${number(runs - 1)} before it`,
    [", with ", badge(findings > 0 ? "bad" : "plain", plural(findings, "finding"))],
    unfinished > 0 && [" and ", badge("warn", plural(unfinished, "unfinished step"))],
  );
}

/** @param {RunRecord} record */
function signerText({ signer, authority }) {
  const revokedAt = authority.grants.get(hex(signer.publicKey))?.revokedAt;
  return [
    h("span", { title: signer.vkey }, signer.name, muted(`+${signer.id}`)),
    revokedAt && ` (revoked after this run, at entry ${revokedAt})`,
  ];
}

/**
 * @param {RunRecord} record
 * @param {Child} failed Which steps failed.
 */
export function factsCard(record, failed) {
  const { commits, seal, status, reported } = record;
  const [first, last] = [commits[0], commits[commits.length - 1]];
  const ofKind = (/** @type {string} */ kind) => commits.filter((commit) => commit.kind === kind);
  const tokensIn = (/** @type {Commit} */ { body }) =>
    countField(body, "prompt_tokens") + countField(body, "completion_tokens");
  const tokens = (seal ? [seal] : ofKind("plan")).reduce((sum, one) => sum + tokensIn(one), 0);
  const [steps, retries] = [stepsOf(record), ofKind("retry").length];
  const housekeeping = steps.filter((step) => step.housekeeping).length;
  const remarks = [
    housekeeping > 0 && `; ${number(housekeeping)} of housekeeping`,
    retries > 0 && `; ${plural(retries, "retry", "retries")}`,
  ];
  const offered = ofKind("request").flatMap(({ body }) => body.get("provider_tools") ?? []);
  const project = async () => code(clip((await projectOf(record)) ?? "unknown", 4096));
  const rows = facts([
    ["Status", [statusBadge(status), " ", seal && sealReason(record, seal)]],
    ["Project", (first.blobs.has("workspace") || isFromHook(record)) && pending(project())],
    ["Changed", isFromHook(record) ? pending(editedFiles(record)) : diffstatLine(record)],
    ["Steps", [number(steps.length), failed, muted(remarks)]],
    ["Reached", nameList(partsOf(record).flatMap(hostsOf))],
    ["Began", dateTime(first.time)],
    [seal ? "Took" : "So far", last.time >= first.time && duration(last.time - first.time)],
    ["Agent", productText(record)],
    ["Model", modelText(commits)],
    ["Provider's tools", nameList(offered.filter((name) => typeof name === "string"))],
    ["Tokens", tokens > 0 && number(tokens)],
    ["Sandbox", reported ? "None: this run is reported" : sandboxText(first)],
    ["Rules", textField(first.body, "heuristics")],
    ["Signer", signerText(record)],
  ]);
  return card(null, rows);
}
