"""Measured results as plain, typed values. A model's card stores them, and `evaluate --json` prints them."""

from typing import Any, Literal

from msgspec import Struct

from hearabouts.data import SplitKind
from hearabouts.schema import to_plain

Interval = tuple[float, float]
LeftOut = Literal["seen", "seen_group", "silent", "unreadable"]
EventUnit = Literal["group", "recording", "block"]


class Metrics(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Metrics as fractions, with 95 % intervals. Multi-label data has `mean_average_precision` and no accuracies."""

    clips: int
    log_loss: float
    accuracy: float | None = None
    macro_accuracy: float | None = None  # the mean of the classes' accuracies
    mean_average_precision: float | None = None
    calibration_error: float | None = None
    accuracy_interval: Interval | None = None
    macro_accuracy_interval: Interval | None = None
    mean_average_precision_interval: Interval | None = None
    log_loss_interval: Interval | None = None

    @property
    def selection_metric(self) -> float:
        """What checkpoints are chosen by. Every class counts the same in it."""
        return self.macro_accuracy or self.mean_average_precision or 0.0

    @property
    def rank(self) -> tuple[float, float]:
        """Higher is better. The log loss breaks ties."""
        return round(self.selection_metric, 9), -self.log_loss

    def to_dict(self) -> dict[str, Any]:
        return to_plain(self)


class EventMetrics(Struct, frozen=True, kw_only=True):
    """Fractions, counts and 95 % intervals. An undefined fraction, such as precision with no detection, is None."""

    precision: float | None
    recall: float | None
    f1: float | None
    false_per_hour: float
    found: int
    missed: int
    false: int
    precision_interval: Interval | None
    recall_interval: Interval | None
    f1_interval: Interval | None
    false_per_hour_interval: Interval


class EventResults(EventMetrics, frozen=True, kw_only=True):
    """The metrics of all classes' events together, their breakdown by class, and the conditions of the measurement."""

    by_class: dict[str, EventMetrics]
    thresholds: dict[str, float]
    iou: float | None  # the least intersection over union, where that was the rule
    hours: float  # that were counted
    recordings: int
    unit: EventUnit  # what the intervals take as independent
    units: int
    left_out_hours: dict[LeftOut, float]
    optimistic: bool
    caveats: list[str]


class Results(Metrics, frozen=True, kw_only=True):
    """The ensemble's metrics, their breakdowns, and the conditions of the measurement."""

    members: dict[str, Metrics]
    by_class: dict[str, Metrics]
    by_device: dict[str, Metrics]
    split: str  # how the clips were chosen, in words
    split_kind: SplitKind
    optimistic: bool  # whether one of the caveats means that the metrics may be too good
    caveats: list[str]
    unheard_devices: list[str]  # recording devices that the model was not trained on
    left_out: dict[LeftOut, int]
    folds: dict[str, Metrics] = {}  # from `crossval`
    epochs: dict[str, int | None] = {}  # the checkpoint of each member, in a card; None for a frozen member
    events: EventResults | None = None  # from recordings that are annotated with events
