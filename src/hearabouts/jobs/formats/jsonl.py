"""JSON Lines: an object for each row."""

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, TextIO

from hearabouts.jobs.formats.base import Format

if TYPE_CHECKING:
    from hearabouts.inference.model import Model
    from hearabouts.inference.prediction import Prediction


def _write(rows: Iterable["Prediction"], model: "Model", out: TextIO) -> None:
    import msgspec.json  # it writes floats many times as fast as `json` does

    for row in rows:
        try:
            line = msgspec.json.format(msgspec.json.encode(row.to_dict()), indent=0).decode()
        except UnicodeEncodeError:  # a name that is not valid Unicode, which only `json` escapes
            line = json.dumps(row.to_dict())
        out.write(line + "\n")


FORMAT = Format("jsonl", _write, suffixes=(".jsonl", ".json"))
