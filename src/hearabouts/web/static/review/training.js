// The button that retrains, and what becomes of it.

import { $, fillSlots, setText } from "./shared/dom.js";
import { duration } from "./shared/format.js";
import { Progress } from "./shared/messages.js";

export class TrainingView {
  #progress;
  #showsCommand = false;

  constructor(onStart, onCancel) {
    this.#progress = new Progress(onCancel);
    fillSlots($("training"), { progress: this.#progress.node });
    $("retrain").addEventListener("click", onStart);
  }

  show({ is_possible, has_data, command, run }) {
    const isRunning = run?.status === "running";
    setText($("training-note"), noteWords(is_possible, has_data));
    setText($("command"), command);
    if (!is_possible && !this.#showsCommand) $("by-hand").open = this.#showsCommand = true;
    $("by-hand").hidden = isRunning;
    $("retrain").hidden = !is_possible || isRunning;
    if (isRunning) this.#progress.show(`Training for ${duration(Math.floor(run.elapsed_s))}`);
    else this.#progress.hide();
    setText($("outcome"), outcomeWords(run));
    const lines = isRunning ? run.lines.slice(-1) : run?.status === "failed" ? run.lines.slice(-6) : [];
    $("training-log").hidden = !lines.length;
    setText($("training-log"), lines.join("\n"));
  }
}

function noteWords(isPossible, hasData) {
  const how = isPossible
    ? "Writes a new model folder, and goes on with that model's candidates."
    : "Training needs the [train] extra. Run this where it is installed, and review the new model.";
  return hasData ? how : `${how} It learns from the table alone, since no other data was given.`;
}

function outcomeWords(run) {
  const words = {
    done: `The new model is in ${run?.folder}.`,
    failed: "The training failed. The review goes on with the same model.",
    cancelled: "The training was cancelled.",
  };
  return words[run?.status] ?? "";
}
