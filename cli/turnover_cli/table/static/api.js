// Requests to the server. A refused request throws an Error with the server's message.

async function send(path, options) {
  let response, body;
  try {
    response = await fetch(`/api/${path}`, options);
    body = await response.json();
  } catch {
    throw Object.assign(new Error("The server has stopped."), { isOffline: true });
  }
  if (!response.ok) throw Object.assign(new Error(body.error), { isStale: response.status === 409 });
  return body;
}

export const get = (name, query = {}) => send(`${name}?${new URLSearchParams(query)}`);

export const post = (action, body) =>
  send(action, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });

// Asks until the answer is more than a `progress`. Returns null once the answer is not wanted, and
// the server then drops the work.
export async function poll(name, query, isWanted, onProgress = () => {}) {
  try {
    for (;;) {
      const answer = await get(name, query);
      if (!isWanted()) return null;
      if (answer.progress === undefined) return answer;
      onProgress(answer.progress);
    }
  } catch (error) {
    if (isWanted()) throw error;
    return null;
  }
}
