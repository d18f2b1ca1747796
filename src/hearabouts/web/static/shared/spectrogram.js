// A spectrogram with its axes, a marked span and a playhead. It scrolls sideways when it is wider than its place.

import { element } from "./dom.js";
import { clock } from "./format.js";

const TICK_PIXELS = 70; // at least, between ticks
const TICK_STEPS_S = [0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800];

export async function loadImage(src) {
  const image = Object.assign(new Image(), { src });
  await image.decode();
  return image;
}

export class Spectrogram {
  range = { start_s: 0, end_s: 1 };
  canvas = element("canvas", { role: "img", "aria-label": "Spectrogram" });
  #frequencies = element("div", { class: "frequencies", "aria-hidden": "true" });
  #ticks = element("div", { class: "ticks", "aria-hidden": "true" });
  #marker = element("div", { class: "marker", hidden: "" });
  #playhead = element("div", { class: "playhead", hidden: "" });

  // `lanes` are elements that lie under the image and share its time axis. `place` positions their children.
  constructor(...lanes) {
    this.track = element("div", { class: "track" }, this.canvas, ...lanes, this.#ticks, this.#marker, this.#playhead);
    this.scroller = element("div", { class: "scroller", tabindex: -1 }, this.track);
    this.node = element("div", { class: "spectrogram" }, this.#frequencies, this.scroller);
    new ResizeObserver(() => this.#drawTicks()).observe(this.canvas);
  }

  // `image` is an image or a canvas that covers `range`, which has start_s and end_s.
  show(image, range, sampleRate) {
    this.range = range;
    Object.assign(this.canvas, { width: image.width, height: image.height });
    this.canvas.getContext("2d").drawImage(image, 0, 0);
    this.#drawFrequencies(sampleRate);
    this.#drawTicks();
  }

  get length_s() {
    return this.range.end_s - this.range.start_s;
  }

  // Positions `node` within a lane.
  place(node, start_s, end_s) {
    const from = Math.max(start_s, this.range.start_s);
    node.style.left = `${100 * this.#fraction(from)}%`;
    if (end_s !== undefined) node.style.width = `${(100 * Math.max(0, end_s - from)) / this.length_s}%`;
  }

  mark({ start_s, end_s }) {
    this.#marker.hidden = end_s <= this.range.start_s;
    this.place(this.#marker, start_s, end_s);
  }

  // The playhead's distance from the view's left edge in pixels, or null if it is out of view.
  get playheadInView() {
    const x = this.#playhead.offsetLeft;
    return this.#isInView(x) ? x - this.scroller.scrollLeft : null;
  }

  // The view follows the playhead out of its edge, but stays where it is if the user has scrolled away.
  movePlayhead(seconds) {
    const wasInView = this.playheadInView !== null;
    this.#playhead.hidden = false;
    this.place(this.#playhead, seconds);
    if (wasInView) this.reveal(seconds);
  }

  // Scrolls to `start_s`, unless all up to `end_s` is in view already.
  reveal(start_s, end_s = start_s) {
    const [left, right] = [start_s, end_s].map((seconds) => this.#fraction(seconds) * this.track.clientWidth);
    if (!this.#isInView(left) || !this.#isInView(right)) this.scroller.scrollLeft = left - 0.15 * this.scroller.clientWidth;
  }

  secondsAt({ clientX }) {
    const box = this.track.getBoundingClientRect();
    return this.range.start_s + (this.length_s * (clientX - box.left)) / box.width;
  }

  #fraction(seconds) {
    return (seconds - this.range.start_s) / this.length_s;
  }

  #isInView(x) {
    const { scrollLeft, clientWidth } = this.scroller;
    return x >= scrollLeft - 1 && x <= scrollLeft + clientWidth + 1; // the browser rounds both to whole pixels
  }

  // Labels for the top and each quarter below. The axis is the square root of the frequency.
  #drawFrequencies(sampleRate) {
    const [top, ...others] = [1, 0.75, 0.5, 0.25].map((height) => Number(((height ** 2 * sampleRate) / 2000).toFixed(1)));
    this.#frequencies.replaceChildren(...[`${top} kHz`, ...others].map((text) => element("span", {}, text)));
  }

  #drawTicks() {
    const room_s = (TICK_PIXELS * this.length_s) / Math.max(this.track.clientWidth, 300);
    const step_s = TICK_STEPS_S.find((seconds) => seconds >= room_s) ?? 3600;
    const ticks = [];
    for (let index = Math.ceil(this.range.start_s / step_s); index * step_s < this.range.end_s - 0.7 * room_s; index++) {
      ticks.push(element("span", {}, clock(index * step_s)));
      this.place(ticks.at(-1), index * step_s);
    }
    this.#ticks.replaceChildren(...ticks);
  }
}
