"""All that differs between a `predict` job and a `detect` job."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Protocol, TextIO

from hearabouts.inference.model import Model
from hearabouts.inference.prediction import Prediction
from hearabouts.inference.search import SearchedSpan
from hearabouts.jobs import notes
from hearabouts.jobs.formats import Format
from hearabouts.jobs.journal import PredictionCodec, RowCodec, SpanCodec
from hearabouts.jobs.request import DetectionRequest, PredictionRequest, Request, Row
from hearabouts.jobs.tally import EventTally, Summary, Tally
from hearabouts.jobs.timeline import TimelineSettings, refine


class Task(Protocol[Row]):
    @property
    def model(self) -> Model: ...

    @property
    def request(self) -> Request[Row]: ...

    @property
    def codec(self) -> RowCodec[Row]: ...

    @property
    def options(self) -> Mapping[str, object]:
        """The settings that decide the rows, under the user's words for them."""

    @property
    def labels_to_draw(self) -> list[str]:
        """The classes whose absence is a result too."""

    def new_summary(self) -> Summary[Row]: ...

    def prepared(self, rows: Iterable[Row]) -> Iterable[Row]:
        """The rows as the summary counts them and the clips are picked from them. Notes on them are logged."""

    def merged(self, rows: Iterable[Row]) -> Iterable[Row]:
        """The prepared rows as they are written and drawn."""

    def answers_in(self, row: Row) -> list[Prediction]:
        """What can be drawn, or saved as a clip."""

    def write(self, rows: Iterable[Row], row_format: Format, out: TextIO) -> None: ...


@dataclass(frozen=True)
class PredictionTask:
    model: Model
    timeline: TimelineSettings

    @property
    def request(self) -> PredictionRequest:
        return PredictionRequest(self.timeline.every_s, self.timeline.min_score)

    @property
    def codec(self) -> PredictionCodec:
        return PredictionCodec(self.model.card, self.timeline.min_score)

    @property
    def options(self) -> Mapping[str, object]:
        return {
            "--every": self.timeline.every_s,
            "--min-score": self.timeline.min_score,
            "--smooth": self.timeline.smooth,
            "--merge": self.timeline.merge,
        }

    @property
    def labels_to_draw(self) -> list[str]:
        return []

    def new_summary(self) -> Tally:
        return Tally()

    def prepared(self, rows: Iterable[Prediction]) -> Iterator[Prediction]:
        notes.on_smoothing(self.model.card, self.timeline.smooth)
        rows = notes.on_predictions(rows, self.model.card)
        return refine(rows, smooth=self.timeline.smooth, min_score=self.timeline.min_score)

    def merged(self, rows: Iterable[Prediction]) -> Iterator[Prediction]:
        return refine(rows, merge=self.timeline.merge)

    def answers_in(self, row: Prediction) -> list[Prediction]:
        return [row]

    def write(self, rows: Iterable[Prediction], row_format: Format, out: TextIO) -> None:
        row_format.write(rows, self.model, out)


@dataclass(frozen=True)
class DetectionTask:
    model: Model
    thresholds: Mapping[str, float]  # of the classes to look for

    @property
    def request(self) -> DetectionRequest:
        return DetectionRequest(self.thresholds)

    @property
    def codec(self) -> SpanCodec:
        return SpanCodec()

    @property
    def options(self) -> Mapping[str, object]:
        return {"--only or --threshold": self.thresholds, "window": self.model.sliding}

    @property
    def labels_to_draw(self) -> list[str]:
        return list(self.thresholds)

    def new_summary(self) -> EventTally:
        return EventTally(list(self.thresholds))

    def prepared(self, rows: Iterable[SearchedSpan]) -> Iterator[SearchedSpan]:
        return notes.on_search(rows, self.model.card)

    def merged(self, rows: Iterable[SearchedSpan]) -> Iterable[SearchedSpan]:
        return rows

    def answers_in(self, row: SearchedSpan) -> list[Prediction]:
        return row.as_predictions()

    def write(self, rows: Iterable[SearchedSpan], row_format: Format, out: TextIO) -> None:
        row_format.write_events(rows, self.model, out)
