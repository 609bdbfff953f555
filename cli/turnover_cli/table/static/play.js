// A game against the agent.
import { clearAdvice, showAdvice } from "./advice.js";
import { byId, say } from "./dom.js";
import { enqueue, isBusy, request, state } from "./session.js";
import { drawTable, label, subjectAndVerb } from "./table.js";

const CARD_MS = 450;
const TRICK_MS = 950;

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export const thinking = () => `${state.frame.names[1 - state.frame.seat]} is thinking…`;

function prompt(frame) {
  if (frame.round_over) return frame.result;
  if (!frame.count) return "Your lead. Play any card with a gold edge.";
  if (frame.trick.length !== 1) return `${subjectAndVerb(frame.last_names[frame.seat], "take")} the trick. Your lead.`;
  const led = frame.trick[0].card;
  const onlyHand = state.setup.follow === "hand";
  const canFollow = (onlyHand ? frame.sides[frame.seat].hand : frame.legal).some((card) => card[1] === led[1]);
  const rule = canFollow
    ? `Follow suit${onlyHand ? " from your hand" : ""}.`
    : `${onlyHand ? "Your hand" : "You"} cannot follow: play any card.`;
  return `${subjectAndVerb(frame.last_names[1 - frame.seat], "lead")} ${label(led)}. ${rule}`;
}

// Shows the cards played since the last state, one at a time.
async function animate(frames) {
  for (const frame of frames) {
    const isLast = frame === frames.at(-1);
    if (frame.trick.length === 2) {
      drawTable(state, { ...frame, legal: [] }, { stage: "taking" });
      say(`${subjectAndVerb(frame.names[frame.mover], "take")} the trick.`);
      await pause(TRICK_MS);
    } else if (!isLast) say("");
    if (isLast) return;
    drawTable(state, frame, { stage: "turning" });
    await pause(CARD_MS);
  }
}

function drawTurn(stage = null) {
  drawTable(state, state.frame, { stage, canPlay: !state.frame.round_over });
}

export async function showGame() {
  const { frame, frames = [] } = state;
  byId("next").hidden = true;
  byId("hint").disabled = frame.round_over;
  byId("review").hidden = !state.can_review;
  clearAdvice();
  await animate(frames);
  drawTurn(frames.length ? "turning" : null);
  say(prompt(frame));
  byId("next").hidden = !frame.round_over;
  byId("next").textContent = frame.game_over ? "New game" : "Next round";
  showAdvice();
}

// The frame with the player's `card` on the table, to show until the agent has answered.
function withCardPlayed(frame, card) {
  const next = structuredClone(frame);
  const side = next.sides[frame.seat];
  side.hand = side.hand.filter((held) => held !== card);
  for (const pile of side.piles) if (pile.up === card) pile.up = null;
  const trick = [...(frame.trick.length === 1 ? frame.trick : []), { seat: frame.seat, card }];
  return { ...next, trick, legal: [], turned: [], mover: 1 - frame.seat };
}

function play(element) {
  const { card } = element.dataset;
  const isLegal = state.frame.legal.includes(card);
  if (isLegal) {
    clearAdvice();
    drawTable(state, withCardPlayed(state.frame, card), { stage: "waiting" });
    say("");
  } else {
    element.classList.add("refused");
    element.onanimationend = () => element.classList.remove("refused");
  }
  enqueue(() =>
    request("play", { card }, thinking()).catch((error) => {
      if (isLegal) drawTurn();
      throw error;
    }),
  );
}

function whyNotPlayable(element) {
  if (state.frame.round_over) return "The round is over.";
  if (element.closest("#trick")) return "That card has been played.";
  if (element.matches(".under")) return "Nobody knows a face-down card. It turns up when the card on it has been played.";
  return element.matches(".back") ? "That is your opponent's secret hand." : "That is your opponent's card. Yours are at the bottom.";
}

export function clickCard(element) {
  if (isBusy()) return;
  if (element.matches("button")) return play(element);
  const next = state.frame.round_over ? state.frame.result : "Play a card with a gold edge.";
  say(`${whyNotPlayable(element)} ${next}`);
}

// Moves the keyboard's focus among the legal cards, or to the button for the next round.
export function moveFocus(step) {
  const cards = [...byId("near").querySelectorAll("button.legal")];
  const at = cards.indexOf(document.activeElement);
  const target = cards.at(at < 0 ? Math.min(step, 0) : (at + step) % cards.length);
  (target ?? byId("next")).focus();
}
