// What the coach says during a game: the chances, a hint, and the summary of a round.
import { get, poll } from "./api.js";
import { button, byId, make, prose, say, showProgress } from "./dom.js";
import { enqueue, go, report, shown, state } from "./session.js";
import { badge } from "./table.js";

const SLOW_MS = 2000;

// Counts the positions shown, so that an answer about an earlier one is ignored.
let position = 0;
let hintedPosition = -1;
let chancesOf = ""; // the round to which the chances on the page belong

export function clearAdvice() {
  position += 1;
  byId("advice").replaceChildren();
  byId("chances").classList.add("outdated");
  const round = `${state.file} ${state.frame.round}`;
  if (round !== chancesOf) byId("chances").replaceChildren();
  chancesOf = round;
}

// A function that says whether the page still shows the present position.
function whileShown() {
  const [asked, { version }] = [position, state];
  return () => asked === position && version === state.version;
}

export function showAdvice() {
  byId("chances").hidden = state.frame.round_over;
  if (state.frame.round_over && !state.has_played) return;
  (state.frame.round_over ? showSummary : showChances)().catch((error) => {
    if (error.isStale) enqueue(() => report(error));
    else byId("advice").textContent = error.message;
  });
}

function chanceBar({ what, chance, text }) {
  const bar = Object.assign(make("progress", ""), { value: chance });
  return make("label", "chance", `Chance to win the ${what} `, make("b", "", text), bar);
}

function drawChances(found) {
  byId("chances").replaceChildren(
    ...found.chances.map(chanceBar),
    make("p", "chance", "Expected result ", make("b", "", found.result)),
  );
  byId("chances").classList.remove("outdated");
}

async function showChances() {
  byId("advice").replaceChildren(make("p", "quiet", "Hint shows what your best cards are worth."));
  const isWanted = whileShown();
  const waiting = make("p", "quiet", "Working out your chances. The first time, the judge has to be loaded and compiled.");
  const timer = setTimeout(() => isWanted() && byId("advice").append(waiting), SLOW_MS);
  try {
    const found = await poll("chances", shown(), isWanted);
    if (found) drawChances(found);
  } finally {
    clearTimeout(timer);
    waiting.remove();
  }
}

// Asking for a hint does not block the game, so the player may play before it arrives.
export async function showHint() {
  if (state.mode !== "play" || state.frame.round_over || hintedPosition === position) return;
  const isWanted = whileShown();
  hintedPosition = position;
  say("Working out a hint…", "waiting");
  try {
    const hint = await get("hint", shown());
    if (!isWanted()) return;
    for (const [rank, option] of hint.options.entries()) badge(option.card, option.badge, rank === 0);
    say(hint.headline);
    byId("advice").replaceChildren(
      make("h2", "", `Hint from ${hint.judge}`),
      make("ol", "options", ...hint.options.map((option) => make("li", "", prose(option.text)))),
      ...hint.notes.map((note) => make("p", "quiet", prose(note))),
    );
  } catch (error) {
    if (isWanted()) enqueue(() => report(error));
  } finally {
    if (isWanted()) hintedPosition = -1;
  }
}

async function showSummary() {
  const { file, frame } = state;
  const progress = (share) => showProgress("advice", "Judging your plays…", share);
  progress(0);
  const summary = await poll("summary", shown(), whileShown(), progress);
  if (!summary) return;
  const plays = summary.plays.map(({ count, text }) =>
    make("li", "", button(text, () => go({ file, round: frame.round, seat: frame.seat, count }))),
  );
  byId("advice").replaceChildren(
    make("h2", "", `Your round, judged by ${summary.judge}`),
    make("p", "", summary.text),
    make("ol", "plays", ...plays),
  );
}
