// Classifying the microphone. The answer is the newest one, until the user chooses a moment: that one is held.

import { Answer } from "./answer.js";
import { rowAt } from "./choices.js";
import { Legend } from "./legend.js";
import { LiveHistory } from "./live-history.js";
import { openMicrophone } from "./microphone.js";
import { Colours } from "./shared/colours.js";
import { $, fillSlots, setText } from "./shared/dom.js";
import { Timeline } from "./timeline.js";
import { viewWhole } from "./views.js";

const PAUSE_MS = 800;
const SHORTEST_SOUND_S = 2;

export class LivePanel {
  #model = null;
  #colours = null;
  #history = null;
  #held = null;
  #timeline = new Timeline((row) => this.#hold(row.start_s), (seconds) => this.#hold(seconds));
  #answer = new Answer("Show newest", () => this.#hold(null));
  #legend = new Legend("Time in view by class");

  constructor() {
    fillSlots($("live"), {
      timeline: this.#timeline.node,
      answer: this.#answer.node,
      scores: this.#answer.scores,
      legend: this.#legend.node,
    });
  }

  // Runs until it fails or `signal` is aborted, which alone closes the microphone. `onModel` gets each answer's model.
  async listen(model, signal, onModel) {
    const microphone = await openMicrophone(Math.max(SHORTEST_SOUND_S, model.window_s), model.sample_rate);
    if (signal.aborted) return microphone.close();
    signal.addEventListener("abort", () => {
      microphone.close();
      setText($("live-state"), "Stopped.");
    });
    this.#model = null;
    $("live").hidden = false;
    $("live").classList.add("empty");
    setText($("live-state"), "Listening…");
    await this.#classify(microphone, signal, onModel);
  }

  close() {
    $("live").hidden = true;
  }

  async #classify(microphone, signal, onModel) {
    for (let before_s = 0; ; ) {
      await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
      signal.throwIfAborted();
      const { wav, from_s, to_s } = microphone.latest();
      const view = to_s > before_s ? await viewWhole(wav, signal) : null;
      before_s = to_s;
      // A working microphone always has some noise, so digital silence says nothing about the room.
      const hasSound = view && view.predictions[0].status !== "silent";
      setText($("live-state"), hasSound ? "Listening…" : "The microphone gives no signal. Is it muted?");
      if (!hasSound) continue;
      onModel(view.model);
      // A detector gives false alarms on less than a whole window, which is all there is at first.
      if (view.model.is_detector && to_s < view.model.window_s) continue;
      this.#add(view, from_s, to_s);
    }
  }

  #add(view, from_s, to_s) {
    if (JSON.stringify(view.model) !== JSON.stringify(this.#model)) {
      this.#model = view.model;
      this.#colours = new Colours(view.model);
      this.#history = new LiveHistory();
      this.#held = null;
    }
    this.#history.add(view, from_s, to_s);
    const { image, range, segments, predictions } = this.#history;
    $("live").classList.remove("empty");
    this.#timeline.show(image, range, this.#model.sample_rate, segments, this.#colours);
    this.#legend.show(predictions, this.#colours);
    this.#showAnswer();
  }

  #hold(seconds) {
    this.#held = seconds === null ? null : rowAt(this.#history.predictions, seconds);
    this.#showAnswer();
  }

  #showAnswer() {
    const { predictions, segments } = this.#history;
    const row = this.#held ?? predictions.at(-1);
    this.#answer.show(row, this.#model, { isHeld: row === this.#held });
    this.#timeline.mark(row, segments.find(({ start_s, end_s }) => start_s <= row.start_s && row.start_s < end_s));
  }
}
