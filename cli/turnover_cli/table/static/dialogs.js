// The list of saved games, the form for a new game, the rules, and the notice that replaces
// the table when a record cannot be shown.
import { get } from "./api.js";
import { baseName, button, byId, make, prose } from "./dom.js";
import { enqueue, go, report, request, state } from "./session.js";

const STANDARD = { suits: 4, ranks: 13, piles: 12, hand_cards: 2, follow: "playable", trump: "spades" };

// Offers the agents `names` in `select`, with `wanted` chosen if it is among them.
function offer(select, { names, default: fallback }, wanted) {
  select.replaceChildren(...names.map((name) => new Option(name, name)));
  select.value = names.includes(wanted) ? wanted : fallback;
}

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
    game.setup,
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

const layoutOf = ({ suits, ranks, piles, hand_cards }) => JSON.stringify({ suits, ranks, piles, hand_cards });
const chosenSetup = () => ({ ...JSON.parse(cards.value), follow: follow.value, trump: trump.value });

// Every way to deal the whole deck, and the game on the page if that has fewer cards.
function layoutOptions(setup) {
  const whole = [2, 0, 4, 6, 8, 10, 12].map((hand) => ({ ...STANDARD, piles: 13 - hand / 2, hand_cards: hand }));
  return [...whole, ...(setup.suits * setup.ranks < 52 ? [setup] : [])].map((each, index) => {
    const hands = each.hand_cards ? `hands of ${each.hand_cards}` : "no hands";
    return new Option(`${each.suits * each.ranks} cards, ${index ? hands : "standard"}`, layoutOf(each));
  });
}

// Keeps the form open, so that nothing that was entered is lost.
function showFormError(error) {
  if (error.isOffline || error.isStale) {
    byId("new-game").close();
    return report(error);
  }
  byId("new-error").textContent = error.message;
}

// Offers the opponents that can play the rules in the form.
async function updateOpponents(wanted) {
  const setup = chosenSetup();
  const found = await get("opponents", setup);
  // The present opponent stays on offer for the present rules, whatever it was trained for.
  const isSameGame = state.mode === "play" && Object.keys(setup).every((key) => setup[key] === state.setup[key]);
  if (isSameGame && !found.names.includes(state.agent)) found.names.push(state.agent);
  offer(opponent, found, wanted);
  const isReplaced = wanted && opponent.value !== wanted;
  byId("new-note").textContent = isReplaced ? `${wanted} is not made for these rules, so ${opponent.value} is chosen.` : "";
}

// The form starts from the game on the page.
export function showNewGame() {
  const { setup = STANDARD } = state;
  form.reset();
  cards.replaceChildren(...layoutOptions(setup));
  cards.value = layoutOf(setup);
  follow.value = setup.follow;
  trump.value = setup.trump;
  if (state.setup) {
    episode.value = state.target ? "match" : "round";
    target.value = state.target ?? target.defaultValue;
    stake.value = state.stake ?? "";
  }
  target.max = state.max_target;
  enableTarget();
  byId("new-error").textContent = "";
  byId("new-game").showModal();
  enqueue(() => updateOpponents(state.agent).catch(showFormError));
}

episode.onchange = enableTarget;
for (const rule of [cards, follow, trump]) {
  rule.onchange = () => enqueue(() => updateOpponents(opponent.value).catch(showFormError));
}

function deal() {
  if (!byId("new-game").open) return; // an earlier click has already started the game
  const choices = { opponent: opponent.value, episode: episode.value, stake: +stake.value || null, setup: chosenSetup() };
  if (!target.disabled) choices.target = +target.value;
  byId("new-error").textContent = "";
  byId("new-note").textContent = `Waiting for ${choices.opponent}…`;
  const status = [...byId("status").childNodes];
  return request("new", choices, `Waiting for ${choices.opponent}…`, () => byId("new-game").close()).catch((error) => {
    byId("new-note").textContent = "";
    byId("status").replaceChildren(...status);
    byId("status").className = "";
    return showFormError(error);
  });
}

form.onsubmit = (event) => {
  event.preventDefault();
  enqueue(deal);
};

function layoutText({ piles, hand_cards: hand }) {
  const row = piles === 1 ? "one face-up card, on a face-down one" : `${piles} face-up cards, each on a face-down one`;
  const secret = `a secret hand of ${hand === 1 ? "one card" : `${hand} cards`}`;
  if (!piles) return `${secret}. This game has no rows.`;
  return `a row of ${row}${hand ? `, and ${secret}.` : ". This game has no hands."} Nobody knows a face-down card.`;
}

// The rules of the game on the page.
export function showRules() {
  const { setup = STANDARD, tricks_to_win: toWin = 14 } = state;
  const deck = setup.suits * setup.ranks;
  const facts = { ...setup, deck, layout: layoutText(setup), half: deck / 4, small: deck < 52, may_draw: deck % 4 === 0 };
  facts.to_win = toWin === 1 ? "one trick" : `${toWin} tricks`;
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
  byId("other-opponent").hidden = !state.substitutes;
  if (state.substitutes) offer(byId("substitute"), state.substitutes);
}

byId("go-on").onclick = () => enqueue(() => request("change-opponent", { opponent: byId("substitute").value }, "Loading…"));
for (const close of document.querySelectorAll("dialog .close")) {
  close.onclick = () => close.closest("dialog").close();
}
