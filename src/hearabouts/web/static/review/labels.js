// The ways to give another label: a button and a number key for each of the first few, and a field for any.

import { $, button, element } from "./shared/dom.js";

const MOST_BUTTONS = 9;

export class LabelChoice {
  #labels = [];
  #onChoose;

  constructor(onChoose) {
    this.#onChoose = onChoose;
    $("relabel").addEventListener("submit", (event) => {
      event.preventDefault();
      if ($("label").value.trim()) onChoose($("label").value);
    });
  }

  // A label keeps its number from one candidate to the next, so the proposed one has a button too.
  show(labels) {
    if (JSON.stringify(labels) === JSON.stringify(this.#labels)) return;
    this.#labels = labels;
    $("labels").replaceChildren(...labels.map((value) => element("option", { value })));
    $("others").replaceChildren(...labels.slice(0, MOST_BUTTONS).map((label, index) => this.#button(label, index + 1)));
  }

  choose(number) {
    if (number <= this.#labels.length) this.#onChoose(this.#labels[number - 1]);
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
