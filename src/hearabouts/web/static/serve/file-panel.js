// The result for a file: its name, player and downloads, around either its segments or a detector's events.

import { offerDownloads } from "./downloads.js";
import { EventResult } from "./event-result.js";
import { Player } from "./player.js";
import { SegmentResult } from "./segment-result.js";
import { $ } from "./shared/dom.js";

export class FilePanel {
  #file = null;
  #view = null;
  #segments;
  #events;
  #result = null; // whichever of those two is on the page
  #parts = Object.fromEntries([...$("result").querySelectorAll("[data-slot]")].map((slot) => [slot.dataset.slot, slot]));

  constructor(onError) {
    this.player = new Player($("player"), {
      onMove: (seconds) => this.#result.moveTo(seconds),
      onJump: (seconds) => this.#result.reveal(seconds),
      onError,
    });
    this.#segments = new SegmentResult(this.player);
    this.#events = new EventResult(this.player);
    offerDownloads($("downloads"), () => ({ name: this.#file.name, texts: this.#view.downloads }));
  }

  // `view` is the server's answer. Another view of the same file leaves playback alone.
  show(file, view) {
    const isNewFile = file !== this.#file;
    this.#file = file;
    this.#view = view;
    this.#use(view.events ? this.#events : this.#segments);
    $("result").hidden = false;
    $("name").textContent = file.name;
    if (isNewFile) this.player.load(file);
    this.#result.show(view);
    $("facts").textContent = this.#result.facts;
    if (isNewFile) {
      $("name").focus({ preventScroll: true }); // from here, Space plays and Tab leads into the result
      this.#parts.list.scrollIntoView({ block: "nearest" });
      $("name").scrollIntoView({ block: "nearest" });
    }
  }

  #use(result) {
    if (result === this.#result) return;
    for (const [name, node] of Object.entries(result.parts)) this.#parts[name].replaceWith(node);
    this.#result = result;
    this.#parts = result.parts;
    $("row-name").textContent = result.words.row;
    $("download-title").textContent = result.words.download;
  }
}
