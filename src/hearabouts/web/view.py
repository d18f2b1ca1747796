"""What the page shows of a model and of a recording, as JSON."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Literal, get_args

import numpy as np
from fastapi import Request

from hearabouts.audio.chunks import CHUNK_S, Chunk, Segments
from hearabouts.audio.spectrogram import Spectrogram
from hearabouts.errors import AudioError
from hearabouts.inference.model import Model
from hearabouts.inference.prediction import Prediction
from hearabouts.inference.recording import Recording
from hearabouts.jobs.palette import colour
from hearabouts.jobs.timeline import natural_segment, refine
from hearabouts.web.events import events_as_text, search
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
        "is_detector": model.card.is_detector,
        "thresholds": model.card.thresholds,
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
        recording = _drawn_on(spectrogram, upload, model.sample_rate, every_s, request)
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


def event_view_of(
    model: Model,
    upload: Upload,
    thresholds: Mapping[str, float],
    request: Request,
    on_progress: Callable[[float], None],
) -> dict[str, Any]:
    """`view_of` with events in the place of segments. They are in the order in which they start."""
    spectrogram = Spectrogram(_SPECTROGRAM_COLUMNS)
    spans = []
    try:
        recording = _drawn_on(spectrogram, upload, model.sample_rate, model.sliding, request)
        for span in search(model, recording, thresholds):
            spans.append(span)
            on_progress(span.end_s)
    except AudioError as error:
        return {"detail": str(error)}
    events = sorted((event for span in spans for event in span.events), key=lambda event: event.start_s)
    return {
        "model": describe_model(model),
        "duration_s": spans[-1].end_s,
        "thresholds": thresholds,
        "spectrogram": spectrogram.data_url(),
        "events": [event.to_dict() for event in events],
        "downloads": {name: events_as_text(spans, model, name) for name in get_args(Format)},
    }


def _drawn_on(spectrogram: Spectrogram, upload: Upload, rate: int, segments: Segments, request: Request) -> Recording:
    """A recording that fills the spectrogram as it is read, so that the upload is decoded once."""
    recording = upload.recording(rate, segments, request)
    return replace(recording, chunks=_added_to(spectrogram, recording.chunks, CHUNK_S * rate))


def _added_to(spectrogram: Spectrogram, chunks: Iterable[Chunk], batch_samples: int) -> Iterator[Chunk]:
    """Samples that chunks share are added once. They go in batches, because each addition copies the spectrogram."""
    batch = []
    added = end = 0
    for chunk in chunks:
        batch.append(chunk.samples[end - chunk.start :])
        end = chunk.start + len(chunk.samples)
        if end - added >= batch_samples:
            spectrogram.add(np.concatenate(batch))
            batch, added = [], end
        yield chunk
    if batch:
        spectrogram.add(np.concatenate(batch))


def _shown(row: Prediction) -> dict[str, Any]:
    """The prediction with its best `scores` as table rows: a label, the ensemble's score, and each member's."""
    best = sorted(row.scores, key=lambda label: -row.scores[label])[: max(_SHOWN_CLASSES, len(row.labels or ()))]
    scores = [[label, row.scores[label], *(member[label] for member in row.members.values())] for label in best]
    return row.to_dict() | {"scores": scores, "unsure_because": _unsure_because(row)}


def _unsure_because(row: Prediction) -> Literal["unfamiliar", "low_score"] | None:
    if row.status != "unsure":
        return None
    return "unfamiliar" if row.familiarity is not None and row.familiarity < 0 else "low_score"
