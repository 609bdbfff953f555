// Keeps the page, its address and the server in step. Requests that change the state run in turn.
import { lastGame, readAddress, writeAddress } from "./address.js";
import { post } from "./api.js";
import { baseName, byId, make, say, waitFor } from "./dom.js";

const RETRY_MS = 1500;

export let state;
let queue = Promise.resolve();
let pending = 0;
let views;

// `modeViews` has a function for each mode, which shows a state at an address.
export function start(modeViews) {
  views = modeViews;
  const followAddress = () => {
    const address = readAddress();
    enqueue(() => follow(address, false));
  };
  addEventListener("popstate", followAddress);
  document.addEventListener("visibilitychange", () => document.hidden || checkQuietly());
  addEventListener("focus", checkQuietly);
  followAddress();
}

// This does not make the page busy, since the click that focused the window may play a card.
function checkQuietly() {
  if (!state || isBusy()) return;
  const { version } = state;
  open(readAddress()).then((latest) => version === state.version && latest.version !== version && enqueue(refresh), () => {});
}

export function enqueue(work) {
  pending += 1;
  document.body.setAttribute("aria-busy", true);
  queue = queue.then(() => work()).catch(report).finally(() => {
    pending -= 1;
    document.body.setAttribute("aria-busy", pending > 0);
  });
}

export const isBusy = () => pending > 0;

// Changes the game. A gesture that comes while the page is busy was meant for an older state.
export function act(action, details, waitingText) {
  if (isBusy()) return;
  enqueue(() => request(action, details, waitingText));
}

// What a request about the present state starts with: its record, and the version that is shown.
export const shown = () => ({ ...state.address, version: state.version });

// `onAccepted` is called before the new state is shown.
export async function request(action, details, waitingText, onAccepted = () => {}) {
  const answer = await waitFor(post(action, { ...shown(), ...details }), waitingText);
  onAccepted();
  await show(answer, {}, true);
}

// Opens a game or a position of a replay. See address.js.
export const go = (address) => enqueue(() => follow(address, true));

const open = ({ game, file }) => post("open", game === undefined ? { file } : { game });

async function follow(address, isJump) {
  await show(await waitFor(open(address), "Loading…"), address, isJump);
}

async function show(latest, address, isJump) {
  const isOtherView = state?.mode !== latest.mode || state.file !== latest.file;
  state = latest;
  byId("offline").hidden = true;
  for (const part of document.querySelectorAll("[data-mode]")) {
    part.hidden = !part.dataset.mode.split(" ").includes(state.mode);
  }
  if (isOtherView) scrollTo(0, 0);
  // A record that cannot be shown keeps its position, for when it has been repaired.
  if (state.mode !== "replay") writeAddress(state.mode === "play" ? state.address : { ...address, ...state.address }, isJump);
  showPlace();
  await views[state.mode](state, address, isJump);
}

// Names the open file, and offers the links that return from a replay or a side game.
function showPlace() {
  const { mode, file, branch } = state;
  const mainGame = mode === "replay" ? lastGame() : branch?.game;
  const origin = branch && `Side game from ${baseName(branch.position.file)}, ${branch.text}`;
  const place = mode === "replay" ? baseName(file) : (origin ?? "");
  Object.assign(byId("place-name"), { textContent: place, title: place });
  byId("place").hidden = !place;
  Object.assign(byId("back"), { hidden: !mainGame, onclick: () => go({ game: mainGame }) });
  byId("back").textContent = mode === "replay" ? "Back to the game" : "Back to the main game";
  Object.assign(byId("reopen"), { hidden: !branch, onclick: () => go(branch.position) });
  byId("saved").textContent = `${mode === "replay" ? "Replay of" : "Saved as you play, in"} ${file}`;
  document.title = `${baseName(file)} · Turnover Bridge`;
}

// Shows this tab's record as it is now, if that has changed. `message` says why.
async function refresh(message) {
  const address = readAddress();
  const latest = await open(address);
  const isChanged = latest.version !== state?.version;
  if (isChanged || !byId("offline").hidden) await show(latest, address, false);
  if (isChanged && message && latest.mode !== "none") say(message, "error");
}

export async function report(error) {
  if (error.isStale) return refresh(error.message).catch(report);
  say(error.message, "error");
  if (state?.mode === "none") byId("problem-text").textContent = error.message;
  if (!error.isOffline || !state || !byId("offline").hidden) return;
  const words = state.command.split(/( )/).map((word) => (word === " " ? word : make("span", "", word)));
  byId("command").replaceChildren(...words);
  byId("directory").textContent = state.directory;
  byId("offline").hidden = false;
  scrollTo(0, 0);
  retry();
}

function retry() {
  if (byId("offline").hidden) return;
  setTimeout(() => open(readAddress()).then(() => enqueue(refresh), () => {}).then(retry), RETRY_MS);
}
