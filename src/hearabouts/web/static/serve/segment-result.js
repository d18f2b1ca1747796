// A file's segments. The answer follows playback, until the user chooses a row: that one is held.

import { Answer } from "./answer.js";
import { rowAt } from "./choices.js";
import { Legend } from "./legend.js";
import { SegmentList } from "./segment-list.js";
import { Colours } from "./shared/colours.js";
import { duration } from "./shared/format.js";
import { Timeline } from "./timeline.js";
import { Zoom } from "./zoom.js";

export class SegmentResult {
  #player;
  #view = null;
  #held = null;
  #shown = null;
  #timeline = new Timeline((row, play) => this.#choose(row, play), (seconds) => this.#point(seconds));
  #zoom = new Zoom(this.#timeline.spectrogram);
  #list = new SegmentList("Segments", (row, play) => this.#choose(row, play));
  #legend = new Legend("Total time by class");
  #answer = new Answer("Follow playback", () => this.#follow());
  words = { row: "a segment", download: "Download the timeline" };
  parts = {
    zoom: this.#zoom.buttons,
    timeline: this.#timeline.node,
    overview: this.#zoom.overview,
    list: this.#list.node,
    answer: this.#answer.node,
    table: this.#answer.scores,
    totals: this.#legend.node,
  };

  constructor(player) {
    this.#player = player;
    for (const { node } of [this.#timeline, this.#list]) node.addEventListener("keydown", (event) => this.#stepBySegment(event));
  }

  show(view) {
    const { model, segments } = view;
    const colours = new Colours(model);
    this.#view = view;
    this.#timeline.show(view.image, { start_s: 0, end_s: segments.at(-1).end_s }, model.sample_rate, segments, colours);
    this.#zoom.show(segments, colours, this.#timeline.readablePixels);
    this.#list.show(segments, colours);
    this.#legend.show(segments, colours);
    this.#follow();
  }

  get facts() {
    return `${duration(this.#view.segments.at(-1).end_s)} in segments of ${duration(this.#view.every_s)}`;
  }

  moveTo(seconds) {
    this.#timeline.spectrogram.movePlayhead(seconds);
    this.#list.markPlaying(rowAt(this.#view.segments, seconds));
    const row = this.#held ?? rowAt(this.#view.predictions, seconds);
    if (row !== this.#shown) this.#showRow(row);
  }

  reveal(seconds) {
    this.moveTo(seconds);
    this.#timeline.spectrogram.reveal(seconds);
    this.#list.markPlaying(rowAt(this.#view.segments, seconds), true);
  }

  #choose(row, play, from_s = row.start_s) {
    this.#held = row;
    this.#showRow(row);
    this.#player.seek(from_s, play);
    this.reveal(from_s);
    this.#timeline.spectrogram.reveal(from_s, row.end_s);
    if (document.activeElement.matches(".choice")) this.#answer.uncover(document.activeElement);
  }

  #point(seconds) {
    this.#choose(rowAt(this.#view.predictions, seconds), true, seconds);
  }

  // A bar joins neighbours with one answer. Shift and an arrow key reach the single segments.
  #stepBySegment(event) {
    const step = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[event.key];
    if (!step || !event.shiftKey || !event.target.matches(".choice")) return;
    event.preventDefault();
    const { predictions, segments } = this.#view;
    const next = predictions[predictions.indexOf(rowAt(predictions, this.#shown.start_s)) + step];
    if (!next) return;
    event.target.parentNode.children[segments.indexOf(rowAt(segments, next.start_s))].focus();
    this.#choose(next, false);
  }

  #follow() {
    this.#held = null;
    this.#showRow(rowAt(this.#view.predictions, this.#player.seconds));
    this.reveal(this.#player.seconds);
  }

  #showRow(row) {
    const { model, predictions, segments } = this.#view;
    const within = predictions.filter(({ start_s }) => start_s >= row.start_s && start_s < row.end_s);
    const bar = rowAt(segments, row.start_s);
    this.#shown = row;
    this.#answer.show(row, model, { isHeld: row === this.#held, segments: within.length });
    this.#timeline.mark(row, bar);
    this.#list.mark(bar);
  }
}
