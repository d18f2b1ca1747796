"""The generated recordings that the tutorials use."""

from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

from hearabouts.demo.forest import write_forest
from hearabouts.demo.scenes import write_scenes, write_walk
from hearabouts.errors import HearaboutsError

SYNTHETIC = "The demo's sound is synthetic. Its results show that the code works, and nothing about real recordings."
CONTENTS = {
    "scenes": "clips of five scenes, in the layout of the TAU data set",
    "walk.wav": "one recording that passes through four of the scenes",
    "examples": "three calls of an owl",
    "site": "field recordings that are mostly background",
    "sd-card": "field recordings in which to count the owl's calls",
    "answers": "the true times of the calls on the SD card",
    "annotated": "field recordings of other nights, with every call labelled",
}


def claim(folder: Path, names: Iterable[str]) -> None:
    """Mark the folder as the demo's, unless writing `names` in it would replace something of the user's."""
    marker = folder / "SYNTHETIC.txt"
    taken = [name for name in names if (folder / name).exists()]
    if taken and not marker.exists():
        raise HearaboutsError(f"{folder} has a '{taken[0]}' that the demo did not make. Choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    marker.write_text(SYNTHETIC + "\n")


def write_recordings(demo_folder: Path, out: TextIO) -> None:
    folder = demo_folder / "tutorial"
    claim(folder, CONTENTS)
    write_scenes(folder / "scenes", places=8, clips=3)
    write_walk(folder / "walk.wav")
    write_forest(folder)
    print(f"The recordings are in {folder}.", file=out)
    for name, description in CONTENTS.items():
        print(f"  {name:<11}{description}", file=out)
    print(SYNTHETIC, file=out)
