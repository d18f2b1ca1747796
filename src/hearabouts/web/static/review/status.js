// How far the review and the search have come.

import { $, element, setText } from "./shared/dom.js";
import { counted, duration } from "./shared/format.js";

const VERDICTS = ["confirmed", "rejected", "relabelled", "skipped"];

export function showStatus({ model, table, search, open, upcoming, last }, isSaving) {
  setText($("model"), `Reviewing ${model.name}`);
  const verdicts = VERDICTS.filter((verdict) => table.verdicts[verdict]);
  const total = verdicts.reduce((sum, verdict) => sum + table.verdicts[verdict], 0);
  setText($("decided"), `${total.toLocaleString("en")} reviewed, ${open.toLocaleString("en")} to go`);
  const counts = verdicts.map((verdict) => `${table.verdicts[verdict]} ${verdict}`).join(", ");
  setText($("verdicts"), total ? `${counts}. Saved in ${table.name}.` : `Each decision is saved at once in ${table.name}.`);
  showSearch(search);

  $("empty").hidden = upcoming.length > 0;
  setText($("empty"), emptyWords(search, total));
  $("undo").setAttribute("aria-disabled", !last);
  setText($("last"), isSaving ? "Saving…" : last ? lastWords(last) : "");
  $("lost").hidden = !table.lost;
  const lost = `${table.name} has lost ${counted(table.lost, "decision")} of this run. A spreadsheet may have saved an older copy over it.`;
  setText($("lost-text"), lost);
}

function showSearch({ is_finished, recordings, searched_s, fraction, problems, problem_count }) {
  const files = counted(recordings, "recording");
  setText($("search"), is_finished ? `Searched ${duration(searched_s)} in ${files}.` : `Searching ${files}: ${duration(searched_s)} so far.`);
  $("searched").hidden = is_finished;
  $("searched").value = fraction;
  const more = problem_count > problems.length ? [`The terminal names ${problem_count - problems.length} more.`] : [];
  $("problems").replaceChildren(...[...problems, ...more].map((text) => element("li", {}, text)));
}

function emptyWords(search, total) {
  if (!search.is_finished) return "Searching for candidates…";
  return total ? "Every candidate has been reviewed. A retrained model may find more." : "The model finds no candidates in these recordings.";
}

function lastWords({ verdict, label, proposed }) {
  return `Saved: ${proposed} ${verdict === "relabelled" ? `relabelled as ${label}` : verdict}`;
}
