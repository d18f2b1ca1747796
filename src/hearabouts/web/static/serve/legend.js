// The colour of each class, and how much of the recording it takes.

import { element } from "./shared/dom.js";
import { duration, percent } from "./shared/format.js";
import { STATUS_NAMES } from "./wording.js";

export class Legend {
  #list = element("ul");

  constructor(title) {
    this.node = element("div", { class: "legend" }, element("h3", {}, title), this.#list);
  }

  show(rows, colours) {
    const length_s = rows.reduce((sum, row) => sum + row.end_s - row.start_s, 0);
    const totals = new Map();
    for (const row of rows) {
      const key = row.status === "ok" ? `ok ${row.label}` : row.status;
      totals.set(key, { row, seconds: (totals.get(key)?.seconds ?? 0) + row.end_s - row.start_s });
    }
    const longestFirst = [...totals.values()].sort((a, b) => b.seconds - a.seconds);
    const items = longestFirst.map(({ row, seconds }) =>
      element(
        "li",
        {},
        colours.paint(element("i", { class: "swatch" }), row),
        element("span", { class: "name" }, STATUS_NAMES[row.status] ?? row.label),
        element("span", { class: "total" }, `${duration(seconds)} (${percent(seconds / length_s)})`),
      ),
    );
    this.#list.replaceChildren(...items);
  }
}
