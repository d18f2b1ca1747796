// The sound and the spectrogram of the next candidates, fetched before they are shown.

import { call } from "./shared/api.js";
import { loadImage } from "./shared/spectrogram.js";

export class Media {
  #loads = new Map();

  // Gives the candidate's `image`, and the `url` of its sound.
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
      load.then(({ url }) => URL.revokeObjectURL(url), () => {});
    }
    for (const id of ids) this.of(id);
  }
}

async function fetchBoth(id) {
  const [sound, image] = await Promise.all([
    call(`v1/candidates/${id}/audio`, { responseType: "blob" }),
    call(`v1/candidates/${id}/spectrogram`).then(({ url }) => loadImage(url)),
  ]);
  return { url: URL.createObjectURL(sound), image };
}
