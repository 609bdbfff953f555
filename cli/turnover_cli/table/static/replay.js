// Steps through a record. `cursor` is the position that is wanted, and the page catches up with it.
import { writeAddress } from "./address.js";
import { get, poll } from "./api.js";
import { drawChart } from "./chart.js";
import { button, byId, make, roundAndTrick, say, showProgress, signed, waitFor } from "./dom.js";
import { enqueue, state } from "./session.js";
import { badge, drawTable, label, subjectAndVerb } from "./table.js";

export const cursor = { file: "", round: 0, seat: 0, reveal: false, count: 0 };
let loaded = { key: null, frames: [] };
let judged = { key: null, review: null };

const MAX_CARDS = 52;
const clamp = (value, last) => Math.max(0, Math.min(Math.round(Number(value)) || 0, last));
const roundKey = () => `${state.version} ${cursor.round}`;
const viewKey = () => `${roundKey()} ${cursor.seat} ${cursor.reveal}`;
const opinions = () => judged.review?.opinions ?? [];
const marked = () => opinions().flatMap((opinion, count) => (opinion.is_marked ? [count] : []));

export async function showReplay(_, address, isJump) {
  const rounds = Array.from({ length: state.rounds }, (_, i) => new Option(i + 1, i));
  byId("round").replaceChildren(...rounds);
  byId("next").hidden = true;
  byId("players").replaceChildren(...state.players.map((name, seat) => make("li", "", `Seat ${seat}: ${name}`)));
  byId("takeovers").replaceChildren(
    ...state.takeovers.map(({ round, count, text }) =>
      make("li", "", button(`In ${roundAndTrick({ round, count })}: ${text}`, () => jumpTo({ round, count }))),
    ),
  );
  if (!judged.review) judged = { key: null, review: null };
  Object.assign(cursor, {
    file: state.file,
    round: clamp(address.round, state.rounds - 1),
    seat: clamp(address.seat, 1),
    reveal: String(address.reveal) === "true",
    count: clamp(address.count, MAX_CARDS),
  });
  writeAddress(cursor, isJump);
  await catchUp();
}

// Moves the cursor. No input is lost while frames are loading, since only the cursor counts.
export function move(changes, isJump = false) {
  Object.assign(cursor, changes);
  const isLoaded = loaded.key === viewKey();
  cursor.count = clamp(cursor.count, isLoaded ? loaded.frames.length - 1 : MAX_CARDS);
  writeAddress(cursor, isJump);
  if (isLoaded) draw();
  else enqueue(catchUp);
}

function jumpTo(position) {
  move(position, true);
  byId("table").scrollIntoView({ block: "nearest" });
}

export const moveToShare = (share) => move({ count: share * (loaded.frames.length - 1) });

async function catchUp() {
  while (state.mode === "replay" && loaded.key !== viewKey()) {
    const [key, { round, seat, reveal }] = [viewKey(), cursor];
    const { frames } = await waitFor(get("frames", { version: state.version, round, seat, reveal }), "Loading…");
    loaded = { key, frames };
  }
  if (state.mode === "replay") move({});
}

// Not awaited: the cards can be stepped through while the plays are judged.
async function judge() {
  const mine = (judged = { key: roundKey(), review: null });
  const isWanted = () => judged === mine && state.mode === "replay";
  const progress = (share) => showProgress("judging", "Judging the plays…", share);
  progress(0);
  try {
    mine.review = await poll("opinions", { version: state.version, round: cursor.round }, isWanted, progress);
  } catch (error) {
    byId("judging").textContent = error.message;
  }
  if (!mine.review) return;
  byId("judging").replaceChildren();
  const mistakes = marked().map((count) => make("li", "", button(opinions()[count].text, () => jumpTo({ count }))));
  byId("mistakes").replaceChildren(...(mistakes.length ? mistakes : [make("li", "quiet", "None stands out.")]));
  byId("losses").replaceChildren(...mine.review.losses.map((text) => make("li", "", text)));
  if (loaded.key === viewKey()) draw();
}

// The estimates at this seat's turns, joined by straight lines. The other seat's estimates are based
// on a different hand, and would make the curve zigzag.
function margins() {
  const known = opinions().flatMap(({ seat, margin }, count) => (seat === cursor.seat ? [[count, margin]] : []));
  const { round_over: isOver, sides, count: end } = loaded.frames.at(-1);
  if (!known.length) return [];
  if (isOver) known.push([end, sides[cursor.seat].tricks - sides[1 - cursor.seat].tricks]);
  return loaded.frames.map((_, count) => {
    const [from, before] = known.findLast(([at]) => at <= count) ?? known[0];
    const [to, after] = known.find(([at]) => at >= count) ?? known.at(-1);
    return to === from ? before : before + ((after - before) * (count - from)) / (to - from);
  });
}

function describe(frame) {
  if (frame.round_over) return frame.result;
  const opinion = opinions()[frame.count];
  if (opinion?.is_marked) return opinion.text;
  const last = frame.trick.at(-1);
  const event = !last
    ? `${subjectAndVerb(frame.names[frame.mover], "lead")} first.`
    : frame.trick.length === 1
      ? `${subjectAndVerb(frame.last_names[last.seat], "lead")} ${label(last.card)}.`
      : `${subjectAndVerb(frame.last_names[frame.mover], "take")} trick ${frame.count / 2}.`;
  return opinion?.seat === cursor.seat ? `${event} Expected margin: ${signed(opinion.margin, 1)} tricks.` : event;
}

function draw() {
  if (judged.key !== roundKey()) judge();
  const frame = loaded.frames[cursor.count];
  const takeovers = state.takeovers.filter(({ round }) => round === cursor.round);
  for (const option of byId("seat").options) option.text = frame.names[option.value];
  byId("round").value = cursor.round;
  byId("seat").value = cursor.seat;
  byId("reveal").checked = cursor.reveal;
  Object.assign(byId("position"), { max: loaded.frames.length - 1, value: cursor.count });
  byId("play-on").disabled = frame.game_over;
  byId("judgement").hidden = !judged.review;
  byId("chart-title").textContent = `Expected margin of the near side, by ${judged.review?.judge}`;
  drawTable(state, frame);
  if (marked().includes(cursor.count)) {
    badge(loaded.frames[cursor.count + 1].trick.at(-1).card, "played");
    badge(opinions()[cursor.count].best, "better", true);
  }
  drawChart(margins(), marked(), takeovers.map(({ count }) => count), cursor.count);
  const takeover = takeovers.find(({ count }) => count === cursor.count);
  say(takeover ? `${describe(frame)} ${takeover.text}` : describe(frame));
}
