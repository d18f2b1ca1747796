"""What a job asks of a model for each recording. A request is all that a cluster's worker needs to know."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

from hearabouts.audio.files import is_there
from hearabouts.errors import AudioError
from hearabouts.inference.model import Model, OnError
from hearabouts.inference.prediction import Prediction
from hearabouts.inference.search import SearchedSpan

# A job's rows cover each recording in order, and their number does not depend on their scores.
Row = TypeVar("Row", Prediction, SearchedSpan)


class Request(Protocol[Row]):
    @property
    def title(self) -> str:
        """Of the progress bar."""

    def rows(self, model: Model, names: Sequence[str], on_error: OnError, skip: Mapping[str, int]) -> Iterator[Row]:
        """`skip` gives, by file, the number of rows that are already done."""

    def renamed(self, row: Row, name: str) -> Row:
        """The row, as one of the recording `name`."""


@dataclass(frozen=True)
class PredictionRequest:
    every_s: float | None = None
    min_score: float | None = None
    embed: bool = False

    @property
    def title(self) -> str:
        return "Embedding" if self.embed else "Predicting"

    def rows(
        self, model: Model, names: Sequence[str], on_error: OnError, skip: Mapping[str, int]
    ) -> Iterator[Prediction]:
        for row in model.predict_files(
            names, self.every_s, min_score=self.min_score, on_error=on_error, embed=self.embed, skip=skip
        ):
            yield replace(row, members={})  # no format writes them, and the journal's rows have none

    def renamed(self, row: Prediction, name: str) -> Prediction:
        return replace(row, file=name)


@dataclass(frozen=True)
class DetectionRequest:
    thresholds: Mapping[str, float]  # of the classes to look for
    title = "Detecting"

    def rows(
        self, model: Model, names: Sequence[str], on_error: OnError, skip: Mapping[str, int]
    ) -> Iterator[SearchedSpan]:
        """Skipped spans are searched too, since an event that started in one of them may still be open."""
        spans = model.search_files(names, self.thresholds, on_error)
        for name, own in itertools.groupby(spans, lambda span: span.file or ""):
            yield from itertools.islice(own, skip.get(name, 0), None)

    def renamed(self, row: SearchedSpan, name: str) -> SearchedSpan:
        return replace(row, file=name, events=[replace(event, file=name) for event in row.events])


def run_here(
    model: Model, names: Sequence[str], request: Request[Row], on_error: OnError, skip: Mapping[str, int]
) -> Iterator[Row]:
    if any(map(is_there, names)):
        return request.rows(model, names, on_error, skip)
    # The model would take these for a mistyped command, but they are a job's files that have vanished.
    for name in names:
        on_error(name, AudioError(f"{name}: no such file"))
    return iter(())
