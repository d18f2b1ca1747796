// The answer for one row: its name, its time and any explanation, then the table of scores.

import { button, element, setText } from "./shared/dom.js";
import { percent, timeSpan } from "./shared/format.js";
import { answerName, explanation, shownScore } from "./wording.js";

export class Answer {
  #name = element("span", { class: "name" });
  #score = element("span", { class: "score" });
  #when = element("p", { class: "when small" });
  #explanation = element("p", { class: "explanation" });
  #table = element("table");
  #follow;
  scores = element("div", { class: "scores scroll", tabindex: 0, role: "group", "aria-label": "Scores" }, this.#table);

  // The button named `followText` is offered while a row that the user chose is held.
  constructor(followText, onFollow) {
    this.#name.setAttribute("aria-live", "polite");
    const heading = element("h3", { tabindex: -1 }, this.#name, " ", this.#score);
    const follow = () => {
      heading.focus({ preventScroll: true }); // the button is about to go
      onFollow();
    };
    this.#follow = button(followText, follow, { hidden: "" });
    this.node = element("div", { class: "answer" }, heading, this.#follow, this.#when, this.#explanation);
  }

  // `segments` is the number of segments that `row` is the mean of. `overlapping` are other events at its time.
  show(row, model, { isHeld, segments = 1, overlapping = [], explains = true }) {
    setText(this.#name, answerName(row));
    setText(this.#score, shownScore(row));
    setText(this.#explanation, explains ? explanation(row) : "");
    const facts = [timeSpan(row)];
    if (segments > 1 && row.scores.length) facts.push(`mean of ${segments} segments`);
    if (row.time) facts.push(row.time.replace("T", " ").replace(/\.\d+/, ""));
    if (Number.isFinite(row.level_dbfs)) facts.push(`${row.level_dbfs.toFixed(0)}\u00a0dBFS`);
    if (overlapping.length) facts.push(`overlaps ${[...new Set(overlapping.map(answerName))].join("; ")}`);
    setText(this.#when, facts.join(" · "));
    this.#follow.hidden = !isHeld;
    this.#drawScores(row, model);
  }

  // On a phone the answer floats over the page. This scrolls `node` out from under it.
  uncover(node) {
    const own = this.node.getBoundingClientRect();
    const other = node.getBoundingClientRect();
    const isCovered = other.bottom > own.top && other.top < own.bottom && other.right > own.left;
    if (isCovered) window.scrollBy(0, Math.ceil(other.bottom - own.top));
  }

  #drawScores({ scores = [], status }, { members, is_detector, thresholds }) {
    this.#table.replaceChildren();
    this.#table.classList.toggle("doubtful", status !== "ok");
    if (!scores.length) return;
    const columns = members.length > 1 ? ["ensemble", ...members] : ["score"];
    const headings = is_detector ? [...columns, "threshold"] : columns;
    this.#table.style.setProperty("--columns", headings.length);
    this.#table.createTHead().insertRow().append(...["class", ...headings].map((name) => element("th", { scope: "col" }, name)));
    const body = this.#table.createTBody();
    for (const [label, ...values] of scores) {
      const cells = values.slice(0, columns.length).map((score) => {
        const bar = element("i");
        bar.style.setProperty("--score", score);
        return element("td", {}, percent(score), bar);
      });
      if (is_detector) cells.push(element("td", {}, percent(thresholds[label])));
      body.insertRow().append(element("th", { scope: "row" }, label), ...cells);
    }
  }
}
