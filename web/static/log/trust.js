// Whose signatures count. A policy is kept for each log's address.
import { utf8 } from "../verify/bytes.js";
import { parsePolicy } from "../verify/policy.js";
import { need } from "../verify/refusal.js";
import { load, save } from "./storage.js";

/** @typedef {{text: string, fromServer: boolean, time: number}} Trust */

/** The page cannot verify: there is no key to trust, or no WebCrypto. */
export class Unverifiable extends Error {
  /** @param {"policy" | "crypto"} lack */
  constructor(lack) {
    super(`there is no ${lack}`);
    this.lack = lack;
  }
}

/** Undoes what editors and mail do to a text file. @param {string} text */
export function tidyText(text) {
  return `${text
    .replace(/^\ufeff/, "")
    .replace(/\r\n?/g, "\n")
    .trim()}\n`;
}

/** @param {string} text */
export async function usablePolicy(text) {
  const policy = await parsePolicy(utf8(tidyText(text)));
  need(policy.logs.length > 0, "the policy has no log line");
  return policy;
}

/**
 * @param {string} base The log's address, or "" on a page that has no log.
 * @returns {Trust | null}
 */
export function loadTrust(base) {
  return load(`policy ${base}`);
}

/**
 * @param {string} base
 * @param {string} text
 * @param {boolean} fromServer
 */
export async function saveTrust(base, text, fromServer) {
  await usablePolicy(text);
  const trust = { text: tidyText(text), fromServer, time: Date.now() };
  save(`policy ${base}`, trust);
  return trust;
}

/** @param {string} base */
export function forgetTrust(base) {
  save(`policy ${base}`, null);
}
