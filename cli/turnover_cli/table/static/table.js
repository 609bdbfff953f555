// Draws one frame of a game. See frames.py for what a frame holds.
import { byId, make, signed } from "./dom.js";

export const BACK = "??";
// U+FE0E keeps phones from drawing a suit as an emoji.
const SYMBOLS = { C: "♣\uFE0E", D: "♦\uFE0E", H: "♥\uFE0E", S: "♠\uFE0E" };
const SUITS = { C: "clubs", D: "diamonds", H: "hearts", S: "spades" };
const RANKS = { T: "10", J: "jack", Q: "queen", K: "king", A: "ace" };

export const label = (name) => name[0].replace("T", "10") + SYMBOLS[name[1]];

// "You take" or "champion takes".
export const subjectAndVerb = (name, verb) => `${name} ${verb}${name === "You" ? "" : "s"}`;

function card(name, tag = "div") {
  const element = make(tag, "card");
  if (tag === "div") element.setAttribute("role", "img");
  if (name === BACK) {
    element.classList.add("back");
    element.setAttribute("aria-label", "a hidden card");
    return element;
  }
  const face = [make("span", "corner", label(name)), make("span", "pip", SYMBOLS[name[1]])];
  for (const part of face) part.setAttribute("aria-hidden", true);
  const words = `${RANKS[name[0]] ?? name[0]} of ${SUITS[name[1]]}`;
  if (tag === "div") element.setAttribute("aria-label", words);
  element.append(...face, tag === "div" ? "" : make("span", "spoken", words));
  element.classList.toggle("red", "DH".includes(name[1]));
  element.dataset.card = name;
  return element;
}

// Puts a short label on a card of a row or a hand, if the card is visible.
export function badge(name, text, isBest = false) {
  const element = document.querySelector(`.side [data-card="${name}"]`);
  element?.querySelector(".badge")?.remove();
  element?.append(make("span", isBest ? "badge best" : "badge", text));
  element?.setAttribute("aria-description", text);
}

function playerInfo(state, frame, seat) {
  const { score, winnings } = frame.sides[seat];
  const name = make("strong", "", frame.names[seat]);
  const parts = [make("div", "who", name, frame.dealer === seat && make("span", "dealer", "dealer"))];
  if (state.stake) parts.push(make("small", "", `Winnings ${signed(+winnings.toPrecision(12))}`));
  if (state.target) {
    const bar = Object.assign(make("progress", ""), { max: state.target, value: score });
    bar.setAttribute("aria-label", "score");
    parts.push(make("small", "score", `Score ${score} of ${state.target}`), bar);
  }
  return parts;
}

function trickCounter(won, needed) {
  const marks = Array.from({ length: needed }, (_, i) => make("i", i < won ? "won" : ""));
  return [make("b", "", `${won}`), ` of ${needed} tricks`, make("div", "marks", ...marks)];
}

function drawSide(section, state, frame, seat, { stage, canPlay }) {
  const side = frame.sides[seat];
  const isChoosing = frame.mover === seat && frame.legal.length > 0 && stage !== "taking";
  const playable = (name) => {
    const isButton = canPlay && seat === frame.seat;
    const element = card(name, isButton ? "button" : "div");
    const isLegal = frame.legal.includes(name);
    if (isChoosing) element.classList.add(isLegal ? "legal" : "illegal");
    if (isButton && !isLegal) {
      element.tabIndex = -1;
      element.setAttribute("aria-description", "cannot be played now");
    }
    return element;
  };
  const pile = ({ up, down }) => {
    const isNew = frame.turned.includes(up);
    if (isNew && stage === "taking") [up, down] = [null, BACK];
    const [top, under] = [up && playable(up), down && card(down)];
    under?.classList.add("under");
    top?.classList.toggle("turning", isNew && stage === "turning");
    return make("div", "pile", under, top);
  };
  const part = (name) => section.querySelector(`.${name}`);
  part("row").replaceChildren(...side.piles.map(pile));
  part("hand").replaceChildren(...side.hand.map(playable));
  part("player-info").replaceChildren(...playerInfo(state, frame, seat));
  part("player-info").classList.toggle("to-move", frame.mover === seat && !frame.round_over);
  part("tricks-won").replaceChildren(...trickCounter(side.tricks, state.tricks_to_win));
}

// `stage` is "waiting" until the server has answered a card, "taking" while a complete trick is
// shown and no card is turned yet, and then "turning".
export function drawTable(state, frame, { stage = null, canPlay = false } = {}) {
  const { piles, hand_cards: hand } = state.setup;
  const columns = { "--row": Math.max(piles, 12), "--half-row": piles % 6 === 1 ? 7 : 6, "--line": Math.max(piles + hand, 14) };
  for (const [name, count] of Object.entries(columns)) byId("table").style.setProperty(name, count);
  byId("table").classList.toggle("large-hands", hand > 2);
  drawSide(byId("far"), state, frame, 1 - frame.seat, { stage, canPlay });
  drawSide(byId("near"), state, frame, frame.seat, { stage, canPlay });
  const isWhole = frame.trick.length === 2 && stage !== "waiting";
  byId("trick").classList.toggle("past", isWhole && stage !== "taking" && state.mode === "play");
  byId("trick").replaceChildren(
    ...frame.trick.map((play) => {
      const element = card(play.card);
      element.classList.add(play.seat === frame.seat ? "near" : "far");
      element.classList.toggle("winner", isWhole && play.seat === frame.mover);
      return element;
    }),
  );
  byId("facts").replaceChildren(
    make("span", "", `Round ${frame.round + 1}`),
    make("span", "", state.setup.trump === "none" ? "No trump" : `${SYMBOLS.S} trump`),
    ...(state.setup.follow === "hand" ? [make("span", "", "Only the hand follows")] : []),
    ...(state.stake ? [make("span", "pot", `Pot ${2 * state.stake}`)] : []),
  );
}
