// A detector's events in a file. The answer follows playback, until the user chooses an event: that one is held.

import { Answer } from "./answer.js";
import { CLOCK_SLACK_S } from "./choices.js";
import { EventCounts, totalsByClass } from "./event-counts.js";
import { EventLanes } from "./event-lanes.js";
import { SegmentList } from "./segment-list.js";
import { Colours } from "./shared/colours.js";
import { element } from "./shared/dom.js";
import { counted, duration } from "./shared/format.js";
import { Zoom } from "./zoom.js";

const CONTEXT_S = 1; // played before and after an event, since its boundaries are estimates

export class EventResult {
  #player;
  #view = null;
  #held = null;
  #lanes = new EventLanes((event, play) => this.#choose(event, play), (seconds) => this.#point(seconds));
  #zoom = new Zoom(this.#lanes.spectrogram);
  #list = new SegmentList("Events", (event, play) => this.#choose(event, play));
  #counts = new EventCounts();
  #answer = new Answer("Follow playback", () => this.#follow());
  #nothing = element(
    "div",
    { class: "nothing" },
    element("h3", {}, "No events found"),
    element("p", {}, "The whole recording was searched, and no class reached its threshold."),
  );
  words = { row: "an event", download: "Download the events" };
  parts = {
    zoom: this.#zoom.buttons,
    timeline: this.#lanes.node,
    overview: this.#zoom.overview,
    list: this.#list.node,
    answer: this.#answer.node,
    table: this.#counts.node,
    totals: this.#nothing,
  };

  constructor(player) {
    this.#player = player;
  }

  show(view) {
    const { model, events, thresholds } = view;
    const colours = new Colours(model);
    const totals = totalsByClass(events);
    this.#view = view;
    this.#nothing.hidden = events.length > 0;
    for (const { node } of [this.#list, this.#answer, this.#counts]) node.hidden = !events.length;
    this.#lanes.show(view, totals.map(({ label }) => label), colours);
    this.#zoom.show(events, colours, 0);
    this.#list.show(events, colours);
    this.#counts.show(totals, thresholds, colours);
    this.#follow();
  }

  get facts() {
    const { events, duration_s } = this.#view;
    return `${events.length ? counted(events.length, "event") : "No events"} in ${duration(duration_s)}`;
  }

  moveTo(seconds) {
    const playing = this.#eventAt(seconds);
    const event = this.#held ?? playing;
    const { model, events } = this.#view;
    const overlapping = event ? events.filter((other) => other !== event && overlap(other, event)) : [];
    // An explanation would come and go with every event, and move the table under it.
    this.#answer.show(event ?? this.#gapAt(seconds), model, { isHeld: this.#held !== null, overlapping, explains: false });
    this.#lanes.spectrogram.movePlayhead(seconds);
    this.#lanes.mark(event);
    this.#list.mark(event);
    this.#list.markPlaying(playing);
  }

  reveal(seconds) {
    this.moveTo(seconds);
    this.#lanes.spectrogram.reveal(seconds);
    this.#list.markPlaying(this.#eventAt(seconds), true);
  }

  #choose(event, play) {
    this.#held = event;
    this.#player.seek(Math.max(0, event.start_s - CONTEXT_S), play, event.end_s + CONTEXT_S);
    this.reveal(event.start_s);
    this.#lanes.spectrogram.reveal(event.start_s, event.end_s);
    if (document.activeElement.matches(".choice")) this.#answer.uncover(document.activeElement);
  }

  #point(seconds) {
    this.#held = null;
    this.#player.seek(seconds, true);
    this.reveal(seconds);
  }

  #follow() {
    this.#held = null;
    this.reveal(this.#player.seconds);
  }

  // Of events that overlap, it is the held one, or else the last to start.
  #eventAt(seconds) {
    const moment = { start_s: seconds, end_s: seconds + CLOCK_SLACK_S };
    if (this.#held && overlap(this.#held, moment)) return this.#held;
    return this.#view.events.findLast((event) => overlap(event, moment));
  }

  // The time between events that a moment lies in.
  #gapAt(seconds) {
    const { events, duration_s } = this.#view;
    const ends = events.map(({ end_s }) => end_s).filter((end_s) => end_s <= seconds);
    const next = events.find(({ start_s }) => start_s > seconds);
    return { status: "background", start_s: Math.max(0, ...ends), end_s: next?.start_s ?? duration_s };
  }
}

function overlap(first, second) {
  return first.start_s < second.end_s && second.start_s < first.end_s;
}
