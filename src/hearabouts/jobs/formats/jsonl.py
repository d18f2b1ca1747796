"""JSON Lines: an object for each row."""

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, TextIO

from hearabouts.jobs.formats.base import Format

if TYPE_CHECKING:
    from hearabouts.inference.events import Event
    from hearabouts.inference.model import Model
    from hearabouts.inference.prediction import Prediction
    from hearabouts.inference.search import SearchedSpan


def _write(rows: Iterable["Prediction | Event"], model: "Model", out: TextIO) -> None:
    import msgspec.json  # it writes floats many times as fast as `json` does

    for row in rows:
        try:
            line = msgspec.json.format(msgspec.json.encode(row.to_dict()), indent=0).decode()
        except UnicodeEncodeError:  # a name that is not valid Unicode, which only `json` escapes
            line = json.dumps(row.to_dict())
        out.write(line + "\n")


def _write_events(spans: Iterable["SearchedSpan"], model: "Model", out: TextIO) -> None:
    _write((event for span in spans for event in span.events), model, out)


FORMAT = Format("jsonl", _write, _write_events, suffixes=(".jsonl", ".json"))
