// The microphone's last seconds: a spectrogram that moves on, and the predictions for it.

import { fullName } from "./wording.js";

const SHOWN_S = 20;
const PIXELS_A_SECOND = 50;

export class LiveHistory {
  image = Object.assign(document.createElement("canvas"), { width: SHOWN_S * PIXELS_A_SECOND, height: 128 });
  range = { start_s: 0, end_s: SHOWN_S };
  predictions = [];
  segments = []; // neighbours with one answer, joined

  // `view` is the server's answer for the sound from `from_s` to `to_s`, which overlaps the one before.
  add(view, from_s, to_s) {
    const newFrom_s = Math.max(from_s, this.predictions.at(-1)?.end_s ?? 0);
    const prediction = { ...view.predictions[0], start_s: newFrom_s, end_s: to_s };
    const last = this.segments.at(-1);
    if (last && continues(last, prediction)) last.end_s = to_s;
    else this.segments.push({ ...prediction });
    this.predictions.push(prediction);

    // The image moves by whole pixels, or it would blur a little more each time.
    const start_s = Math.ceil(Math.max(0, to_s - SHOWN_S) * PIXELS_A_SECOND) / PIXELS_A_SECOND;
    const pen = this.image.getContext("2d");
    pen.drawImage(this.image, Math.round((this.range.start_s - start_s) * PIXELS_A_SECOND), 0);
    pen.drawImage(view.image, (from_s - start_s) * PIXELS_A_SECOND, 0, (to_s - from_s) * PIXELS_A_SECOND, this.image.height);
    this.range = { start_s, end_s: start_s + SHOWN_S };
    this.predictions = this.predictions.filter((row) => row.end_s > start_s);
    this.segments = this.segments.filter((row) => row.end_s > start_s);
  }
}

function continues(last, next) {
  return last.end_s === next.start_s && last.status === next.status && fullName(last) === fullName(next);
}
