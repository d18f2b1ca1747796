// The error line, and the progress bar with its Cancel button.

import { button, element, setText } from "./dom.js";
import { percent } from "./format.js";

export class ErrorLine {
  node = element("p", { class: "error", role: "alert", hidden: "" });

  show(message) {
    this.node.textContent = message;
    this.node.hidden = false;
    this.node.scrollIntoView({ block: "nearest" });
  }

  clear() {
    this.node.hidden = true;
  }
}

export class Progress {
  #text = element("span", { role: "status" });
  #percent = element("span", { class: "percent", "aria-hidden": "true" });
  #bar = element("progress", { "aria-label": "Progress" });

  constructor(onCancel) {
    const words = element("p", {}, this.#text, this.#percent);
    this.node = element("div", { class: "progress", hidden: "" }, element("div", {}, words, this.#bar), button("Cancel", onCancel));
  }

  // Without a fraction, the bar shows only that work is going on.
  show(text, fraction) {
    this.node.hidden = false;
    setText(this.#text, text);
    this.#percent.textContent = fraction === undefined ? "" : percent(fraction);
    if (fraction === undefined) this.#bar.removeAttribute("value");
    else this.#bar.value = fraction;
  }

  hide() {
    this.node.hidden = true;
  }
}
