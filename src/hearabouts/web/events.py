"""The events of an upload, within the server's limit on their number."""

import io
from collections.abc import Iterator, Mapping

from fastapi import HTTPException

from hearabouts.inference.model import Model
from hearabouts.inference.recording import Recording
from hearabouts.inference.search import SearchedSpan, search_spans
from hearabouts.jobs.formats import format_named

_MOST_EVENTS = 10_000


def search(model: Model, recording: Recording, thresholds: Mapping[str, float]) -> Iterator[SearchedSpan]:
    """The recording must be cut by `model.sliding`."""
    count = 0
    for span in search_spans(model.scan([recording]), model.labels, thresholds, model.sliding.hop_s):
        count += len(span.events)
        if count > _MOST_EVENTS:
            raise HTTPException(
                413, f"The recording has more than the limit of {_MOST_EVENTS} events. Use 'hearabouts detect' for it."
            )
        yield span


def events_as_text(spans: list[SearchedSpan], model: Model, format_name: str) -> str:
    text = io.StringIO()
    format_named(format_name).write_events(spans, model, text)
    return text.getvalue()
