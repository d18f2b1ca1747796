// What the page calls a prediction or an event, and how it explains each status.

import { percent } from "./shared/format.js";

export const STATUS_NAMES = { unsure: "Unsure", background: "Background", silent: "Silent" };

const UNSURE_REASONS = {
  unfamiliar: "This sound is unlike the training clips, so even a high score cannot be trusted.",
  low_score: "No class scores high enough.",
};

// The detected classes, or else the status. Labels can hold commas, so semicolons part them.
export function answerName({ status = "ok", label, labels }) {
  if (status !== "ok") return STATUS_NAMES[status];
  return labels?.length ? labels.join("; ") : label;
}

export function barName(row) {
  return row.status === "unsure" ? `${row.label}?` : answerName(row);
}

export function fullName(row) {
  return row.status === "unsure" ? `Unsure: ${row.label}?` : answerName(row);
}

// Only an answer that is a class has its score beside it: "Unsure, 100 %" would mislead.
export function shownScore({ status = "ok", score }) {
  return status === "ok" ? percent(score) : "";
}

export function explanation({ status, label, unsure_because }) {
  if (status === "unsure") return `${UNSURE_REASONS[unsure_because]} The best guess is ${label}.`;
  if (status === "background") return "None of the model's classes is heard here.";
  if (status === "silent") return "Every sample is zero, so there is nothing to classify.";
  return "";
}
