// Requests to the server. A refused request throws an Error with the server's message.

async function send(path, options) {
  let response;
  try {
    response = await fetch(`/api/${path}`, options);
  } catch {
    throw new Error("The table's server has stopped. The game is saved: start it with --resume.");
  }
  const body = await response.json();
  if (!response.ok) throw Object.assign(new Error(body.error), { stale: response.status === 409 });
  return body;
}

export const get = (name, query = {}) => send(`${name}?${new URLSearchParams(query)}`);

export const post = (action, body) =>
  send(action, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });
