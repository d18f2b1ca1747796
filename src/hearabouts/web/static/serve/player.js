// Playback of the user's file by the browser's own decoder, and the Space key.

import { checkReadable } from "./files.js";

// Space has its own meaning on these. On a segment's button, Enter plays that segment and Space pauses.
const USES_SPACE = "audio, input, select, summary, button:not(.choice)";

export class Player {
  #audio;
  #file = null;

  // `onMove(seconds)` comes as playback goes on, and `onJump(seconds)` when it starts or is moved.
  constructor(audio, { onMove, onJump, onError }) {
    this.#audio = audio;
    audio.addEventListener("timeupdate", () => onMove(this.seconds));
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
    URL.revokeObjectURL(this.#audio.src);
    this.#audio.src = URL.createObjectURL(file);
  }

  seek(seconds, play) {
    if (this.#audio.error) return;
    this.#audio.currentTime = seconds;
    if (play) this.#play();
  }

  pause() {
    this.#audio.pause();
  }

  #toggle() {
    if (this.#audio.paused) this.#play();
    else this.pause();
  }

  #play() {
    this.#audio.play().catch(() => {}); // a pause, or the player's own error event, has taken over
  }
}
