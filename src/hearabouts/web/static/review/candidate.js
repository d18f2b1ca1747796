// The candidate on the screen, and its sound.

import { Media } from "./media.js";
import { $, fillSlots, setText } from "./shared/dom.js";
import { timeSpan } from "./shared/format.js";
import { Spectrogram } from "./shared/spectrogram.js";

export class CandidateView {
  shown = null; // the candidate that a decision is about
  #wanted = null;
  #media = new Media();
  #spectrogram = new Spectrogram();
  #player = $("player");
  #frame = 0;

  constructor() {
    fillSlots($("candidate"), { spectrogram: this.#spectrogram.node });
    this.#spectrogram.track.addEventListener("click", (event) => {
      this.#player.currentTime = this.#spectrogram.secondsAt(event) - this.#spectrogram.range.start_s;
      this.#play();
    });
    for (const name of ["play", "pause", "emptied"]) this.#player.addEventListener(name, () => this.#followPlayer());
  }

  // `plays` tells whether a candidate that is new on the screen starts by itself.
  async show({ upcoming, model }, plays) {
    const [candidate = null] = upcoming;
    this.#wanted = candidate;
    if (!candidate) {
      this.shown = null;
      this.#player.pause();
    } else if (candidate.id !== this.shown?.id) {
      this.shown = null;
      const { url, image } = await this.#media.of(candidate.id);
      if (this.#wanted !== candidate) return;
      this.shown = candidate;
      this.#player.src = url;
      this.#spectrogram.show(image, candidate.excerpt, model.sample_rate);
      this.#spectrogram.mark(candidate);
      describe(candidate);
      if (plays) this.#play();
    }
    $("candidate").hidden = $("play").hidden = $("keys").hidden = !candidate;
    $("candidate").dataset.id = candidate?.id ?? "";
    this.#media.keep(upcoming.map(({ id }) => id));
  }

  togglePlayback() {
    if (!this.#player.paused) this.#player.pause();
    else if (this.shown) this.#play();
  }

  // A browser may refuse to play by itself, and the next candidate interrupts this one. The button shows either.
  #play() {
    this.#player.play().catch(() => {});
  }

  #followPlayer() {
    setText($("play-text"), this.#player.paused ? "Play" : "Pause");
    this.#spectrogram.movePlayhead(this.#spectrogram.range.start_s + this.#player.currentTime);
    cancelAnimationFrame(this.#frame);
    if (!this.#player.paused) this.#frame = requestAnimationFrame(() => this.#followPlayer());
  }
}

function describe(candidate) {
  $("proposed").textContent = candidate.label;
  $("score").textContent = `Score ${score(candidate.score)}`;
  $("threshold").textContent = `${candidate.score < candidate.threshold ? "under" : "over"} the threshold of ${score(candidate.threshold)}`;
  $("place").textContent = `${candidate.file}, marked from ${timeSpan(candidate)}`;
  $("labelled").hidden = !candidate.labelled_as.length;
  $("labelled").textContent = `You have labelled this sound as ${candidate.labelled_as.join(" and ")}.`;
}

// As `detect --threshold` takes it.
export function score(value) {
  return value.toFixed(3);
}
