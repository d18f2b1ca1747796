// Every row of a timeline, with its whole name and its time.

import { Choices } from "./choices.js";
import { element } from "./shared/dom.js";
import { timeSpan } from "./shared/format.js";
import { fullName, shownScore } from "./wording.js";

export class SegmentList {
  #choices;
  #playing = null;

  constructor(title, onChoose) {
    this.#choices = new Choices({ class: "rows", "aria-label": title }, onChoose);
    this.node = element("div", { class: "segments" }, element("h3", {}, title), this.#choices.node);
  }

  show(rows, colours) {
    this.#choices.show(rows, (button, row) => {
      button.replaceChildren(
        element("span", { class: "time" }, timeSpan(row)),
        colours.paint(element("i", { class: "swatch" }), row),
        element("span", { class: "name" }, fullName(row)),
        element("span", { class: "score" }, shownScore(row)),
      );
    });
    this.#playing = null;
    this.#choices.node.scrollTop = 0;
  }

  mark(row) {
    this.#choices.flag("aria-current", row);
  }

  // The list follows playback, unless the user has scrolled away from it or `always` says otherwise.
  markPlaying(row, always = false) {
    if (row === this.#playing && !always) return;
    const wasInView = !this.#playing || this.#distanceOutOfView(this.#playing) === 0;
    this.#playing = row;
    this.#choices.flag("data-playing", row);
    // Not scrollIntoView, which would move the page as well as the list.
    if (wasInView || always) this.#choices.node.scrollTop += this.#distanceOutOfView(row);
  }

  #distanceOutOfView(row) {
    const list = this.#choices.node.getBoundingClientRect();
    const { top, bottom } = this.#choices.buttonOf(row).getBoundingClientRect();
    return Math.trunc(top < list.top ? top - list.top : Math.max(0, bottom - list.bottom));
  }
}
