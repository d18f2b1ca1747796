// A spectrogram with a named lane for each class that was found, and a bar for each event.

import { Choices } from "./choices.js";
import { element } from "./shared/dom.js";
import { percent, timeSpan } from "./shared/format.js";
import { Spectrogram } from "./shared/spectrogram.js";

const MOST_LANES = 8; // with more classes than this, the rarest share the last lane

export class EventLanes {
  #names = element("div", { class: "lane-names", "aria-hidden": "true" });
  #bars;

  // `onChoose(event, play)` is for the bars, and `onPoint(seconds)` for a click on the spectrogram.
  constructor(onChoose, onPoint) {
    // One group for all lanes, so that the arrow keys go through the events in the order of time.
    this.#bars = new Choices({ "aria-label": "Timeline" }, onChoose);
    this.spectrogram = new Spectrogram(element("div", { class: "lanes" }, this.#names, this.#bars.node));
    this.node = this.spectrogram.node;
    this.spectrogram.canvas.addEventListener("click", (event) => onPoint(this.spectrogram.secondsAt(event)));
  }

  // `labels` are the classes that were found, the most frequent first.
  show({ image, duration_s, model, events }, labels, colours) {
    const names = labels.length > MOST_LANES ? [...labels.slice(0, MOST_LANES - 1), "Other classes"] : labels;
    this.spectrogram.show(image, { start_s: 0, end_s: duration_s }, model.sample_rate);
    this.#names.replaceChildren(...names.map((name) => element("div", {}, element("span", {}, name))));
    this.#bars.show(events, (bar, event) => {
      colours.paint(bar, event);
      bar.title = `${event.label}, ${timeSpan(event)}, ${percent(event.score)}`;
      bar.setAttribute("aria-label", bar.title);
      bar.style.setProperty("--lane", Math.min(labels.indexOf(event.label), MOST_LANES - 1));
      this.spectrogram.place(bar, event.start_s, event.end_s);
    });
  }

  // Marks the event, or none.
  mark(event) {
    this.spectrogram.mark(event ?? { start_s: 0, end_s: 0 });
    this.#bars.flag("aria-current", event);
  }
}
