// The zoom buttons of a spectrogram, and a strip that shows which part of the recording is in view.

import { button, element } from "./shared/dom.js";

const WIDEST_PIXELS = 60_000;
const MOST_PIXELS_A_SECOND = 1000;
const WIDEST_START_PIXELS = 16_000; // beyond this, the spectrogram is too coarse to start with
const STRIP_PIXELS = 2000;

export class Zoom {
  #spectrogram;
  #out = button("−", () => this.#scale(1 / 2), { "aria-label": "Zoom out", title: "Zoom out" });
  #in = button("+", () => this.#scale(2), { "aria-label": "Zoom in", title: "Zoom in" });
  #all = button("Fit", () => this.#scale(0), { title: "Show the whole recording" });
  #strip = element("canvas", { width: STRIP_PIXELS, height: 1 });
  #window = element("div");
  buttons = element("div", { class: "zoom", role: "group", "aria-label": "Zoom" }, this.#out, this.#in, this.#all);
  overview = element("div", { class: "overview", "aria-hidden": "true", title: "The whole recording. Drag to move the view." }, this.#strip, this.#window);

  constructor(spectrogram) {
    this.#spectrogram = spectrogram;
    const { scroller, canvas } = spectrogram;
    scroller.addEventListener("scroll", () => this.#update());
    const resized = new ResizeObserver(() => this.#update());
    resized.observe(scroller);
    resized.observe(canvas);
    this.overview.addEventListener("pointerdown", (event) => {
      this.overview.setPointerCapture(event.pointerId);
      this.#centreOn(event);
    });
    this.overview.addEventListener("pointermove", (event) => this.overview.hasPointerCapture(event.pointerId) && this.#centreOn(event));
  }

  // Starts at `pixels` wide, or with the whole recording in view if that would be too wide.
  show(rows, colours, pixels) {
    this.#spectrogram.track.style.width = `${pixels <= WIDEST_START_PIXELS ? pixels : 0}px`;
    this.#spectrogram.scroller.scrollLeft = 0;
    const pen = this.#strip.getContext("2d");
    const scale = STRIP_PIXELS / this.#spectrogram.length_s;
    pen.clearRect(0, 0, STRIP_PIXELS, 1);
    for (const row of rows.filter(({ status = "ok" }) => status === "ok")) {
      pen.fillStyle = colours.of(row.label);
      pen.fillRect(row.start_s * scale, 0, (row.end_s - row.start_s) * scale, 1);
    }
    this.#update();
  }

  get #widest() {
    return Math.min(WIDEST_PIXELS, Math.floor(MOST_PIXELS_A_SECOND * this.#spectrogram.length_s));
  }

  // The playhead keeps its place on the screen if it is in view, and otherwise the middle does.
  #scale(factor) {
    const { scroller, track, playheadInView } = this.#spectrogram;
    const anchor = playheadInView ?? scroller.clientWidth / 2;
    const fraction = (scroller.scrollLeft + anchor) / track.clientWidth;
    track.style.width = `${Math.min(factor * track.clientWidth, this.#widest)}px`;
    scroller.scrollLeft = fraction * track.clientWidth - anchor;
  }

  #centreOn({ clientX }) {
    const { scroller, track } = this.#spectrogram;
    const box = this.overview.getBoundingClientRect();
    scroller.scrollLeft = ((clientX - box.left) / box.width) * track.clientWidth - scroller.clientWidth / 2;
  }

  #update() {
    const { scroller, track } = this.#spectrogram;
    const showsAll = track.clientWidth <= scroller.clientWidth;
    // Not `disabled`, which would take the focus from a button that has just been pressed.
    this.#out.setAttribute("aria-disabled", showsAll);
    this.#all.setAttribute("aria-disabled", showsAll);
    this.#in.setAttribute("aria-disabled", track.clientWidth >= this.#widest);
    this.overview.hidden = showsAll;
    this.#window.style.left = `${(100 * scroller.scrollLeft) / track.clientWidth}%`;
    this.#window.style.width = `${(100 * scroller.clientWidth) / track.clientWidth}%`;
  }
}
