"""The timeline of an upload, within the server's limit on the number of segments."""

import io
from collections.abc import Iterator

from fastapi import HTTPException

from hearabouts.inference.model import Model
from hearabouts.inference.prediction import Prediction
from hearabouts.inference.recording import Recording
from hearabouts.jobs import formats
from hearabouts.jobs.timeline import natural_segment

_MOST_SEGMENTS = 7200
_MOST_SCORES = 1_000_000
_USUAL_SEGMENTS = 600  # without `every`, segments are made long enough to stay under this number


def segment_length(model: Model, stated_s: float, every_s: float | None) -> float:
    """The length that was asked for, or else one that suits the model and the recording."""
    every_s = every_s or natural_segment(model, stated_s, min(_USUAL_SEGMENTS, _most_segments(model) - 1))
    _check_count(model, stated_s / every_s)
    return every_s


def predict_segments(model: Model, recording: Recording, min_score: float | None) -> Iterator[Prediction]:
    for count, row in enumerate(model.answer([recording], min_score), 1):
        _check_count(model, count)  # a header can understate the length
        yield row


def as_text(rows: list[Prediction], model: Model, format_name: str) -> str:
    text = io.StringIO()
    formats.write(rows, model, format_name, text)
    return text.getvalue()


def _most_segments(model: Model) -> int:
    return min(_MOST_SEGMENTS, _MOST_SCORES // len(model.card.labels))


def _check_count(model: Model, segments: float) -> None:
    if segments > _most_segments(model):
        raise HTTPException(413, f"That is more than the limit of {_most_segments(model)} segments. Make them longer.")
