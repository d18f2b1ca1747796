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
const labels = new LabelChoice(decide, decideTyped);
const training = new TrainingView(() => act("v1/training"), () => act("v1/training", { method: "DELETE" }));
const waiting = []; // the actions that the server has not answered, of which the first is under way
let state = null;
let answers = 0;

// A candidate whose decision is on its way is passed over, so that the next one waits for no disk and no network.
function show({ plays }) {
  const next = state.upcoming.find(({ id }) => !waiting.some(({ passesOver }) => passesOver === id));
  candidate.show(next, state, plays).catch((problem) => showProblem(problem.message));
  $("content").hidden = false;
  showProblem(state.table.problem);
  showStatus(state, waiting.length > 0);
  labels.show(state);
  training.show(state.training);
  showEstimates(state);
}

// A problem that goes away by itself, unlike the error of an action.
function showProblem(text) {
  $("connection").hidden = !text;
  setText($("connection"), text ?? "");
}

// Actions are sent one by one. If one fails, those behind it are dropped, and their candidates come back.
async function act(path, options = {}) {
  waiting.push({ path, method: "POST", ...options });
  if (options.passesOver) show({ plays: true });
  if (waiting.length > 1) return;
  while (waiting.length) {
    const { path, method, json, plays, onSuccess } = waiting[0];
    try {
      state = await call(path, { method, json });
      waiting.shift();
      error.clear();
      onSuccess?.();
      show({ plays });
    } catch (problem) {
      error.show(waiting.splice(0).some((action) => action.json) ? `Not saved. ${problem.message}` : problem.message);
      show({ plays: false });
    }
    answers++;
  }
}

function decide(label) {
  const id = candidate.shown?.id;
  if (id) act(`v1/candidates/${id}/decision`, { json: { label }, plays: true, passesOver: id });
}

// The server may refuse a typed label, so its candidate and its text stay until the answer.
function decideTyped(label) {
  const path = `v1/candidates/${candidate.shown?.id}/decision`;
  if (!candidate.shown || waiting.some((action) => action.path === path)) return;
  act(path, { json: { label }, plays: true, onSuccess: () => labels.clear() });
}

// Its answer is dropped if that of an action has come meanwhile, which may be newer.
async function poll() {
  const before = answers;
  try {
    const latest = waiting.length ? null : await call("v1/review");
    if (latest && answers === before) {
      state = latest;
      show({ plays: false });
    }
  } catch (problem) {
    showProblem(problem.message);
  }
  setTimeout(poll, state?.upcoming.length ? POLL_MS.usual : POLL_MS.waiting);
}

const BUTTONS = {
  confirm: () => decide(candidate.shown?.label),
  reject: () => decide(BACKGROUND),
  skip: () => decide(null),
  undo: () => (state?.last || waiting.length) && act("v1/undo", { plays: true }),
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
addEventListener("beforeunload", (event) => waiting.length && event.preventDefault());
poll();
