"""A first run that needs no recordings and no download."""

import shlex
from pathlib import Path
from typing import TextIO

from hearabouts.demo.recordings import SYNTHETIC, claim
from hearabouts.demo.scenes import write_scenes
from hearabouts.errors import require
from hearabouts.evaluation.evaluate import evaluate
from hearabouts.evaluation.summary import summary
from hearabouts.jobs import formats
from hearabouts.progress import log
from hearabouts.training.api import train


def run_demo(folder: Path, minutes: float, out: TextIO) -> None:
    require("torch", "train", "The demo")
    data, path = folder / "data", folder / "model"
    claim(folder, [data.name, path.name])
    log.info("Generating scenes in %s. %s", data, SYNTHETIC)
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
