// The page's address: #game=FILE, or #file=FILE&round=0&seat=0&reveal=false&count=0 in a replay.

export const readAddress = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

// The game that this tab last showed. The history keeps it, so it outlasts a reload.
export const lastGame = () => history.state?.game;

// With `isJump`, the browser's Back button returns to the present address.
export function writeAddress(values, isJump = false) {
  const hash = `#${new URLSearchParams(values)}`;
  const game = values.game ?? lastGame();
  if (hash === location.hash && game === lastGame()) return;
  history[isJump && hash !== location.hash ? "pushState" : "replaceState"]({ game }, "", hash);
}
