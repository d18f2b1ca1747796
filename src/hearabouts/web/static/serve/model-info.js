// What the page says of the model and the server: the name, the classes and the limits.

import { $, element, setText } from "./shared/dom.js";
import { counted, duration } from "./shared/format.js";

let shown = "";

export function showModel({ name, labels, members, multi_label, is_detector }) {
  const description = JSON.stringify([name, labels, members, multi_label, is_detector]);
  if (description === shown) return;
  shown = description;
  const classes = counted(labels.length, "class", "classes");
  $("model").replaceChildren(`${name} · ${is_detector ? "detector of " : ""}`, element("a", { href: "#classes" }, classes), ` · ${members.join(", ")}`);
  $("class-count").textContent = `The model's ${classes}`;
  $("class-note").textContent = classNote(multi_label, is_detector);
  $("class-list").replaceChildren(...labels.map((label) => element("li", {}, label)));
  $("classes").hidden = false;
  $("segment-length").hidden = is_detector; // its windows are fixed, and its events have their own lengths
}

function classNote(isMultiLabel, isDetector) {
  if (isDetector) return "The model looks for each of these on its own, so events can overlap. All else is background.";
  if (isMultiLabel) return "Each class is scored on its own, so several can be heard at once.";
  return "The model can name only these sounds.";
}

export function showLimits({ max_bytes, max_seconds, keep_s }) {
  const limits = `Up to ${max_bytes / 1e6}\u00a0MB and ${duration(max_seconds)}.`;
  setText($("limits"), `${limits} The server deletes its copy when you leave, or after ${duration(keep_s)} idle.`);
}
