// Steps through a record. `cursor` is the position that is wanted, and the page catches up with it.
import { writeAddress } from "./address.js";
import { get, poll } from "./api.js";
import { drawChart } from "./chart.js";
import { button, byId, make, say, showProgress, signed, waitFor } from "./dom.js";
import { enqueue, report, shown, state } from "./session.js";
import { BACK, badge, drawTable, label, subjectAndVerb } from "./table.js";

export const cursor = { file: "", round: 0, seat: 0, reveal: false, count: 0 };
let loaded = { key: null, frames: [] };
let judged = { key: null, review: null };
let match = { key: null, plays: null }; // the worst plays of all the rounds
let listed = null; // the plays that the list shows
let notice = null; // why the cursor is not where the address said, until it moves

const MAX_CARDS = 52;
const clamp = (value, last) => Math.max(0, Math.min(Math.round(Number(value)) || 0, last));
const roundKey = () => `${state.version} ${cursor.round}`;
const viewKey = () => `${roundKey()} ${cursor.seat} ${cursor.reveal}`;
const opinions = () => judged.review?.opinions ?? [];
const showsMatch = () => byId("scope").value === "match" && state.rounds > 1;

// The counts of this round's plays that are shown as mistakes.
function marked() {
  if (!judged.review) return [];
  const ofMatch = showsMatch() && match.key === state.version ? (match.plays ?? []) : [];
  const here = ofMatch.filter(({ round }) => round === cursor.round).map(({ count }) => count);
  return [...new Set([...judged.review.worst, ...here])];
}

export async function showReplay(_, address, isJump) {
  const rounds = Array.from({ length: state.rounds }, (_, i) => new Option(i + 1, i));
  byId("round").replaceChildren(...rounds);
  byId("next").hidden = true;
  byId("players").replaceChildren(...state.players.map((name, seat) => make("li", "", `Seat ${seat}: ${name}`)));
  byId("takeovers").replaceChildren(
    ...state.takeovers.map(({ round, count, place, text }) =>
      make("li", "", button(`At ${place}: ${text}`, () => jumpTo({ round, count }))),
    ),
  );
  if (!judged.review) judged = { key: null, review: null };
  if (!match.plays) match = { key: null, plays: null };
  byId("scope-choice").hidden = state.rounds < 2;
  Object.assign(cursor, {
    file: state.file,
    round: clamp(address.round, state.rounds - 1),
    seat: clamp(address.seat, 1),
    reveal: String(address.reveal) === "true",
    count: clamp(address.count, MAX_CARDS),
  });
  const isBeyond = address.round >= state.rounds;
  if (isBeyond) cursor.count = MAX_CARDS;
  writeAddress(cursor, isJump);
  await catchUp();
  if (!isBeyond || state.mode !== "replay") return;
  const why = state.is_cut ? "is still being played, so its cards stay hidden" : "is not in the record";
  notice = `Round ${+address.round + 1} ${why}. This is the end of round ${state.rounds}.`;
  draw();
}

// Moves the cursor. No input is lost while frames are loading, since only the cursor counts.
export function move(changes, isJump = false) {
  notice = null;
  Object.assign(cursor, changes);
  const isLoaded = loaded.key === viewKey();
  cursor.count = clamp(cursor.count, isLoaded ? loaded.frames.length - 1 : MAX_CARDS);
  writeAddress(cursor, isJump);
  if (isLoaded) draw();
  else enqueue(catchUp);
}

// One card forward or back, which may lead into another round.
export function step(cards) {
  const count = cursor.count + cards;
  const isPast = loaded.key === viewKey() && count >= loaded.frames.length;
  if (isPast && cursor.round + 1 < state.rounds) move({ round: cursor.round + 1, count: 0 });
  else if (count < 0 && cursor.round > 0) move({ round: cursor.round - 1, count: MAX_CARDS });
  else move({ count });
}

function jumpTo(position) {
  move(position, true);
  byId("table").scrollIntoView({ block: "nearest" });
}

export const moveToShare = (share) => move({ count: share * (loaded.frames.length - 1) });

