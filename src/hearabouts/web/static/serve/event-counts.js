// How often each class was found, and for how long.

import { element } from "./shared/dom.js";
import { counted, duration, percent } from "./shared/format.js";

const MOST_NAMED = 12; // of the classes that were not found

// The label, count and seconds of each class that was found, the most frequent first.
export function totalsByClass(events) {
  const totals = new Map();
  for (const { label, start_s, end_s } of events) {
    const { count, seconds } = totals.get(label) ?? { count: 0, seconds: 0 };
    totals.set(label, { label, count: count + 1, seconds: seconds + end_s - start_s });
  }
  return [...totals.values()].sort((a, b) => b.count - a.count || b.seconds - a.seconds);
}

export class EventCounts {
  #body = element("tbody");
  #absent = element("p", { class: "absent small" });

  constructor() {
    const headings = ["class", "events", "total time", "threshold"].map((name) => element("th", { scope: "col" }, name));
    const table = element("table", { "aria-label": "Events by class" }, element("thead", {}, element("tr", {}, ...headings)), this.#body);
    this.node = element("div", { class: "counts" }, table, this.#absent);
  }

  // `thresholds` has every class that was looked for.
  show(totals, thresholds, colours) {
    const rows = totals.map(({ label, count, seconds }) => {
      const name = element("th", { scope: "row" }, colours.paint(element("i", { class: "swatch" }), { label }), label);
      const cells = [count.toLocaleString("en"), duration(seconds), percent(thresholds[label])];
      return element("tr", {}, name, ...cells.map((text) => element("td", {}, text)));
    });
    this.#body.replaceChildren(...rows);
    const absent = Object.keys(thresholds).filter((label) => !totals.some((total) => total.label === label));
    const names = absent.length > MOST_NAMED ? `the other ${counted(absent.length, "class", "classes")}` : absent.join("; ");
    this.#absent.textContent = absent.length ? `Not found: ${names}.` : "";
  }
}
