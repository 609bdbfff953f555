// The list of saved games, and the form for a new game.
import { get } from "./api.js";
import { baseName, button, byId, make, prose } from "./dom.js";
import { enqueue, go, report, request, state } from "./session.js";

function gameRow(game) {
  const open = (text, address, className) => {
    const element = button(text, () => (byId("games").close(), go(address)), className);
    element.setAttribute("aria-label", `${text} ${baseName(game.file)}`);
    return element;
  };
  const facts = [
    game.target ? `match to ${game.target}` : "one round",
    game.stake && `stake ${game.stake}`,
    game.is_over ? "finished" : `in round ${game.round + 1}`,
    game.taken_over_in !== null && `taken over in round ${game.taken_over_in + 1}`,
  ];
  const text = make(
    "div",
    "",
    make("strong", "", prose(`${game.players.join(" v ")}, ${game.scores.join("–")}`)),
    game.file === state.file && make("span", "tag", "open"),
    make("small", "", facts.filter(Boolean).join(" · ")),
    make("small", "", `${game.time} · ${game.file}`),
  );
  const resume = game.can_continue && open("Continue", { game: game.file }, "primary");
  const review = game.can_review && open("Review", { file: game.file, seat: game.seat });
  return make("li", "", text, make("div", "buttons", resume, review));
}

export async function showGames() {
  byId("game-list").replaceChildren(make("li", "quiet", "Reading the saved games…"));
  byId("games").showModal();
  try {
    byId("game-list").replaceChildren(...(await get("games")).games.map(gameRow));
  } catch (error) {
    byId("games").close();
    report(error);
  }
}

const form = byId("new-form");
const { opponent, episode, target, stake } = form.elements;
const enableTarget = () => (target.disabled = episode.value !== "match");

export function showNewGame() {
  opponent.replaceChildren(...state.opponents.map((name) => new Option(name, name)));
  opponent.value = state.agent;
  episode.value = state.target ? "match" : "round";
  target.value = state.target ?? target.defaultValue;
  target.max = state.max_target;
  stake.value = state.stake ?? "";
  enableTarget();
  byId("new-game").showModal();
}

episode.onchange = enableTarget;
form.onsubmit = () => {
  const choices = { opponent: opponent.value, episode: episode.value, stake: +stake.value || null };
  if (!target.disabled) choices.target = +target.value;
  enqueue(() => request("new", choices, `Waiting for ${choices.opponent}…`));
};
for (const close of document.querySelectorAll("dialog .close")) {
  close.onclick = () => close.closest("dialog").close();
}
