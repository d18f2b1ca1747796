// The result for a file. Its answer follows playback, until the user chooses a row: that one is held.

import { Answer } from "./answer.js";
import { rowAt } from "./choices.js";
import { offerDownloads } from "./downloads.js";
import { Legend } from "./legend.js";
import { Player } from "./player.js";
import { SegmentList } from "./segment-list.js";
import { Colours } from "./shared/colours.js";
import { $, fillSlots } from "./shared/dom.js";
import { duration } from "./shared/format.js";
import { Timeline } from "./timeline.js";
import { Zoom } from "./zoom.js";

export class FilePanel {
  #file = null;
  #view = null;
  #held = null;
  #shown = null;
  #timeline = new Timeline((row, play) => this.#choose(row, play), (seconds) => this.#point(seconds));
  #zoom = new Zoom(this.#timeline.spectrogram);
  #list = new SegmentList("Segments", (row, play) => this.#choose(row, play));
  #legend = new Legend("Total time by class");
  #answer = new Answer("Follow playback", () => this.#follow());

  constructor(onError) {
    this.player = new Player($("player"), {
      onMove: (seconds) => this.#moveTo(seconds),
      onJump: (seconds) => this.#reveal(seconds),
      onError,
    });
    fillSlots($("result"), {
      zoom: this.#zoom.buttons,
      timeline: this.#timeline.node,
      overview: this.#zoom.overview,
      answer: this.#answer.node,
      scores: this.#answer.scores,
      segments: this.#list.node,
      legend: this.#legend.node,
    });
    offerDownloads($("downloads"), () => ({ name: this.#file.name, texts: this.#view.downloads }));
    $("result").addEventListener("keydown", (event) => this.#stepBySegment(event));
  }

  // `view` is the server's answer. Another view of the same file leaves playback alone.
  show(file, view) {
    const isNewFile = file !== this.#file;
    const { model, segments, predictions } = view;
    const range = { start_s: 0, end_s: predictions.at(-1).end_s };
    const colours = new Colours(model);
    this.#file = file;
    this.#view = view;
    this.#held = null;
    $("result").hidden = false;
    $("name").textContent = file.name;
    $("facts").textContent = `${duration(range.end_s)} in segments of ${duration(view.every_s)}`;
    this.#timeline.show(view.image, range, model.sample_rate, segments, colours);
    this.#zoom.show(segments, colours, this.#timeline.readablePixels);
    this.#list.show(segments, colours);
    this.#legend.show(segments, colours);
    if (isNewFile) {
      this.player.load(file);
      $("name").focus({ preventScroll: true }); // from here, Space plays and Tab leads into the result
      this.#list.node.scrollIntoView({ block: "nearest" });
      $("name").scrollIntoView({ block: "nearest" });
    }
    this.#follow();
  }

  #choose(row, play, from_s = row.start_s) {
    this.#held = row;
    this.#showRow(row);
    this.player.seek(from_s, play);
    this.#reveal(from_s);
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
    this.#showRow(rowAt(this.#view.predictions, this.player.seconds));
    this.#reveal(this.player.seconds);
  }

  #moveTo(seconds) {
    this.#timeline.spectrogram.movePlayhead(seconds);
    this.#list.markPlaying(rowAt(this.#view.segments, seconds));
    const row = this.#held ?? rowAt(this.#view.predictions, seconds);
    if (row !== this.#shown) this.#showRow(row);
  }

  #reveal(seconds) {
    this.#moveTo(seconds);
    this.#timeline.spectrogram.reveal(seconds);
    this.#list.markPlaying(rowAt(this.#view.segments, seconds), true);
  }

  #showRow(row) {
    const { model, predictions, segments } = this.#view;
    const within = predictions.filter(({ start_s }) => start_s >= row.start_s && start_s < row.end_s);
    const bar = rowAt(segments, row.start_s);
    this.#shown = row;
    this.#answer.show(row, model.members, { isHeld: row === this.#held, segments: within.length });
    this.#timeline.mark(row, bar);
    this.#list.mark(bar);
  }
}
