// Starts and stops the page's two jobs: analysing a file, and listening to the microphone.

import { FilePanel } from "./file-panel.js";
import { watchForFiles } from "./files.js";
import { LivePanel } from "./live-panel.js";
import { showLimits, showModel } from "./model-info.js";
import { call } from "./shared/api.js";
import { $ } from "./shared/dom.js";
import { ErrorLine, Progress } from "./shared/messages.js";
import { segmentsRoute, Upload } from "./views.js";

const errorLine = new ErrorLine();
const showError = (error) => errorLine.show(error.message);
const progress = new Progress(() => {
  cancelAnalysis();
  $("choose").focus();
});
const filePanel = new FilePanel(showError);
const livePanel = new LivePanel();

let shown = null; // the upload whose result is on the page, and its segment length
let analysis = null; // the upload that is being analysed, and the controller that stops it
let listening = null; // the controller that stops the microphone

// Every job asks anew, because the server may have been restarted with another model, token or limit.
async function describeServer(signal) {
  const server = await call("v1/model", { signal });
  showModel(server);
  showLimits(server);
  $("drop").hidden = false;
  return server;
}

async function analyse(upload) {
  endAnalysis(upload);
  const controller = new AbortController();
  const { signal } = controller;
  analysis = { upload, controller };
  errorLine.clear();
  try {
    const { max_bytes, is_detector } = await describeServer(signal);
    if (upload.file.size > max_bytes) throw new Error(`${upload.file.name} is larger than the limit of ${max_bytes / 1e6} MB.`);
    const route = () => (is_detector ? "events" : segmentsRoute($("every").value));
    const view = await upload.view(route, signal, (text, fraction) => progress.show(text, fraction));
    if (shown?.upload !== upload) shown?.upload.delete();
    shown = { upload, every: $("every").value };
    endAnalysis();
    showModel(view.model);
    filePanel.show(upload.file, view);
  } catch (error) {
    if (error.name === "AbortError") return;
    cancelAnalysis();
    showError(error);
  }
}

// Closing the connection stops the server's work. An upload that is neither shown nor `needed` is deleted.
function endAnalysis(needed) {
  if (!analysis) return;
  analysis.controller.abort();
  if (analysis.upload !== shown?.upload && analysis.upload !== needed) analysis.upload.delete();
  analysis = null;
  progress.hide();
}

function cancelAnalysis() {
  endAnalysis();
  if (shown) $("every").value = shown.every;
}

async function listen() {
  const controller = new AbortController();
  setListening(controller);
  errorLine.clear();
  filePanel.player.pause();
  try {
    await livePanel.listen(await describeServer(controller.signal), controller.signal, showModel);
  } catch (error) {
    if (controller.signal.aborted) return;
    setListening(null);
    showError(error);
  }
}

function setListening(controller) {
  listening?.abort();
  listening = controller;
  $("listen").textContent = controller ? "Stop listening" : "Listen live";
  $("listen").classList.toggle("recording", Boolean(controller));
}

function closeLive() {
  setListening(null);
  livePanel.close();
}

$("messages").append(progress.node, errorLine.node);
watchForFiles((file) => {
  closeLive();
  analyse(new Upload(file));
}, showError);
$("every").addEventListener("change", () => {
  if (analysis && !analysis.upload.isSent) return; // it will take the new length when its upload is over
  const upload = analysis?.upload ?? shown?.upload;
  if (upload) analyse(upload);
});
$("listen").addEventListener("click", () => (listening ? setListening(null) : listen()));
$("close-live").addEventListener("click", () => {
  closeLive();
  $("listen").focus();
});
window.addEventListener("pagehide", () => {
  cancelAnalysis();
  shown?.upload.delete();
});

describeServer().catch(showError);
