// The candidate on the screen, and its sound.

import { Media } from "./media.js";
import { $, fillSlots, setText } from "./shared/dom.js";
import { timeSpan } from "./shared/format.js";
import { Spectrogram } from "./shared/spectrogram.js";

export class CandidateView {
  shown = null; // the candidate that a decision is about
  #wantedId;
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
    for (const name of ["play", "pause"]) $("work").addEventListener(name, () => this.#followPlayer(), { capture: true });
  }

  // `plays` tells whether a candidate that is new on the screen starts by itself.
  async show(candidate, { upcoming, model }, plays) {
    this.#wantedId = candidate?.id;
    if (candidate?.id !== this.shown?.id) {
      this.shown = null;
      this.#player.pause();
    }
    const media = candidate && (await this.#media.of(candidate.id));
    if (this.#wantedId !== candidate?.id) return;
    if (candidate && !this.shown) {
      this.shown = candidate;
      this.#usePlayer(media.audio);
      this.#spectrogram.show(media.image, candidate.excerpt, model.sample_rate);
      this.#spectrogram.mark(candidate);
      this.#followPlayer();
      if (plays) this.#play();
    }
    if (candidate) describe(candidate);
    for (const id of ["candidate", "play", "keys", "relabel"]) $(id).hidden = !candidate;
    $("candidate").dataset.id = candidate?.id ?? "";
    this.#media.keep(upcoming.map(({ id }) => id));
  }

  togglePlayback() {
    if (!this.#player.paused) this.#player.pause();
    else if (this.shown) this.#play();
  }

  #usePlayer(audio) {
    this.#player.replaceWith(audio);
    this.#player = Object.assign(audio, { id: "player" });
    if (audio.currentTime) audio.currentTime = 0;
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
  setText($("proposed"), candidate.label);
  setText($("score"), `Score ${score(candidate.score)}`);
  setText($("threshold"), `${candidate.score < candidate.threshold ? "under" : "over"} the threshold of ${score(candidate.threshold)}`);
  setText($("place"), `${candidate.file}, marked from ${timeSpan(candidate)}`);
  $("labelled").hidden = !candidate.labelled_as.length;
  setText($("labelled"), `You have labelled this sound as ${candidate.labelled_as.join(" and ")}.`);
}

// As `detect --threshold` takes it.
export function score(value) {
  return value.toFixed(3);
}
