// Calls to the server. A failure is an Error with the server's own words and the status.

let token = "";

export function setToken(value) {
  token = value;
}

export async function call(path, options = {}) {
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  let response;
  try {
    response = await fetch(path, { ...options, headers });
  } catch (error) {
    throw error.name === "AbortError" ? error : new Error("The server does not answer. Is it still running?");
  }
  const body = await response.json().catch(() => ({}));
  if (response.ok && !body.detail) return body;
  const message = typeof body.detail === "string" ? body.detail : `The server answered ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status });
}

export async function view(blob, name, every, signal) {
  const body = new FormData();
  body.append("file", blob, name);
  const result = await call(`v1/view${every ? `?every=${every}` : ""}`, { method: "POST", body, signal });
  result.image = Object.assign(new Image(), { src: result.spectrogram });
  await result.image.decode();
  signal.throwIfAborted();
  return result;
}
