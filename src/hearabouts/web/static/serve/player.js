// Playback of the user's file by the browser's own decoder, and the Space key.

import { checkReadable } from "./files.js";

// Space has its own meaning on these. On a row's button, Enter plays that row and Space pauses.
const USES_SPACE = "audio, input, select, summary, button:not(.choice)";

export class Player {
  #audio;
  #file = null;
  #until_s = Infinity;

  // `onMove(seconds)` comes as playback goes on, and `onJump(seconds)` when it starts or is moved.
  constructor(audio, { onMove, onJump, onError }) {
    this.#audio = audio;
    audio.addEventListener("timeupdate", () => {
      this.#pauseIfDue();
      onMove(this.seconds);
    });
    audio.addEventListener("seeking", () => {
      if (this.seconds >= this.#until_s) this.#until_s = Infinity; // the user has moved on
    });
    for (const type of ["play", "seeking"]) audio.addEventListener(type, () => onJump(this.seconds));
    audio.addEventListener("error", () =>
      checkReadable(this.#file).then(
        () => onError(new Error("This browser cannot play this kind of file. The timeline is not affected.")),
        onError,
      ),
    );
    // If the file has gone, Chromium waits for it in silence.
    audio.addEventListener("waiting", () => checkReadable(this.#file).catch(onError));
    // A button is clicked when Space is released, so that event has to be stopped too.
    for (const type of ["keydown", "keyup"]) {
      document.addEventListener(type, (event) => {
        if (event.key !== " " || !this.#file || event.target.closest(USES_SPACE)) return;
        event.preventDefault();
        if (type === "keydown" && !event.repeat) this.#toggle();
      });
    }
  }

  get seconds() {
    return this.#audio.currentTime;
  }

  load(file) {
    this.#file = file;
    this.#until_s = Infinity;
    URL.revokeObjectURL(this.#audio.src);
    this.#audio.src = URL.createObjectURL(file);
  }

  // Playback pauses once, at `until_s`.
  seek(seconds, play, until_s = Infinity) {
    if (this.#audio.error) return;
    this.#until_s = until_s;
    this.#audio.currentTime = seconds;
    if (play) this.#play();
  }

  pause() {
    this.#audio.pause();
  }

  #pauseIfDue() {
    if (this.#audio.seeking || this.seconds < this.#until_s) return;
    this.#until_s = Infinity;
    this.pause();
  }

  #toggle() {
    if (this.#audio.paused) this.#play();
    else this.pause();
  }

  #play() {
    this.#audio.play().catch(() => {}); // a pause, or the player's own error event, has taken over
  }
}
