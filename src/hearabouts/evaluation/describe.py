"""Results as text."""

import statistics
from collections.abc import Iterable

from hearabouts.evaluation.describe_events import describe_events
from hearabouts.model.results import Interval, LeftOut, Metrics, Results
from hearabouts.text import counted, one_line, percent, table

_LEFT_OUT: dict[LeftOut, str] = {
    "seen": "that the model was trained or selected on",
    "seen_group": "from groups or recordings that the model was trained on",
    "silent": "of digital silence",
    "unreadable": "that cannot be read",
}


def describe(results: Results, by_member: bool = False, events_first: bool = False) -> str:
    parts = [_describe_clips(results, by_member)]
    if results.events:
        parts.insert(0 if events_first else 1, describe_events(results.events))
    return "\n\n".join(parts)


def _describe_clips(results: Results, by_member: bool) -> str:
    parts = [metrics_table("class", results.by_class.items())]
    if results.by_device:
        parts.append(metrics_table("device", device_rows(results)))
    if results.folds:
        values = [main_value(fold) for fold in results.folds.values()]
        mean, deviation = percent(statistics.mean(values)), 100 * statistics.stdev(values)
        parts.append(metrics_table("fold", results.folds.items()))
        parts.append(f"Mean of the folds {mean}, standard deviation {deviation:.1f}.")
    if by_member:
        parts.append(metrics_table("member", member_rows(results)))
    return "\n\n".join([*parts, "\n".join(map(one_line, [headline(results), *remarks(results)]))])


def main_value(metrics: Metrics) -> float:
    """The accuracy, or for multi-label data the mean average precision."""
    return metrics.accuracy or metrics.mean_average_precision or 0.0


def headline(results: Results) -> str:
    name = "Mean average precision" if results.accuracy is None else "Accuracy"
    mark = " (optimistic)" if results.optimistic else ""
    interval = _range(results.accuracy_interval or results.mean_average_precision_interval)
    return (
        f"{name} {percent(main_value(results))}{mark}, 95 % interval {interval} %, "
        f"on {counted(results.clips, 'clip')}: {results.split}."
    )


def remarks(results: Results) -> list[str]:
    """The sentences that must stand beside the headline."""
    left_out = [
        f"Left out: {counted(count, 'clip')} {_LEFT_OUT[why]}." for why, count in results.left_out.items() if count
    ]
    return [*left_out, *results.caveats]


def device_rows(results: Results) -> list[tuple[str, Metrics]]:
    def title(device: str) -> str:
        if device in results.unheard_devices:
            return f"{device} (unheard)"
        return device or "(no device)"

    return [(title(device), metrics) for device, metrics in results.by_device.items()]


def member_rows(results: Results) -> list[tuple[str, Metrics]]:
    """Each member, and then the ensemble. A single member is the whole model, and takes one row."""

    def title(name: str) -> str:
        epoch = results.epochs.get(name)
        return f"{name} (epoch {epoch})" if epoch else name

    if len(results.members) == 1:
        return [(title(name), results) for name in results.members]
    return [*((title(name), metrics) for name, metrics in results.members.items()), ("ensemble", results)]


def metrics_table(title: str, rows: Iterable[tuple[str, Metrics]]) -> str:
    cells = [(name, _cells(metrics)) for name, metrics in rows]
    if not cells:
        return f"No {title} has any clips."
    return table([[title, *cells[0][1]], *([name, *row.values()] for name, row in cells)])


def _cells(metrics: Metrics) -> dict[str, str]:
    if metrics.accuracy is None:
        main = {"mean average precision": percent(metrics.mean_average_precision)}
    else:
        main = {
            "accuracy": percent(metrics.accuracy),
            "95 % interval": _range(metrics.accuracy_interval),
            "class mean": percent(metrics.macro_accuracy),
        }
    return {"clips": str(metrics.clips), **main, "log loss": f"{metrics.log_loss:.3f}"}


def _range(interval: Interval | None) -> str:
    return f"{100 * interval[0]:.1f} to {100 * interval[1]:.1f}" if interval else "-"
