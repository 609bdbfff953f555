// A game against the agent.
import { get } from "./api.js";
import { byId, say, signed } from "./dom.js";
import { badge, drawTable, label, result, subjectAndVerb } from "./table.js";

const CARD_MS = 450;
const TRICK_MS = 950;

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

function prompt(state, frame) {
  if (frame.round_over) return result(state, frame);
  if (frame.trick.length !== 1) return frame.count ? "You took the trick. Your lead." : "Your lead.";
  const led = frame.trick[0].card;
  const rule = frame.legal[0][1] === led[1] ? "Follow suit." : "You cannot follow: play any card.";
  return `${subjectAndVerb(state, 1 - frame.seat, "lead")} ${label(led)}. ${rule}`;
}

// Shows the cards played since the last state, one at a time.
async function animate(state, frames) {
  for (const frame of frames) {
    const isLast = frame === frames.at(-1);
    if (frame.trick.length === 2) {
      drawTable(state, { ...frame, legal: [] }, { stage: "taking" });
      say(`${subjectAndVerb(state, frame.mover, "take")} the trick.`);
      await pause(TRICK_MS);
    } else if (!isLast) say("");
    if (isLast) return;
    drawTable(state, frame, { stage: "turning" });
    await pause(CARD_MS);
  }
}

export async function showGame(state) {
  const { frame, frames = [] } = state;
  byId("next").hidden = true;
  byId("saved").textContent = `Saved as you play, in ${state.file}`;
  byId("hint").disabled = frame.round_over;
  byId("review").hidden = !state.can_review;
  byId("reopen").hidden = !state.has_file;
  await animate(state, frames);
  drawTable(state, frame, { stage: frames.length ? "turning" : null, canPlay: !frame.round_over });
  say(prompt(state, frame));
  byId("next").hidden = !frame.round_over;
  byId("next").textContent = frame.game_over ? "New game" : "Next round";
}

export async function showHint(state) {
  const hint = await get("hint", { version: state.version });
  for (const old of document.querySelectorAll(".badge")) old.remove();
  for (const [rank, { card, probability }] of hint.cards.entries()) {
    badge(card, `${Math.round(100 * probability)}%`, rank === 0);
  }
  const by = hint.judge === state.agent ? "" : `, by ${hint.judge}`;
  say(
    `${state.agent} would play ${label(hint.cards[0].card)}. ` +
      `Your expected margin${by}: ${signed(hint.margin, 1)} tricks.`,
  );
}

// Moves the keyboard's focus among the legal cards, or to the button for the next round.
export function moveFocus(step) {
  const cards = [...byId("near").querySelectorAll("button.legal")];
  const at = cards.indexOf(document.activeElement);
  const target = cards.at(at < 0 ? Math.min(step, 0) : (at + step) % cards.length);
  (target ?? byId("next")).focus();
}
