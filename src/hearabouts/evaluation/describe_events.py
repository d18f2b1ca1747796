"""Event results as text."""

from hearabouts.evaluation.matching import MOST_EXCESS_S
from hearabouts.model.results import EventMetrics, EventResults, Interval, LeftOut
from hearabouts.progress import duration
from hearabouts.text import counted, one_line, percent, table

_LEFT_OUT: dict[LeftOut, str] = {
    "seen": "that the model learnt from",
    "seen_group": "from groups or recordings that the model learnt from",
    "unreadable": "that cannot be read",
}


def describe_events(results: EventResults) -> str:
    headings = ["class", "found", "missed", "false", "precision", "recall", "F1", "false alarms per hour"]
    rows = [[label, *_cells(metrics)] for label, metrics in results.by_class.items()]
    if len(rows) > 1:
        rows.append(["(all)", *_cells(results)])
    sentences = [events_headline(results), on_rule(results), on_intervals(results), *events_remarks(results)]
    return "\n\n".join([table([headings, *rows]), "\n".join(map(one_line, sentences))])


def events_headline(results: EventResults) -> str:
    mark = " (optimistic)" if results.optimistic else ""
    f1 = ""
    if results.f1_interval:
        low, high = results.f1_interval
        f1 = f"F1 {percent(results.f1)}{mark}, 95 % interval {100 * low:.1f} to {100 * high:.1f} %. "
    return (
        f"Events: {f1}Found {results.found:,} of {results.found + results.missed:,}, with "
        f"{counted(results.false, 'false alarm')}, in {duration(3600 * results.hours)} of "
        f"{counted(results.recordings, 'recording')}."
    )


def on_rule(results: EventResults) -> str:
    if results.iou is None:
        return f"A detection is right if it overlaps an event of its class, and is at most {MOST_EXCESS_S:g} s longer."
    return f"A detection is right if its intersection over union with an event of its class is {results.iou:g} or more."


def on_intervals(results: EventResults) -> str:
    units = f"The 95 % intervals take {counted(results.units, results.unit)} as independent"
    return f"{units}." if results.unit == "group" else f"{units}: other places and days may differ by more."


def events_remarks(results: EventResults) -> list[str]:
    """The sentences that must stand beside the headline."""
    left_out = [
        f"Left out: {duration(3600 * hours)} of audio {_LEFT_OUT[why]}."
        for why, hours in results.left_out_hours.items()
        if hours
    ]
    return [*left_out, *results.caveats]


def _cells(metrics: EventMetrics) -> list[str]:
    low, high = metrics.false_per_hour_interval
    return [
        *map(str, (metrics.found, metrics.missed, metrics.false)),
        _fraction(metrics.precision, metrics.precision_interval),
        _fraction(metrics.recall, metrics.recall_interval),
        _fraction(metrics.f1, metrics.f1_interval),
        f"{metrics.false_per_hour:.1f} ({low:.1f} to {high:.1f})",
    ]


def _fraction(value: float | None, interval: Interval | None) -> str:
    if value is None or interval is None:
        return "-"
    return f"{100 * value:.0f} % ({100 * interval[0]:.0f} to {100 * interval[1]:.0f})"
