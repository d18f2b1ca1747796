// Every segment or event of a recording, with its whole name and its time.

import { Choices } from "./choices.js";
import { element } from "./shared/dom.js";
import { timeSpan } from "./shared/format.js";
import { fullName, shownScore } from "./wording.js";

export class SegmentList {
  #choices;
  #followed = null; // the latest row that has played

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
    this.node.style.setProperty("--time-characters", Math.max(0, ...rows.map((row) => timeSpan(row).length)));
    this.#followed = null;
    this.#choices.node.scrollTop = 0;
  }

  mark(row) {
    this.#choices.flag("aria-current", row);
  }

  // The list follows playback, unless the user has scrolled away from it or `always` says otherwise.
  // Between events, there is no row.
  markPlaying(row, always = false) {
    this.#choices.flag("data-playing", row);
    if (!row || (row === this.#followed && !always)) return;
    const wasInView = !this.#followed || this.#distanceOutOfView(this.#followed) === 0;
    this.#followed = row;
    // Not scrollIntoView, which would move the page as well as the list.
    if (wasInView || always) this.#choices.node.scrollTop += this.#distanceOutOfView(row);
  }

  #distanceOutOfView(row) {
    const list = this.#choices.node.getBoundingClientRect();
    const { top, bottom } = this.#choices.buttonOf(row).getBoundingClientRect();
    return Math.trunc(top < list.top ? top - list.top : Math.max(0, bottom - list.bottom));
  }
}
