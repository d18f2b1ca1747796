"""A first run that needs no recordings and no download."""

import shlex
from pathlib import Path
from typing import TextIO

from hearabouts.demo.scenes import write_scenes
from hearabouts.errors import HearaboutsError, require
from hearabouts.evaluation.evaluate import evaluate
from hearabouts.evaluation.summary import summary
from hearabouts.jobs import formats
from hearabouts.progress import log
from hearabouts.training.api import train

SYNTHETIC = "The demo's sound is synthetic. Its results show that the code works, and nothing about real recordings."


def run_demo(folder: Path, minutes: float, out: TextIO) -> None:
    require("torch", "train", "The demo")
    data, path, marker = folder / "data", folder / "model", folder / "SYNTHETIC.txt"
    if (data.exists() or path.exists()) and not marker.exists():
        raise HearaboutsError(f"{folder} has a 'data' or 'model' that the demo did not make. Choose another folder.")
    log.info("Generating scenes in %s. %s", data, SYNTHETIC)
    folder.mkdir(parents=True, exist_ok=True)
    marker.write_text(SYNTHETIC + "\n")
    write_scenes(data)
    model = train(data, path, "paper", minutes=minutes, overwrite=True)
    print(summary(model.card), file=out)

    def show(*command: object) -> None:
        print(f"\n$ {shlex.join(['hearabouts', *map(str, command)])}", file=out, flush=True)

    show("evaluate", path, data)
    evaluation = evaluate(model, data)
    print(evaluation, file=out)
    clip = evaluation.scored.sounds[0].clip.path
    show("predict", path, clip)
    formats.write([model.predict(clip)], model, "table", out)
    print(f"\n{SYNTHETIC}", file=out)
