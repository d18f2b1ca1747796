// The sound and the spectrogram of the next candidates, fetched before they are shown.

import { call } from "./shared/api.js";
import { loadImage } from "./shared/spectrogram.js";

export class Media {
  #loads = new Map();

  // Gives the candidate's `image`, and an `audio` element that has begun to decode its sound.
  of(id) {
    if (!this.#loads.has(id)) {
      const load = fetchBoth(id);
      load.catch(() => this.#loads.delete(id)); // the next state tries again
      this.#loads.set(id, load);
    }
    return this.#loads.get(id);
  }

  // Fetches these, and frees all others.
  keep(ids) {
    for (const [id, load] of this.#loads) {
      if (ids.includes(id)) continue;
      this.#loads.delete(id);
      load.then(({ audio }) => release(audio), () => {});
    }
    for (const id of ids) this.of(id);
  }
}

async function fetchBoth(id) {
  const [sound, image] = await Promise.all([
    call(`v1/candidates/${id}/audio`, { responseType: "blob" }),
    call(`v1/candidates/${id}/spectrogram`).then(({ url }) => loadImage(url)),
  ]);
  return { audio: new Audio(URL.createObjectURL(sound)), image };
}

// A browser allows a page only so many players.
function release(audio) {
  const url = audio.src;
  audio.removeAttribute("src");
  audio.load();
  URL.revokeObjectURL(url);
}
