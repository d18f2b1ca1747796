// The ways to give another label: a button and a number key for each of the likely ones, and a field for any.

import { $, button, element } from "./shared/dom.js";

export class LabelChoice {
  #likely = [];
  #drawn = "";
  #onChoose;

  constructor(onChoose, onType) {
    this.#onChoose = onChoose;
    $("relabel").addEventListener("submit", (event) => {
      event.preventDefault();
      if ($("label").value.trim()) onType($("label").value);
    });
  }

  // A label keeps its number from one candidate to the next, so the proposed one has a button too.
  show({ labels, likely_labels }) {
    const content = JSON.stringify([labels, likely_labels]);
    if (content === this.#drawn) return;
    this.#drawn = content;
    this.#likely = likely_labels;
    $("labels").replaceChildren(...labels.map((value) => element("option", { value })));
    $("others").replaceChildren(...likely_labels.map((label, index) => this.#button(label, index + 1)));
  }

  choose(number) {
    if (number <= this.#likely.length) this.#onChoose(this.#likely[number - 1]);
  }

  clear() {
    $("label").value = "";
    if ($("relabel").contains(document.activeElement)) $("work").focus({ preventScroll: true });
  }

  #button(label, number) {
    const node = button(label, () => this.#onChoose(label), { "aria-keyshortcuts": number });
    node.append(" ", element("kbd", { "aria-hidden": "true" }, String(number)));
    return node;
  }
}
