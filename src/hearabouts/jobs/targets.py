"""Refusing, before any work, outputs that cannot be written or that would destroy something of the user's."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from hearabouts.audio.files import is_audio
from hearabouts.data.formats.annotations import PREDICTED, label_format
from hearabouts.data.formats.sheets import read_sheet
from hearabouts.data.formats.tables import COLUMNS
from hearabouts.errors import HearaboutsError, UsageError
from hearabouts.model.card import CARD

_OUR_COLUMNS = {"ours": ["leveldbfs", "predicted"]}
_LARGEST_LOOKED_AT = 8 << 20


def check_outputs(
    outputs: Iterable[Path | None],
    inputs: Sequence[str | Path] = (),
    model: Path | None = None,
    ours: Path | None = None,
) -> None:
    """`ours` is an output that is known to be from an earlier run, or that may be a folder."""
    paths = [path for path in outputs if path]
    if len({path.resolve() for path in paths}) < len(paths):
        raise UsageError("Two outputs have the same name.")
    for path in paths:
        folder = path.absolute().parent
        if not folder.is_dir():
            raise HearaboutsError(f"There is no folder {path.parent} to write {path.name} in.")
        if not os.access(path if path.exists() else folder, os.W_OK):
            raise HearaboutsError(f"{path} cannot be written: permission denied.")
        if (model and path.resolve().is_relative_to(model.resolve())) or _is_model(folder):
            raise UsageError(f"{path} lies in a model folder, which is never written to. Choose another place.")
        if is_audio(path) or path.suffix.lower() == ".xlsx":
            raise UsageError(f"{path} is the name of a recording or a workbook. Choose another name for the output.")
        if path == ours:
            continue
        if path.is_dir():
            raise UsageError(f"{path} is a folder. Name a file.")
        if path.is_file() and any(Path(name).exists() and path.samefile(name) for name in inputs):
            raise UsageError(f"{path} is one of the inputs. Choose another name for the output.")
        if path.is_file() and _holds_labels(path):
            raise UsageError(
                f"{path} holds labels, which may be your own work. Choose another name, or delete it first."
            )


def _is_model(folder: Path) -> bool:
    return (folder / CARD).is_file() and any(folder.glob("*.onnx"))


def _holds_labels(path: Path) -> bool:
    if label_format(path):
        return PREDICTED not in path.name
    with suppress(HearaboutsError):
        if path.stat().st_size <= _LARGEST_LOOKED_AT:
            return "ours" not in read_sheet(path, COLUMNS | _OUR_COLUMNS, ["file", "label"]).headings
    return False
