// Turns clicks and keys into actions.
import { lastGame } from "./address.js";
import { showHint } from "./advice.js";
import { clickedShare } from "./chart.js";
import { showGames, showNewGame, showProblem, showRules } from "./dialogs.js";
import { byId, say } from "./dom.js";
import { clickCard, moveFocus, showGame, thinking } from "./play.js";
import { cursor, move, moveToShare, showReplay, step } from "./replay.js";
import { act, enqueue, go, start, state } from "./session.js";

let usesKeys = false;

function clickTable({ target }) {
  const card = target.closest(".card");
  if (card && state.mode === "play") clickCard(card);
  else if (card) say("This is a replay. To play a card, choose “Play on from here”.");
}

function reviewGame() {
  const { round, round_over: isOver, seat } = state.frame;
  go({ file: state.file, round: isOver ? round : round - 1, seat });
}

const CLICKS = {
  table: clickTable,
  hint: () => enqueue(() => void showHint()),
  next: () => (state.frame.game_over ? showNewGame() : act("next", {}, thinking())),
  review: reviewGame,
  new: showNewGame,
  "show-games": showGames,
  "show-rules": showRules,
  "play-on": () => act("play-on", { round: cursor.round, count: cursor.count, seat: cursor.seat, left: lastGame() }, "Starting a side game…"),
  first: () => move({ count: 0 }),
  previous: () => step(-1),
  following: () => step(1),
  last: () => move({ count: Infinity }),
  chart: (event) => moveToShare(clickedShare(event)),
};
for (const [id, handler] of Object.entries(CLICKS)) {
  byId(id).addEventListener("click", (event) => state && handler(event));
}
byId("position").oninput = ({ target }) => move({ count: target.value });
byId("round").onchange = ({ target }) => move({ round: +target.value, count: 0 }, true);
byId("seat").onchange = ({ target }) => move({ seat: +target.value });
byId("scope").onchange = () => move({});
byId("reveal").onchange = ({ target }) => move({ reveal: target.checked });

// One gesture is one action: the second click of a double click, and the repeats of a held key, may
// land on whatever the first has put there. Only stepping and typing may repeat.
const mayRepeat = (target) => target.closest(".stepper, input, select, label");
function swallow(event) {
  event.preventDefault();
  event.stopImmediatePropagation();
}
addEventListener("click", (event) => event.detail > 1 && !mayRepeat(event.target) && swallow(event), true);
addEventListener("keydown", (event) => {
  const presses = event.key === "Enter" ? !event.target.closest(".stepper") : /^[ hnr]$/i.test(event.key);
  if (event.repeat && presses) swallow(event);
}, true);

// The button that each key presses, by mode.
const KEYS = {
  none: { r: "show-rules" },
  play: { h: "hint", n: "next", r: "show-rules" },
  replay: { arrowleft: "previous", arrowright: "following", home: "first", end: "last", r: "show-rules" },
};

addEventListener("pointerdown", () => (usesKeys = false));
addEventListener("keydown", (event) => {
  usesKeys = true;
  const isNotShortcut = event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]");
  if (!state || isNotShortcut || event.target.matches("select, [type=range]")) return;
  const key = event.key.toLowerCase();
  const button = byId(KEYS[state.mode][key]);
  if (button && !button.hidden) button.click();
  else if (key === "arrowleft" || key === "arrowright") moveFocus(key === "arrowleft" ? -1 : 1);
  else return;
  event.preventDefault();
});

start({
  none: showProblem,
  replay: showReplay,
  async play() {
    await showGame();
    if (usesKeys) moveFocus(0);
  },
});
