// Small helpers. Text always goes in as text, never as markup.

export const byId = (id) => document.getElementById(id);

export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children.filter((child) => child !== null && child !== false));
  return element;
}

export function say(text, isError = false) {
  byId("status").textContent = text;
  byId("status").classList.toggle("error", isError);
}

export function signed(number, digits) {
  const rounded = digits === undefined ? number : Number(number.toFixed(digits));
  const size = digits === undefined ? Math.abs(rounded) : Math.abs(rounded).toFixed(digits);
  return `${rounded < 0 ? "−" : rounded > 0 ? "+" : ""}${size}`;
}
