"""What the page shows of a model and of a recording, as JSON."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, Literal, get_args

from fastapi import Request

from hearabouts.audio.chunks import Chunk
from hearabouts.audio.spectrogram import Spectrogram
from hearabouts.errors import AudioError
from hearabouts.inference.model import Model
from hearabouts.inference.prediction import Prediction
from hearabouts.jobs.palette import colour
from hearabouts.jobs.timeline import natural_segment, refine
from hearabouts.web.settings import Format, ViewSettings
from hearabouts.web.timelines import as_text, predict_segments, segment_length
from hearabouts.web.uploads import Upload

_SHOWN_CLASSES = 5
_SPECTROGRAM_COLUMNS = 2000


def describe_model(model: Model) -> dict[str, Any]:
    return {
        "name": model.path.name,
        "labels": model.labels,
        "colours": [colour(index) for index in range(len(model.labels))],
        "multi_label": model.multi_label,
        "sample_rate": model.sample_rate,
        "members": [member.name for member in model.card.members],
        "window_s": natural_segment(model, 0),
    }


def view_of(
    model: Model,
    upload: Upload,
    settings: ViewSettings,
    request: Request,
    on_progress: Callable[[float], None] | None = None,
) -> dict[str, Any]:
    """`on_progress` receives the seconds that are done."""
    spectrogram = Spectrogram(_SPECTROGRAM_COLUMNS)
    rows = []
    try:
        every_s = segment_length(model, upload.seconds, settings.every)
        recording = upload.recording(model.sample_rate, every_s, request)
        recording = replace(recording, chunks=_added_to(spectrogram, recording.chunks))
        for row in predict_segments(model, recording, settings.min_score):
            rows.append(row)
            if on_progress:
                on_progress(row.end_s)
    except AudioError as error:  # an ordinary outcome to show, not a failed request for the browser's console
        return {"detail": str(error)}
    return {
        # An open page can outlive its server, so each result names the model that it comes from.
        "model": describe_model(model),
        "every_s": every_s,
        "spectrogram": spectrogram.data_url(),
        "predictions": [_shown(row) for row in rows],
        "segments": [_shown(row) for row in refine(rows, merge=True)],
        "downloads": {name: as_text(rows, model, name) for name in get_args(Format)},
    }


def _added_to(spectrogram: Spectrogram, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    for chunk in chunks:
        spectrogram.add(chunk.samples)
        yield chunk


def _shown(row: Prediction) -> dict[str, Any]:
    """The prediction with its best `scores` as table rows: a label, the ensemble's score, and each member's."""
    best = sorted(row.scores, key=lambda label: -row.scores[label])[: max(_SHOWN_CLASSES, len(row.labels or ()))]
    scores = [[label, row.scores[label], *(member[label] for member in row.members.values())] for label in best]
    return row.to_dict() | {"scores": scores, "unsure_because": _unsure_because(row)}


def _unsure_because(row: Prediction) -> Literal["unfamiliar", "low_score"] | None:
    if row.status != "unsure":
        return None
    return "unfamiliar" if row.familiarity is not None and row.familiarity < 0 else "low_score"
