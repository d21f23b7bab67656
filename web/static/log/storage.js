// What this browser remembers. Each item is {"version": 1, "value": ...} in JSON.
import { need } from "../verify/refusal.js";

const VERSION = 1;
const PREFIX = "nightlog ";

/** @type {Map<string, string>} Holds what the browser refuses to store, until the page closes. */
const unstored = new Map();

/** Fires "change" whenever this page saves something. */
export const storageEvents = new EventTarget();

/** @param {boolean} forThisTab */
function area(forThisTab) {
  return forThisTab ? sessionStorage : localStorage;
}

/**
 * @param {string} name
 * @param {boolean} forThisTab
 */
function loadText(name, forThisTab) {
  try {
    return unstored.get(name) ?? area(forThisTab).getItem(PREFIX + name);
  } catch {
    return null;
  }
}

/**
 * @param {string} name
 * @returns {any} Null if there is none.
 */
export function load(name, { forThisTab = false } = {}) {
  const text = loadText(name, forThisTab);
  if (text === null) return null;
  const { version, value } = JSON.parse(text);
  need(version <= VERSION, `the browser's item "${name}" has format version ${version}`, "newer");
  return value;
}

/**
 * @param {string} name
 * @param {unknown} value
 */
export function save(name, value, { forThisTab = false } = {}) {
  const text = JSON.stringify({ version: VERSION, value });
  try {
    area(forThisTab).setItem(PREFIX + name, text);
    unstored.delete(name);
  } catch {
    unstored.set(name, text);
  }
  storageEvents.dispatchEvent(new Event("change"));
}

export function isForgetful() {
  return unstored.size > 0;
}
