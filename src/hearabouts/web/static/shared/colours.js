// The colours of classes, and the patterns of the statuses that are no class.

export class Colours {
  #palette;
  #labels;

  // With more classes than colours, they are handed out as classes appear, so that those of one recording differ.
  constructor({ labels, colours }) {
    this.#palette = colours;
    this.#labels = new Set(colours).size < labels.length ? [] : [...labels];
  }

  of(label) {
    if (!this.#labels.includes(label)) this.#labels.push(label);
    return this.#palette[this.#labels.indexOf(label)];
  }

  // base.css draws each status. A row without one, such as an event, is drawn as its class.
  paint(node, { status = "ok", label }) {
    node.dataset.status = status;
    if (status === "ok") node.style.setProperty("--colour", this.of(label));
    return node;
  }
}
