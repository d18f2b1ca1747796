// The page's state: a file or the microphone, and the prediction that is shown.

import { call, setToken, view } from "./api.js";
import { $, drawFrequencies, drawScores, drawTimeline, place, resetColours } from "./draw.js";
import { openMicrophone } from "./microphone.js";

const LIVE_SECONDS = 20;
const LIVE_PIXELS = 50; // a second
const SEGMENT_PIXELS = 14; // at least, so that a finger can hit one
const player = $("player");
const canvas = $("spectrogram");

let model, file, downloads, range, shown;
let predictions = [];
let work = new AbortController();

function say(status, error = "") {
  $("status").textContent = status;
  $("error").textContent = error;
  $("error").hidden = !error;
}

// Stops whatever ran before, and runs `job` until it is stopped in turn.
async function begin(job) {
  work.abort();
  const { signal } = (work = new AbortController());
  player.pause();
  $("result").hidden = true;
  resetColours(model);
  try {
    await job(signal);
  } catch (error) {
    if (signal.aborted) return;
    say("", error.message);
    work.abort();
  }
}

function reveal(name, isFile, width) {
  say("");
  $("name").textContent = name;
  $("result").hidden = false;
  $("file-tools").hidden = $("playhead").hidden = !isFile;
  $("track").style.width = `${width}px`;
}

function show(seconds) {
  const prediction = predictions.findLast((each) => each.start_s <= seconds + 0.001) ?? predictions[0];
  if (prediction && prediction !== shown) drawScores(model, (shown = prediction), range);
  place($("playhead"), range, seconds);
}

async function showFile(signal) {
  if (file.size > model.max_bytes) throw new Error(`${file.name} is larger than the limit of ${model.max_bytes / 1e6} MB.`);
  say(`Listening to ${file.name}…`);
  const result = await view(file, file.name, $("every").value, signal);
  ({ predictions, downloads } = result);
  range = { start: 0, length: predictions.at(-1).end_s };
  reveal(file.name, true, SEGMENT_PIXELS * predictions.length);
  Object.assign(canvas, { width: result.image.width, height: result.image.height });
  canvas.getContext("2d").drawImage(result.image, 0, 0);
  drawTimeline(model, result.segments, range);
  URL.revokeObjectURL(player.src);
  player.src = URL.createObjectURL(file);
  show(0);
}

function setLive(on) {
  $("live").setAttribute("aria-pressed", on);
  $("live").textContent = on ? "Stop listening" : "Listen live";
}

async function showLive(signal) {
  file = undefined;
  say("Opening the microphone…");
  setLive(true);
  signal.addEventListener("abort", () => setLive(false));
  const microphone = await openMicrophone(Math.max(2, model.window_s), model.sample_rate);
  if (signal.aborted) return microphone.close();
  signal.addEventListener("abort", microphone.close);
  Object.assign(canvas, { width: LIVE_SECONDS * LIVE_PIXELS, height: 128 });
  const pen = canvas.getContext("2d");
  const segments = [];
  predictions = [];
  range = { start: 0, length: LIVE_SECONDS };
  for (let before = 0; !signal.aborted; ) {
    await new Promise((resolve) => setTimeout(resolve, 800));
    const { wav, seconds, now } = microphone.latest();
    if (now === before) continue;
    const result = await view(wav, "microphone.wav", 3600, signal);
    const prediction = { ...result.predictions[0], start_s: Math.max(before, now - seconds), end_s: now };
    const last = segments.at(-1);
    if (last?.status === prediction.status && last.label === prediction.label && last.end_s === prediction.start_s) last.end_s = now;
    else segments.push({ ...prediction });

    const start = Math.ceil(Math.max(0, now - LIVE_SECONDS) * LIVE_PIXELS) / LIVE_PIXELS;
    pen.drawImage(canvas, (range.start - start) * LIVE_PIXELS, 0);
    pen.drawImage(result.image, (now - seconds - start) * LIVE_PIXELS, 0, seconds * LIVE_PIXELS, canvas.height);
    range.start = start;
    predictions = [...predictions.filter((each) => each.end_s > start), prediction];
    while (segments[0].end_s <= start) segments.shift();
    segments[0].start_s = Math.max(segments[0].start_s, start);
    reveal("Microphone", false, 0);
    drawTimeline(model, segments, range);
    show((before = now));
  }
}

function playFrom(seconds, play = true) {
  show(seconds);
  if (!file || player.error) return;
  player.currentTime = seconds;
  if (play) player.play().catch(() => {}); // a newer click, or the player's own error event, has taken over
}

function choose(chosen) {
  if (!chosen || !model) return;
  file = chosen;
  begin(showFile);
}

$("track").addEventListener("click", (event) => {
  const box = $("track").getBoundingClientRect();
  const byKeyboard = event.detail === 0;
  playFrom(byKeyboard ? shown.start_s : range.start + (range.length * (event.clientX - box.left)) / box.width);
});
$("timeline").addEventListener("keydown", (event) => {
  const at = predictions.indexOf(shown);
  const next = predictions[{ ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: predictions.length - 1 }[event.key]];
  if (!next) return;
  event.preventDefault();
  playFrom(next.start_s, false);
  const buttons = [...$("timeline").children];
  const target = buttons.findLast((button) => Number(button.dataset.start) <= next.start_s) ?? buttons[0];
  for (const button of buttons) button.tabIndex = button === target ? 0 : -1;
  target.focus();
  $("marker").scrollIntoView({ block: "nearest", inline: "nearest" });
});
$("downloads").addEventListener("click", ({ target: { dataset } }) => {
  if (!dataset.format) return;
  const href = URL.createObjectURL(new Blob([downloads[dataset.format]]));
  Object.assign(document.createElement("a"), { href, download: file.name + dataset.suffix }).click();
  setTimeout(() => URL.revokeObjectURL(href), 10_000);
});
player.addEventListener("timeupdate", () => file && show(player.currentTime));
player.addEventListener("error", () => say("This browser cannot play this kind of file. The timeline is not affected."));
$("choose").addEventListener("click", () => $("file").click());
$("file").addEventListener("change", ({ target }) => {
  choose(target.files[0]);
  target.value = "";
});
$("every").addEventListener("change", () => choose(file));
$("live").addEventListener("click", () => {
  if ($("live").getAttribute("aria-pressed") === "false") return begin(showLive);
  work.abort();
  say("");
});
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") choose(event.dataTransfer.files[0]);
  });
}
$("login").addEventListener("submit", (event) => {
  event.preventDefault();
  setToken($("token").value);
  start();
});

async function start() {
  try {
    model = await call("v1/model");
  } catch (error) {
    $("login").hidden = error.status !== 401;
    if (error.status !== 401) say("", error.message);
    else if ($("token").value) say("", "That is not the server's token.");
    return;
  }
  say("");
  $("login").hidden = true;
  $("drop").hidden = false;
  drawFrequencies(model.sample_rate);
  $("model").textContent = `${model.name} · ${model.labels.length} classes · ${model.members.join(", ")}`;
  $("limits").textContent = `Up to ${model.max_bytes / 1e6} MB and ${model.max_seconds / 60} minutes. It is not kept.`;
}

start();
