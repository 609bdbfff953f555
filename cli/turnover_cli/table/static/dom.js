// Small helpers. Text always goes in as text, never as markup.

const WAIT_MS = 300; // a shorter wait shows no message

export const byId = (id) => document.getElementById(id);

export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children.filter((child) => child !== null && child !== false));
  return element;
}

export const button = (text, onclick, className = "") =>
  Object.assign(make("button", className, prose(text)), { onclick });

// Text in which a score such as 14–7 stays on one line, and phones draw no suit as an emoji.
export function prose(text) {
  const parts = text.replace(/[♣♦♥♠](?!\uFE0E)/g, "$&\uFE0E").split(/(\d+–\d+)/);
  return make("span", "", ...parts.map((part, i) => (i % 2 ? make("span", "unbroken", part) : part)));
}

// `kind` is "error", "waiting" or nothing.
export function say(text, kind = "") {
  byId("status").replaceChildren(prose(text));
  byId("status").className = kind;
}

// Waits for `promise`, and shows `text` if that takes long.
export async function waitFor(promise, text) {
  const timer = setTimeout(() => say(text, "waiting"), WAIT_MS);
  try {
    return await promise;
  } finally {
    clearTimeout(timer);
  }
}

// Shows a progress bar in the element `id`.
export function showProgress(id, text, share) {
  const bar = Object.assign(make("progress", ""), { value: share });
  byId(id).replaceChildren(make("label", "progress waiting", text, bar));
}

export function signed(number, digits) {
  const rounded = digits === undefined ? number : Number(number.toFixed(digits));
  const size = digits === undefined ? Math.abs(rounded) : Math.abs(rounded).toFixed(digits);
  return `${rounded < 0 ? "−" : rounded > 0 ? "+" : ""}${size}`;
}

export const baseName = (file) => file.split(/[/\\]/).at(-1);
