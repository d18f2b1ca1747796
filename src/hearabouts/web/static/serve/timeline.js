// A lane of coloured bars under a spectrogram. A bar shows its name only where the whole name fits.

import { Choices } from "./choices.js";
import { element } from "./shared/dom.js";
import { timeSpan } from "./shared/format.js";
import { Spectrogram } from "./shared/spectrogram.js";
import { barName, fullName } from "./wording.js";

const PADDING_PIXELS = 12; // around a name
const pen = document.createElement("canvas").getContext("2d");
pen.font = "600 13px system-ui, sans-serif"; // that of a bar in page.css

export class Timeline {
  // `onChoose(row, play)` is for the bars, and `onPoint(seconds)` for a click on the spectrogram.
  constructor(onChoose, onPoint) {
    this.bars = new Choices({ class: "timeline", "aria-label": "Timeline" }, onChoose);
    this.spectrogram = new Spectrogram(this.bars.node);
    this.node = this.spectrogram.node;
    this.spectrogram.canvas.addEventListener("click", (event) => onPoint(this.spectrogram.secondsAt(event)));
    new ResizeObserver(() => this.#fitNames()).observe(this.bars.node);
  }

  show(image, range, sampleRate, rows, colours) {
    this.spectrogram.show(image, range, sampleRate);
    this.bars.show(rows, (bar, row) => {
      colours.paint(bar, row);
      bar.title = `${fullName(row)}, ${timeSpan(row)}`;
      bar.setAttribute("aria-label", bar.title);
      if (bar.textContent !== barName(row)) bar.replaceChildren(element("span", {}, barName(row)));
      this.spectrogram.place(bar, row.start_s, row.end_s);
    });
    this.#fitNames();
  }

  // Marks `row` on the spectrogram, and the bar that it lies in.
  mark(row, bar) {
    this.spectrogram.mark(row);
    this.bars.flag("aria-current", bar);
  }

  // The width at which all names fit. The last bar is left out, as it can be a short remainder.
  get readablePixels() {
    const widths = this.bars.rows.slice(0, -1).map((row) => this.#widthToFit(row));
    return Math.ceil(Math.max(0, ...widths));
  }

  #widthToFit(row) {
    const shown_s = row.end_s - Math.max(row.start_s, this.spectrogram.range.start_s);
    return ((pen.measureText(barName(row)).width + PADDING_PIXELS) * this.spectrogram.length_s) / shown_s;
  }

  #fitNames() {
    const width = this.bars.node.clientWidth;
    for (const row of this.bars.rows) this.bars.buttonOf(row).classList.toggle("narrow", this.#widthToFit(row) > width);
  }
}
