// A group of buttons, one for each row of a timeline. It is one stop for the Tab key, and arrow keys move within it.

import { element } from "./shared/dom.js";

// A player's clock can fall this much short of the time that it was set to.
export const CLOCK_SLACK_S = 0.001;

export class Choices {
  rows = [];
  #buttons = new Map(); // by the row's start and label
  #rowOf = new WeakMap();
  #tabStop = null;

  // `onChoose(row, play)`: a click or Enter plays the row, and the arrow keys only choose it.
  constructor(attributes, onChoose) {
    this.node = element("div", { role: "group", ...attributes });
    this.node.addEventListener("click", ({ target }) => {
      const button = target.closest("button");
      if (!button) return;
      button.focus({ preventScroll: true }); // Safari does not focus a button that is clicked
      onChoose(this.#rowOf.get(button), true);
    });
    this.node.addEventListener("focusin", ({ target }) => this.#rowOf.has(target) && this.#setTabStop(target));
    this.node.addEventListener("keydown", (event) => {
      const next = this.#destination(event);
      if (!next) return;
      event.preventDefault();
      next.focus();
      onChoose(this.#rowOf.get(next), false);
    });
  }

  // `draw(button, row)` fills a button. One whose row was there before stays in the page, and so keeps the focus.
  show(rows, draw) {
    const hadFocus = this.node.contains(document.activeElement);
    const keys = new Set(rows.map(keyOf));
    for (const [key, button] of this.#buttons) {
      if (keys.has(key)) continue;
      button.remove();
      this.#buttons.delete(key);
    }
    let next = this.node.firstChild;
    for (const row of rows) {
      if (!this.#buttons.has(keyOf(row))) this.#buttons.set(keyOf(row), element("button", { type: "button", class: "choice", tabindex: -1 }));
      const button = this.buttonOf(row);
      if (button === next) next = next.nextSibling;
      else this.node.insertBefore(button, next);
      this.#rowOf.set(button, row);
      draw(button, row);
    }
    this.rows = rows;
    if (this.#tabStop?.isConnected || !rows.length) return;
    this.#setTabStop(this.node.firstChild);
    if (hadFocus) this.#tabStop.focus({ preventScroll: true });
  }

  buttonOf(row) {
    return this.#buttons.get(keyOf(row));
  }

  // Gives the attribute to the button of `row` alone, or to none.
  flag(attribute, row) {
    const button = row && this.buttonOf(row);
    const before = this.node.querySelector(`[${attribute}]`);
    if (before === button) return;
    before?.removeAttribute(attribute);
    button?.setAttribute(attribute, "true");
  }

  #setTabStop(button) {
    if (this.#tabStop) this.#tabStop.tabIndex = -1;
    this.#tabStop = button;
    button.tabIndex = 0;
  }

  #destination({ key, target, shiftKey, altKey, ctrlKey, metaKey }) {
    if (shiftKey || altKey || ctrlKey || metaKey || !this.#rowOf.has(target)) return null;
    if (key === "ArrowLeft" || key === "ArrowUp") return target.previousSibling ?? target;
    if (key === "ArrowRight" || key === "ArrowDown") return target.nextSibling ?? target;
    return { Home: this.node.firstChild, End: this.node.lastChild }[key];
  }
}

// The row that a moment lies in, of rows that follow each other without a gap.
export function rowAt(rows, seconds) {
  return rows.findLast((row) => row.start_s <= seconds + CLOCK_SLACK_S) ?? rows[0];
}

function keyOf({ start_s, label }) {
  return `${start_s} ${label}`;
}
