// Calls to the server. Whenever it asks for its token, a call waits for the token form and then goes on.

import { askForToken } from "./login.js";

// The server's own words and HTTP status. Status 0 means that no answer came.
export class ServerError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

let token = "";
let loggingIn = null; // shared by all calls that wait for the token form

// Options: method, body (FormData or Blob), json (a body to send as JSON), signal, onUpload(fraction), and
// responseType ("json" or "blob"). Gives the answer's body.
export async function call(path, options = {}) {
  for (;;) {
    const tried = token;
    try {
      return await send(path, tried, options);
    } catch (error) {
      if (error.status !== 401) throw error;
    }
    if (tried === token) await (loggingIn ??= logIn());
  }
}

// A request that is sent even while the page closes. Nobody is left to hear of a failure.
export function sendAndForget(path, method) {
  fetch(path, { method, headers: authorization(token), keepalive: true }).catch(() => {});
}

async function logIn() {
  const reason = token ? "The server's token has changed." : "This server needs its token.";
  token = await askForToken(reason, (candidate) => send("v1/access", candidate, {}));
  loggingIn = null;
}

function authorization(secret) {
  return secret ? { Authorization: `Bearer ${secret}` } : {};
}

// XMLHttpRequest, because fetch does not report the progress of an upload.
async function send(path, secret, { method = "GET", body, json, signal, onUpload, responseType = "json" }) {
  signal?.throwIfAborted();
  const request = new XMLHttpRequest();
  request.open(method, path);
  request.responseType = "blob";
  for (const header of Object.entries(authorization(secret))) request.setRequestHeader(...header);
  if (onUpload) request.upload.onprogress = ({ loaded, total }) => onUpload(loaded / total);
  const abort = () => request.abort();
  signal?.addEventListener("abort", abort);
  await new Promise((resolve) => {
    request.onloadend = resolve;
    request.send(json === undefined ? body : new Blob([JSON.stringify(json)], { type: "application/json" }));
  });
  signal?.removeEventListener("abort", abort);
  return answerOf(request, responseType).finally(() => signal?.throwIfAborted());
}

async function answerOf({ status, response }, responseType) {
  if (!status) throw new ServerError("The server does not answer. Is it still running?", 0);
  const isSuccess = status < 300;
  if (isSuccess && responseType === "blob") return response;
  // A proxy's error page, like an empty answer, is not JSON.
  const answer = await new Response(response).json().catch(() => ({}));
  if (isSuccess && !answer.detail) return answer;
  throw new ServerError(typeof answer.detail === "string" ? answer.detail : `The server answered ${status}.`, status);
}
