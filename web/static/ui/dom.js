// The only way into the document. A string always becomes text, never markup, and a character that
// could hide or reorder text is shown by its number.

/** @typedef {Node | string | number | bigint | null | undefined | false | Children} Child */
/** @typedef {Child[]} Children */
/** @typedef {Record<string, string | number | boolean | null | ((event: any) => void)>} Attributes */

const UNSEEN = /((?![\n\t]|\ufe0f)[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}])/u;
const MAX_MARKED = 500; // Beyond that, escapes are plain text: binary output has millions.

/** @param {string} character */
function escapeOf(character) {
  const code = character.codePointAt(0) ?? 0;
  return code < 0x100 ? `\\x${code.toString(16).padStart(2, "0")}` : `\\u{${code.toString(16)}}`;
}

/** For the places that take no elements, such as the title. @param {string} text */
export function escaped(text) {
  return text.replace(new RegExp(UNSEEN, "gu"), escapeOf);
}

/**
 * @param {ParentNode} parent
 * @param {Child} child
 */
function add(parent, child) {
  if (Array.isArray(child)) {
    for (const item of child) add(parent, item);
  } else if (child instanceof Node) {
    parent.append(child);
  } else if (child !== null && child !== undefined && child !== false) {
    const parts = String(child).split(UNSEEN);
    const rest = parts.splice(2 * MAX_MARKED);
    for (const [i, part] of parts.entries()) {
      parent.append(i % 2 ? h("span", { class: "escape" }, escapeOf(part)) : part);
    }
    if (rest.length > 0) parent.append(escaped(rest.join("")));
  }
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes A function is the listener for the event of that name.
 * @param {Children} children
 */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value !== null) element.setAttribute(name, escaped(String(value)));
  }
  add(element, children);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Children} children
 */
export function h(tag, attributes = {}, ...children) {
  return build(document.createElement(tag), attributes, children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {Children} children
 */
export function svg(tag, attributes = {}, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * Replaces what an element holds.
 * @param {Element} element
 * @param {Children} children
 */
export function fill(element, ...children) {
  element.replaceChildren();
  add(element, children);
}

/**
 * As fill(), unless `state` is what it was last time: focus and selection then survive a refresh.
 * @param {HTMLElement} element
 * @param {unknown} state
 * @param {() => Child} render
 */
export function fillOnChange(element, state, render) {
  const text = JSON.stringify(state);
  if (states.get(element) !== text) fill(element, render());
  states.set(element, text);
}

/** @type {WeakMap<HTMLElement, string>} */
const states = new WeakMap();

/**
 * @param {string} name
 * @param {Uint8Array | string} content
 */
export function download(name, content) {
  const part = typeof content === "string" ? content : content.slice();
  const href = URL.createObjectURL(new Blob([part], { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
