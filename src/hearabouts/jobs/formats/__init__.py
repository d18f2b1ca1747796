"""The formats that predictions and events are written in. To add one, write its module and list it below.

The command line reads that list at start-up, so these modules import nothing heavy.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from hearabouts.errors import UsageError, suggest
from hearabouts.jobs.formats import audacity, csv, jsonl, raven, table
from hearabouts.jobs.formats.base import Format

if TYPE_CHECKING:
    from hearabouts.inference.model import Model
    from hearabouts.inference.prediction import Prediction

FORMATS = {each.name: each for each in (table.FORMAT, csv.FORMAT, jsonl.FORMAT, audacity.FORMAT, raven.FORMAT)}


def write(rows: Iterable["Prediction"], model: "Model", name: str, out: TextIO) -> None:
    """Write each of the model's rows as it comes."""
    format_named(name).write(rows, model, out)


def format_named(name: str) -> Format:
    if name not in FORMATS:
        raise UsageError(f"There is no format '{name}'. {suggest(name, FORMATS)}")
    return FORMATS[name]


def format_for(path: Path | None) -> Format:
    """The format that a file's name asks for, or else the table."""
    name = path.name.lower() if path else ""
    return next((each for each in FORMATS.values() if name.endswith(each.suffixes)), table.FORMAT)
