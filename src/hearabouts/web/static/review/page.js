// The review page. The server holds all state: each request answers with it, and the page shows the latest.

import { CandidateView } from "./candidate.js";
import { showEstimates } from "./estimates.js";
import { LabelChoice } from "./labels.js";
import { call } from "./shared/api.js";
import { $, setText } from "./shared/dom.js";
import { ErrorLine } from "./shared/messages.js";
import { showStatus } from "./status.js";
import { TrainingView } from "./training.js";

const BACKGROUND = "(background)";
const POLL_MS = { waiting: 250, usual: 1000 };

const error = new ErrorLine();
const candidate = new CandidateView();
const labels = new LabelChoice(decide);
const training = new TrainingView(() => act("v1/training"), () => act("v1/training", { method: "DELETE" }));
let isActing = false;
let actions = 0;

async function show(state, plays) {
  $("content").hidden = false;
  showProblem(state.table.problem);
  const showing = candidate.show(state, plays);
  showStatus(state);
  labels.show(state);
  training.show(state.training);
  showEstimates(state);
  await showing;
}

// A problem that goes away by itself, unlike the error of an action.
function showProblem(text) {
  $("connection").hidden = !text;
  setText($("connection"), text ?? "");
}

// One at a time: a second key press would decide a candidate that nobody has seen.
async function act(path, { plays = false, failure = "", ...options } = {}) {
  if (isActing) return;
  isActing = true;
  actions++;
  let state;
  try {
    state = await call(path, { method: "POST", ...options });
  } catch (problem) {
    return error.show(failure + problem.message);
  } finally {
    isActing = false;
  }
  error.clear();
  labels.clear();
  await show(state, plays).catch((problem) => showProblem(problem.message));
}

function decide(label) {
  if (!candidate.shown) return;
  act(`v1/candidates/${candidate.shown.id}/decision`, { json: { label }, plays: true, failure: "Not saved. " });
}

async function poll() {
  const before = actions;
  try {
    const state = isActing ? null : await call("v1/review");
    if (state && actions === before) await show(state, false); // or else the action's answer is newer
  } catch (problem) {
    showProblem(problem.message);
  }
  setTimeout(poll, candidate.shown ? POLL_MS.usual : POLL_MS.waiting);
}

const BUTTONS = {
  confirm: () => decide(candidate.shown?.label),
  reject: () => decide(BACKGROUND),
  skip: () => decide(null),
  undo: () => $("undo").getAttribute("aria-disabled") === "false" && act("v1/undo", { plays: true }),
  play: () => candidate.togglePlayback(),
  restore: () => act("v1/lost"),
  forget: () => act("v1/lost", { method: "DELETE" }),
};
const KEYS = { y: BUTTONS.confirm, n: BUTTONS.reject, s: BUTTONS.skip, u: BUTTONS.undo, " ": BUTTONS.play, l: () => $("label").focus() };

function onKey(event) {
  if (event.target.matches("input")) {
    if (event.key === "Escape") labels.clear();
    return;
  }
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase();
  const action = /^[1-9]$/.test(key) ? () => labels.choose(Number(key)) : KEYS[key];
  if (!action) return;
  event.preventDefault();
  if (!event.repeat) action();
}

$("messages").append(error.node);
for (const [id, action] of Object.entries(BUTTONS)) $(id).addEventListener("click", action);
document.addEventListener("keydown", onKey);
// Space plays. Without this, Firefox would also press the button that was last clicked.
document.addEventListener("keyup", (event) => event.key === " " && !event.target.matches("input") && event.preventDefault());
poll();
