// Keeps the page, its address and the server in step. Requests that change the state run in turn.
import { readAddress, writeAddress } from "./address.js";
import { get, post } from "./api.js";
import { baseName, byId, make, roundAndTrick, say, waitFor } from "./dom.js";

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
  document.addEventListener("visibilitychange", () => document.hidden || enqueue(refresh));
  followAddress();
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

export async function request(action, details, waitingText) {
  const answer = await waitFor(post(action, { version: state.version, ...details }), waitingText);
  await show(answer, {}, true);
}

// Opens a game or a position of a replay. See address.js.
export const go = (address) => enqueue(() => follow(address, true));

async function follow(address, isJump) {
  const [mode, action] = address.game ? ["play", "back"] : ["replay", "review"];
  const file = address.game ?? address.file;
  let latest = await waitFor(get("state"), "Loading…");
  // A jump reads the file again, in case something else has changed it.
  if (file && (isJump || latest.mode !== mode || latest.file !== file)) {
    try {
      latest = await waitFor(post(action, { file }), `Opening ${baseName(file)}…`);
    } catch (error) {
      if (!error.isOffline) await show(latest, {}, false);
      throw error;
    }
  }
  await show(latest, address, isJump);
}

async function show(latest, address, isJump) {
  const isOtherView = state?.mode !== latest.mode || state.file !== latest.file;
  state = latest;
  byId("offline").hidden = true;
  for (const part of document.querySelectorAll("[data-mode]")) {
    part.hidden = part.dataset.mode !== state.mode;
  }
  showPlace();
  if (isOtherView) scrollTo(0, 0);
  if (state.mode === "play") writeAddress({ game: state.file }, isJump);
  await views[state.mode](state, address, isJump);
}

// Names the open file, and offers the ways back from a replay or a side game.
function showPlace() {
  const { mode, file, branch } = state;
  const mainGame = mode === "replay" ? state.game : branch?.game;
  const origin = branch && `${baseName(branch.position.file)}, ${roundAndTrick(branch.position)}`;
  const place = mode === "replay" ? baseName(file) : origin ? `Side game from ${origin}` : "";
  Object.assign(byId("place-name"), { textContent: place, title: place });
  byId("place").hidden = !place;
  Object.assign(byId("back"), { hidden: !mainGame, onclick: () => go({ game: mainGame }) });
  byId("back").textContent = mode === "replay" ? "Back to the game" : "Back to the main game";
  Object.assign(byId("reopen"), { hidden: !branch, onclick: () => go(branch.position) });
  byId("saved").textContent = `${mode === "replay" ? "Replay of" : "Saved as you play, in"} ${file}`;
  document.title = `${baseName(file)} · Turnover Bridge`;
}

// Shows the server's state if it is not the page's. `message` says why, unless the server is new.
async function refresh(message) {
  const [old, latest] = [state, await get("state")];
  const isUnchanged = latest.version === old?.version;
  if (isUnchanged && byId("offline").hidden) return;
  await show(latest, isUnchanged || !old ? readAddress() : {}, true);
  if (isUnchanged || !old) return;
  if (latest.server !== old.server) say(`The server was started again, with ${baseName(latest.file)}.`);
  else if (message) say(message, "error");
}

export async function report(error) {
  if (error.isStale) return refresh(error.message).catch(report);
  say(error.message, "error");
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
  setTimeout(() => get("state").then(() => enqueue(refresh), () => {}).then(retry), RETRY_MS);
}
