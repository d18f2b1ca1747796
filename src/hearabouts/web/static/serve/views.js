// Asking the server for the view of a recording: its spectrogram, predictions or events, and downloads.

import { checkReadable } from "./files.js";
import { call, sendAndForget } from "./shared/api.js";
import { loadImage } from "./shared/spectrogram.js";

const POLL_MS = 400;

// A file that is uploaded once and can then be viewed with any segment length.
export class Upload {
  #path = null; // where the server keeps it

  constructor(file) {
    this.file = file;
  }

  get isSent() {
    return this.#path !== null;
  }

  // `route()` names the view. It is asked when the upload is over, so that the user can change settings until then.
  // `onProgress(text, fraction)` has no fraction while none is known.
  async view(route, signal, onProgress) {
    try {
      if (this.#path) return await this.#analyse(route(), signal, onProgress);
    } catch (error) {
      if (error.status !== 404) throw error; // 404: the server has deleted its copy, or has been restarted
      this.#path = null;
    }
    await this.#send(signal, onProgress);
    return this.#analyse(route(), signal, onProgress);
  }

  delete() {
    if (this.#path) sendAndForget(this.#path, "DELETE");
    this.#path = null;
  }

  async #send(signal, onProgress) {
    const onUpload = (fraction) => signal.aborted || onProgress(`Uploading ${this.file.name}`, fraction);
    await checkReadable(this.file);
    onUpload(0);
    try {
      const { id } = await call("v1/uploads", { method: "POST", body: formWith(this.file, this.file.name), signal, onUpload });
      this.#path = `v1/uploads/${id}`;
    } catch (error) {
      if (!signal.aborted) await checkReadable(this.file); // it may have gone during the upload
      throw error;
    }
  }

  async #analyse(route, signal, onProgress) {
    const text = `Analysing ${this.file.name}`;
    const path = this.#path;
    let isRunning = true;
    const poll = async () => {
      if (!isRunning) return;
      // If this request fails, so does the analysis, which reports it.
      const { done_s, duration_s } = await call(path, { signal }).catch(() => ({}));
      if (isRunning && !signal.aborted && duration_s) onProgress(text, Math.min(1, done_s / duration_s));
      setTimeout(poll, POLL_MS);
    };
    onProgress(text);
    setTimeout(poll, POLL_MS);
    try {
      return await requestView(`${path}/${route}`, { signal });
    } finally {
      isRunning = false;
    }
  }
}

// Without `every`, the server chooses the segment length.
export function segmentsRoute(every) {
  return every ? `view?every=${every}` : "view";
}

// The view of a short sound as one segment. The server does not keep it.
export function viewWhole(wav, signal) {
  return requestView(`v1/${segmentsRoute(3600)}`, { body: formWith(wav, "microphone.wav"), signal });
}

function formWith(blob, name) {
  const form = new FormData();
  form.append("file", blob, name);
  return form;
}

async function requestView(path, options) {
  const view = await call(path, { method: "POST", ...options });
  const image = await loadImage(view.spectrogram);
  options.signal.throwIfAborted();
  return { ...view, image };
}
