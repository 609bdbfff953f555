// The list of saved games, the form for a new game, the rules, and what stands in for a table.
import { get } from "./api.js";
import { baseName, button, byId, make, prose } from "./dom.js";
import { enqueue, go, report, request, state } from "./session.js";

const STANDARD = { suits: 4, ranks: 13, piles: 12, hand_cards: 2, follow: "playable", trump: "spades" };
const opponentOptions = () => state.opponents.map((name) => new Option(name, name));

function gameRow(game) {
  const source = make("small", "", `${game.time} · ${game.file}`);
  if (game.error) return make("li", "", make("div", "", make("strong", "broken", game.error), source));
  const open = (text, address, className) => {
    const element = button(text, () => (byId("games").close(), go(address)), className);
    element.setAttribute("aria-label", `${text} ${baseName(game.file)}`);
    return element;
  };
  const facts = [
    game.target ? `match to ${game.target}` : "one round",
    game.stake && `stake ${game.stake}`,
    game.is_over ? "finished" : `in round ${game.round + 1}${game.scores ? `, tricks ${game.tricks.join("–")}` : ""}`,
    game.size,
    game.taken_over_in !== null && `taken over in round ${game.taken_over_in + 1}`,
  ];
  const text = make(
    "div",
    "",
    make("strong", "", prose(`${game.players.join(" v ")}, ${game.scores?.join("–") ?? `tricks ${game.tricks.join("–")}`}`)),
    game.file === state.file && make("span", "tag", "open"),
    make("small", "", facts.filter(Boolean).join(" · ")),
    source,
  );
  const resume = game.can_continue && open("Continue", { game: game.file }, "primary");
  const review = game.can_review && open("Review", { file: game.file, seat: game.seat });
  return make("li", "", text, make("div", "buttons", resume, review));
}

// Lists the games after the newest `skip` files, in place of the row `last`.
async function listGames(skip, last) {
  try {
    const found = await get("games", { skip });
    const more = make("li", "", make("div", "", button("Show older games", () => listGames(found.skip, more))));
    const rows = [...found.games.map(gameRow), ...(found.skip === null ? [] : [more])];
    last.replaceWith(...rows);
    if (skip) rows.find((row) => row.querySelector("button"))?.querySelector("button").focus();
  } catch (error) {
    byId("games").close();
    report(error);
  }
}

export function showGames() {
  byId("game-list").replaceChildren(make("li", "quiet", "Reading the saved games…"));
  byId("games").showModal();
  listGames(0, byId("game-list").firstChild);
}

const form = byId("new-form");
const { opponent, episode, target, stake, cards, follow, trump } = form.elements;
const enableTarget = () => (target.disabled = episode.value !== "match");

// Every way to deal the whole deck, and the game on the page if that has fewer cards.
function layoutOptions() {
  const whole = [2, 0, 4, 6, 8, 10, 12].map((hand) => ({ ...STANDARD, piles: 13 - hand / 2, hand_cards: hand }));
  const { size = STANDARD } = state;
  return [...whole, ...(size.suits * size.ranks < 52 ? [size] : [])].map((each, index) => {
    const text = `${each.suits * each.ranks} cards, ${index ? `hands of ${each.hand_cards}` : "standard"}`;
    return new Option(text, JSON.stringify(each));
  });
}

export function showNewGame() {
  form.reset();
  opponent.replaceChildren(...opponentOptions());
  opponent.value = state.agent;
  cards.replaceChildren(...layoutOptions());
  // The length and the stake of a smaller game would not suit the standard one.
  if (state.size?.suits * state.size?.ranks === 52) {
    episode.value = state.target ? "match" : "round";
    target.value = state.target ?? target.defaultValue;
    stake.value = state.stake ?? "";
  }
  target.max = state.max_target;
  enableTarget();
  byId("new-game").showModal();
}

episode.onchange = enableTarget;
form.onsubmit = () => {
  const size = { ...JSON.parse(cards.value), follow: follow.value, trump: trump.value };
  const choices = { opponent: opponent.value, episode: episode.value, stake: +stake.value || null, size };
  if (!target.disabled) choices.target = +target.value;
  enqueue(() => request("new", choices, `Waiting for ${choices.opponent}…`));
};

// The rules of the game on the page.
export function showRules() {
  const { size = STANDARD, tricks_to_win: toWin = 14 } = state;
  const deck = size.suits * size.ranks;
  const facts = { ...size, deck, to_win: toWin, half: deck / 4, small: deck < 52, may_draw: deck % 4 === 0 };
  for (const part of byId("rules").querySelectorAll("[data-fact]")) part.textContent = facts[part.dataset.fact];
  for (const part of byId("rules").querySelectorAll("[data-if]")) {
    const [name, value = "true"] = part.dataset.if.split("=");
    part.hidden = String(facts[name]) !== value;
  }
  byId("rules").showModal();
}

// Says why the record of the address cannot be shown.
export function showProblem() {
  byId("problem-text").textContent = state.error;
  byId("other-opponent").hidden = !state.needs_opponent;
  byId("substitute").replaceChildren(...opponentOptions());
  byId("substitute").value = state.agent;
}

byId("go-on").onclick = () => enqueue(() => request("change-opponent", { opponent: byId("substitute").value }, "Loading…"));
for (const close of document.querySelectorAll("dialog .close")) {
  close.onclick = () => close.closest("dialog").close();
}
