// The page's address: #game=FILE, or #file=FILE&round=0&seat=0&reveal=false&count=0 in a replay.

export const readAddress = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

// With `isJump`, the browser's Back button returns to the present address.
export function writeAddress(values, isJump = false) {
  const hash = `#${new URLSearchParams(values)}`;
  if (hash !== location.hash) history[isJump ? "pushState" : "replaceState"](null, "", hash);
}
