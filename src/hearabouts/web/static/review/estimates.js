// For each class: the decisions in each band of scores, the estimated precision, and a threshold.

import { score } from "./candidate.js";
import { $, element, setText } from "./shared/dom.js";
import { percent } from "./shared/format.js";

const MOST_UNREVIEWED = 12; // more classes than this get a table only once they have a decision
let drawn = "";

export function showEstimates({ classes, search, detect_command }) {
  $("estimates").hidden = !classes.length;
  setText($("provisional"), search.is_finished ? "" : "The numbers cover what has been searched so far.");
  $("detect").hidden = !detect_command;
  setText($("detect-command"), detect_command ?? "");
  if (drawn === JSON.stringify(classes)) return; // drawing again would lose the user's selection
  drawn = JSON.stringify(classes);
  const shown = classes.filter(({ bands }) => classes.length <= MOST_UNREVIEWED || bands.some(({ reviewed }) => reviewed));
  $("classes").replaceChildren(...shown.map(classView));
  const hidden = classes.length - shown.length;
  $("unreviewed").textContent = hidden ? `Classes with candidates but no decision yet: ${hidden}.` : "";
}

function classView({ label, threshold, precision, suggested, bands }) {
  const headings = ["Score", "Candidates", "Right", ""].map((text) => element(text ? "th" : "td", {}, text));
  const isReached = bands.some(({ low, candidates }) => low >= threshold && candidates);
  const rows = bands.toReversed().map((band) => bandRow(band, threshold));
  return element(
    "section",
    { "aria-label": label },
    element("h3", {}, label),
    element("table", {}, element("thead", {}, element("tr", {}, ...headings)), element("tbody", {}, ...rows)),
    element("p", { class: "precision" }, `Threshold ${score(threshold)}: `, ...(isReached ? precisionWords(precision) : ["no candidate reaches it"])),
    element("p", { class: "suggested" }, ...suggestionWords(suggested, threshold, bands)),
  );
}

function precisionWords(precision) {
  if (!precision) return ["precision not known yet"];
  const { value, low, high } = precision;
  const interval = low < high ? ` (${Math.round(100 * low)}\u00a0to\u00a0${percent(high)})` : "";
  return ["precision ", element("strong", {}, percent(value)), interval];
}

function suggestionWords(suggested, threshold, bands) {
  if (!bands.some(({ right }) => right)) return ["None has been confirmed yet."];
  if (!suggested) return ["A suggestion needs more decisions."];
  if (suggested.threshold === threshold) return ["Suggested: ", element("strong", {}, "keep this threshold")];
  return ["Suggested ", element("strong", {}, score(suggested.threshold)), ": ", ...precisionWords(suggested)];
}

function bandRow({ low, high, candidates, reviewed, right }, threshold) {
  const filled = element("div");
  filled.style.width = `${(100 * right) / (reviewed || 1)}%`;
  return element(
    "tr",
    { class: low < threshold ? "under" : low === threshold ? "threshold" : "" },
    element("th", { scope: "row" }, `${score(low)} to ${high < 1 ? score(high) : 1}`),
    element("td", {}, candidates.toLocaleString("en")),
    element("td", {}, reviewed ? `${right} of ${reviewed}` : "–"),
    element("td", {}, reviewed ? element("div", { class: "bar" }, filled) : ""),
  );
}