async function catchUp() {
  while (state.mode === "replay" && loaded.key !== viewKey()) {
    const [key, { round, seat, reveal }] = [viewKey(), cursor];
    const { frames } = await waitFor(get("frames", { ...shown(), round, seat, reveal }), "Loading…");
    loaded = { key, frames };
  }
  if (state.mode === "replay") move({});
}

// This is not awaited, so that the cards can be stepped through while the plays are judged.
async function judge() {
  const mine = (judged = { key: roundKey(), review: null });
  const { round } = cursor;
  const isWanted = () => judged === mine && state.mode === "replay";
  const progress = (share) => showProgress("judging", "Judging the plays…", share);
  progress(0);
  try {
    mine.review = await poll("opinions", { ...shown(), round }, isWanted, progress);
  } catch (error) {
    if (error.isStale) enqueue(() => report(error));
    else byId("judging").textContent = error.message;
  }
  if (!mine.review) return;
  byId("judging").replaceChildren();
  mine.plays = mine.review.worst.map((count) => ({ round, count, text: mine.review.opinions[count].text }));
  byId("losses").replaceChildren(...mine.review.losses.map((text) => make("li", "", text)));
  if (loaded.key === viewKey()) draw();
}

async function judgeMatch() {
  const mine = (match = { key: state.version, plays: null });
  const isWanted = () => match === mine && state.mode === "replay";
  const progress = (share) => showProgress("judging-match", "Judging every round…", share);
  progress(0);
  try {
    mine.plays = (await poll("worst", shown(), isWanted, progress))?.plays;
  } catch (error) {
    if (error.isStale) enqueue(() => report(error));
    else byId("judging-match").textContent = error.message;
  }
  if (!mine.plays) return;
  byId("judging-match").replaceChildren();
  if (loaded.key === viewKey()) draw();
}

// The list is rebuilt only when it changes, so that its buttons keep the keyboard's focus.
function listWorstPlays() {
  if (showsMatch() && match.key !== state.version) judgeMatch();
  if (!showsMatch() && !match.plays) match = { key: null, plays: null }; // the server drops that work
  byId("judging-match").hidden = !showsMatch();
  const plays = showsMatch() ? match.plays : judged.plays;
  if (plays === listed) return;
  listed = plays;
  const rows = (plays ?? []).map(({ round, count, text }) => make("li", "", button(text, () => jumpTo({ round, count }))));
  byId("mistakes").replaceChildren(...(plays && !rows.length ? [make("li", "quiet", "None stands out.")] : rows));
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
  const last = frame.trick.at(-1);
  const event = !last
    ? `${subjectAndVerb(frame.names[frame.mover], "lead")} first.`
    : frame.trick.length === 1
      ? `${subjectAndVerb(frame.last_names[last.seat], "lead")} ${label(last.card)}.`
      : `${subjectAndVerb(frame.last_names[frame.mover], "take")} trick ${frame.count / 2}.`;
  if (marked().includes(frame.count)) return `${event} ${opinion.text}`;
  return opinion?.seat === cursor.seat ? `${event} Expected margin: ${signed(opinion.margin, 1)} tricks.` : event;
}

// Shows the card that was played and the better one, even from a hidden hand.
function drawMistake(before) {
  const frame = structuredClone(before);
  const [played, better] = [loaded.frames[frame.count + 1].trick.at(-1).card, opinions()[frame.count].best];
  const { hand, piles } = frame.sides[frame.mover];
  for (const card of [played, better]) {
    if (!hand.includes(card) && !piles.some(({ up }) => up === card)) hand[hand.indexOf(BACK)] = card;
  }
  drawTable(state, frame);
  badge(played, "played");
  badge(better, "better", true);
}

function draw() {
  if (judged.key !== roundKey()) judge();
  listWorstPlays();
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
  if (marked().includes(cursor.count)) drawMistake(frame);
  else drawTable(state, frame);
  drawChart(margins(), marked(), takeovers.map(({ count }) => count), cursor.count);
  const takeover = takeovers.find(({ count }) => count === cursor.count);
  if (notice) say(notice, "error");
  else say(takeover ? `${describe(frame)} ${takeover.text}` : describe(frame));
}
