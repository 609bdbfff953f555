// Synchronizes the page with the server, and turns clicks and keys into requests.
import { get, post } from "./api.js";
import { clickedShare } from "./chart.js";
import { byId, say } from "./dom.js";
import { moveFocus, showGame, showHint } from "./play.js";
import { change, goTo, goToShare, cursor, showReplay } from "./replay.js";

let state;
let isBusy = false;
let usesKeys = false;

async function show(newState) {
  const wasOtherMode = state?.mode !== newState.mode;
  state = newState;
  for (const part of wasOtherMode ? document.querySelectorAll("[data-mode]") : []) {
    part.hidden = part.dataset.mode !== state.mode;
  }
  if (state.mode === "replay") return showReplay(state);
  history.replaceState(null, "", "/");
  await showGame(state);
  if (usesKeys) moveFocus(0);
}

// One request at a time, so that a double click does not play a second card.
async function runExclusive(work) {
  if (isBusy) return;
  isBusy = true;
  document.body.setAttribute("aria-busy", true);
  try {
    await work();
  } catch (error) {
    if (error.stale) await get("state").then(show, () => {});
    say(error.message, true);
  } finally {
    isBusy = false;
    document.body.setAttribute("aria-busy", false);
  }
}

const request = async (action, more) => show(await post(action, { version: state.version, ...more }));
const act = (action, more) => runExclusive(() => request(action, more));

function playCard(event) {
  const button = event.target.closest("button.card");
  if (!button || event.detail > 1) return;
  if (!button.classList.contains("legal")) {
    button.classList.add("refused");
    button.onanimationend = () => button.classList.remove("refused");
  }
  act("play", { card: button.dataset.card });
}

function reviewGame() {
  const { round, round_over: isOver, seat } = state.frame;
  if (!isBusy) history.replaceState(null, "", `#round=${isOver ? round : round - 1}&seat=${seat}`);
  act("review");
}

function newGame() {
  const isSure = state.frame.game_over || confirm("Leave this game? It stays saved in its file.");
  if (isSure) act("new");
}

const CLICKS = {
  near: playCard,
  hint: () => runExclusive(() => showHint(state)),
  next: () => act(state.frame.game_over ? "new" : "next"),
  new: newGame,
  review: reviewGame,
  reopen: () => act("reopen"),
  back: () => act("back"),
  "show-rules": () => byId("rules").showModal(),
  "play-on": () => act("play-on", cursor),
  first: () => goTo(0),
  previous: () => goTo(cursor.count - 1),
  following: () => goTo(cursor.count + 1),
  last: () => goTo(Infinity),
  chart: (event) => goToShare(clickedShare(event)),
};
for (const [id, handler] of Object.entries(CLICKS)) byId(id).addEventListener("click", handler);
byId("position").oninput = ({ target }) => goTo(target.value);
byId("round").onchange = ({ target }) => runExclusive(() => change({ round: +target.value, count: 0 }));
byId("seat").onchange = ({ target }) => runExclusive(() => change({ seat: +target.value }));
byId("reveal").onchange = ({ target }) => runExclusive(() => change({ reveal: target.checked }));

// The button that each key presses, by mode.
const KEYS = {
  play: { h: "hint", n: "next", r: "show-rules" },
  replay: { arrowleft: "previous", arrowright: "following", home: "first", end: "last", r: "show-rules" },
};

addEventListener("pointerdown", () => (usesKeys = false));
addEventListener("keydown", (event) => {
  usesKeys = true;
  const isNotShortcut = event.ctrlKey || event.metaKey || event.altKey || byId("rules").open;
  if (!state || isNotShortcut || event.target.matches("select, [type=range]")) return;
  const key = event.key.toLowerCase();
  const button = byId(KEYS[state.mode][key]);
  if (button && !button.hidden) button.click();
  else if (key === "arrowleft" || key === "arrowright") moveFocus(key === "arrowleft" ? -1 : 1);
  else return;
  event.preventDefault();
});

async function refresh() {
  const latest = await get("state");
  if (latest.version !== state?.version) await show(latest);
}

document.addEventListener("visibilitychange", () => document.hidden || runExclusive(refresh));
runExclusive(refresh);
