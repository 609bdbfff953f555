// Steps through a record. The position in it is kept in the URL, so that a reload restores it.
import { get } from "./api.js";
import { drawChart } from "./chart.js";
import { byId, make, say, signed } from "./dom.js";
import { badge, drawTable, label, playerName, result, subjectAndVerb } from "./table.js";

let state, frames, review;
export const cursor = { round: 0, seat: 0, reveal: false, count: 0 };

const clamp = (value, last) => Math.max(0, Math.min(Math.round(Number(value)) || 0, last));
const played = (count) => frames[count + 1].trick.at(-1).card;
const marked = () => (review?.opinions ?? []).flatMap((o, count) => (o.is_marked ? [count] : []));

export async function showReplay(newState) {
  state = newState;
  const asked = new URLSearchParams(location.hash.slice(1));
  const rounds = Array.from({ length: state.rounds }, (_, i) => new Option(i + 1, i));
  byId("round").replaceChildren(...rounds);
  byId("seat").replaceChildren(...[0, 1].map((seat) => new Option(playerName(state, seat), seat)));
  byId("back").hidden = !state.has_game;
  await change({
    round: clamp(asked.get("round"), state.rounds - 1),
    seat: clamp(asked.get("seat"), 1),
    reveal: asked.get("reveal") === "true",
    count: asked.get("count"),
  });
}

export async function change(choices) {
  const wanted = { ...cursor, ...choices, version: state.version };
  ({ frames } = await get("frames", wanted));
  Object.assign(cursor, choices);
  review = null;
  byId("round").value = cursor.round;
  byId("seat").value = cursor.seat;
  byId("reveal").checked = cursor.reveal;
  byId("position").max = frames.length - 1;
  byId("chart-title").textContent = "Judging the plays…";
  byId("mistakes").replaceChildren();
  goTo(cursor.count);
  // Not awaited: the cards can be stepped through while the review is computed.
  const asked = frames;
  get("opinions", wanted).then(
    (found) => frames === asked && showReview(found),
    (error) => (byId("chart-title").textContent = error.message),
  );
}

function mistakeText(count) {
  const { seat, best, loss } = review.opinions[count];
  return (
    `${playerName(state, seat)} played ${label(played(count))}; ` +
    `${label(best)} was better by ${loss.toFixed(1)} tricks.`
  );
}

function showReview(found) {
  review = found;
  const who = state.players[cursor.seat];
  byId("chart-title").textContent = `Expected margin for ${who}, by ${review.judge}`;
  const mistakes = marked().map((count) => {
    const button = make("button", "", `Trick ${(count >> 1) + 1}: ${mistakeText(count)}`);
    button.onclick = () => goTo(count);
    return make("li", "", button);
  });
  byId("mistakes").replaceChildren(...(mistakes.length ? mistakes : [make("li", "", "None stands out.")]));
  goTo(cursor.count);
}

// The estimates at this seat's turns, joined by straight lines. The other seat's estimates are based
// on a different hand, and would make the curve zigzag.
function margins() {
  const known = (review?.opinions ?? []).flatMap(({ seat, margin }, count) =>
    seat === cursor.seat ? [[count, margin]] : [],
  );
  const { round_over: isOver, sides, count: end } = frames.at(-1);
  if (!known.length) return [];
  if (isOver) known.push([end, sides[cursor.seat].tricks - sides[1 - cursor.seat].tricks]);
  return frames.map((_, count) => {
    const [from, before] = known.findLast(([at]) => at <= count) ?? known[0];
    const [to, after] = known.find(([at]) => at >= count) ?? known.at(-1);
    return to === from ? before : before + ((after - before) * (count - from)) / (to - from);
  });
}

function describe(frame) {
  if (frame.round_over) return result(state, frame);
  if (marked().includes(frame.count)) return `Here ${mistakeText(frame.count).replace(/^You /, "you ")}`;
  const last = frame.trick.at(-1);
  const event = !last
    ? `${subjectAndVerb(state, frame.mover, "lead")} first.`
    : frame.trick.length === 1
      ? `${subjectAndVerb(state, last.seat, "lead")} ${label(last.card)}.`
      : `${subjectAndVerb(state, frame.mover, "take")} trick ${frame.count / 2}.`;
  const opinion = review?.opinions[frame.count];
  if (opinion?.seat !== cursor.seat) return event;
  return `${event} Expected margin: ${signed(opinion.margin, 1)}.`;
}

export function goTo(count) {
  cursor.count = clamp(count, frames.length - 1);
  const frame = frames[cursor.count];
  history.replaceState(null, "", `#${new URLSearchParams(cursor)}`);
  byId("position").value = cursor.count;
  byId("play-on").disabled = frame.game_over;
  drawTable(state, frame);
  if (marked().includes(cursor.count)) {
    badge(played(cursor.count), "played");
    badge(review.opinions[cursor.count].best, "better", true);
  }
  drawChart(margins(), marked(), cursor.count);
  say(describe(frame));
}

export const goToShare = (share) => goTo(share * (frames.length - 1));
