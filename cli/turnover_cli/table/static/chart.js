// The expected margin over a round.
import { byId, signed } from "./dom.js";

const [LEFT, RIGHT, TOP, BOTTOM] = [30, 312, 8, 148];

function add(tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  byId("chart").append(element);
}

// `margins` has a value for each count of cards played. `marked`, `takeovers` and `now` give
// positions as such counts.
export function drawChart(margins, marked, takeovers, now) {
  byId("chart").replaceChildren();
  if (!margins.length) return;
  const last = Math.max(margins.length - 1, 1);
  const step = Math.max(...margins) - Math.min(...margins) > 8 ? 4 : 2;
  const high = step * Math.ceil(Math.max(1, ...margins) / step);
  const low = step * Math.floor(Math.min(-1, ...margins) / step);
  const x = (count) => LEFT + ((RIGHT - LEFT) * count) / last;
  const y = (margin) => BOTTOM - ((BOTTOM - TOP) * (margin - low)) / (high - low);
  for (let level = low; level <= high; level += step) {
    add("line", { class: level ? "grid" : "zero", x1: LEFT, x2: RIGHT, y1: y(level), y2: y(level) });
    add("text", { x: LEFT - 5, y: y(level) + 4, "text-anchor": "end" }, signed(level));
  }
  for (let count = 0; count <= last; count += 10) {
    add("text", { x: x(count), y: BOTTOM + 16, "text-anchor": "middle" }, count ? count / 2 : "trick");
  }
  const upright = (kind, count) => add("line", { class: kind, x1: x(count), x2: x(count), y1: TOP, y2: BOTTOM });
  for (const count of takeovers) upright("takeover", count);
  upright("now", now);
  add("polyline", { class: "curve", points: margins.map((m, i) => `${x(i)},${y(m)}`).join(" ") });
  for (const count of marked) add("circle", { class: "mistake", cx: x(count), cy: y(margins[count]), r: 5 });
}

// How far along the round a click on the chart lies, from 0 to 1.
export function clickedShare(event) {
  const inverse = byId("chart").getScreenCTM().inverse();
  const { x } = new DOMPoint(event.clientX, event.clientY).matrixTransform(inverse);
  return (x - LEFT) / (RIGHT - LEFT);
}
