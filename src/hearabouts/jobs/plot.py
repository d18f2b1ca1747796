"""`--plot`: a recording's spectrogram over a lane for each class."""

import io
import warnings
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from hearabouts.audio.chunks import Segmenter, cut
from hearabouts.audio.decode import native_blocks
from hearabouts.audio.spectrogram import Spectrogram, height_of
from hearabouts.errors import AudioError
from hearabouts.inference.prediction import Prediction
from hearabouts.jobs.inputs import Failures
from hearabouts.jobs.palette import colour
from hearabouts.jobs.request import Row
from hearabouts.jobs.tasks import Task
from hearabouts.text import one_line

_MOST_LANES = 24
_LANE_INCHES = 0.28
_TICKS_HZ = (0, 500, 2000, 4000, 8000, 16_000)
_UNSURE: dict[str, Any] = {"facecolor": "#eeeeee", "edgecolor": "#777777", "hatch": "////", "linewidth": 0}


class _Lane(NamedTuple):
    position: tuple[int, str]  # classes by name, then the other classes, background and silence
    title: str
    colour: str = "#999999"


_OTHERS = _Lane((1, ""), "(other classes)")
_WITHOUT_LABEL = {"background": _Lane((2, ""), "(background)", "#cccccc"), "silent": _Lane((3, ""), "(silent)")}
_NOTHING = _Lane((4, ""), "(no events)")


def draw_timeline(rows: Sequence[Row], task: Task[Row], image_format: str, failures: Failures) -> bytes:
    """Draw the segments or the events of one recording. If that has vanished, its spectrogram stays empty."""
    model, answers = task.model, [answer for row in rows for answer in task.answers_in(row)]
    name, end_s = rows[0].file or "", rows[-1].end_s
    unit, unit_s = _time_unit(end_s)
    lanes = _rows_by_lane(answers, model.labels, task.labels_to_draw)
    lanes_inches = _LANE_INCHES * len(lanes)

    figure = Figure(figsize=(12, 3.6 + lanes_inches), dpi=130, layout="constrained")
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[2.4, 0.2 + lanes_inches])
    top.imshow(
        _spectrogram(name, model.sample_rate, failures).pixels(), aspect="auto", extent=(0, end_s / unit_s, 0, 1)
    )
    ticks = frequency_ticks(model.sample_rate)
    top.set_yticks([height_of(hertz, model.sample_rate) for hertz in ticks], [f"{hertz / 1000:g}" for hertz in ticks])
    top.set_ylabel("kHz")
    started = f"   started {rows[0].time.isoformat(' ')}" if rows[0].time else ""
    top.set_title(one_line(Path(name).name) + started, loc="left", parse_math=False)
    _draw_lanes(bottom, lanes, unit_s)
    bottom.set_xlabel(unit)
    if any(answer.status == "unsure" for answer in answers):
        unsure = Patch(label="unsure: only the best guess", **_UNSURE)
        figure.legend(handles=[unsure], loc="outside lower right", frameon=False)

    image = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a script that the font lacks is drawn as boxes
        figure.savefig(image, format=image_format)
    return image.getvalue()


def frequency_ticks(sample_rate: int) -> list[float]:
    """Round frequencies that keep clear of the highest one, and that one."""
    highest = sample_rate / 2
    return [*(hertz for hertz in _TICKS_HZ if hertz < 0.8 * highest), highest]


def _time_unit(length_s: float) -> tuple[str, int]:
    for unit, unit_s in (("hours", 3600), ("minutes", 60)):
        if length_s > 5 * unit_s:
            return unit, unit_s
    return "seconds", 1


def _spectrogram(name: str, sample_rate: int, failures: Failures) -> Spectrogram:
    spectrogram = Spectrogram()
    blocks = native_blocks(Path(name), name, note=lambda _: None)  # predicting gave the notes
    try:
        for chunk in cut(blocks, Segmenter(sample_rate)):
            spectrogram.add(chunk.samples)
    except AudioError as error:
        failures.add(name, error)
    return spectrogram


def _rows_by_lane(rows: Sequence[Prediction], labels: list[str], wanted: list[str]) -> dict[_Lane, list[Prediction]]:
    """The most frequent classes get a lane each. If the `wanted` ones are few, they get one even if it stays empty."""
    frequent = Counter(label for row in rows for label in _labels_of(row)).most_common(_MOST_LANES)
    shown = wanted if 0 < len(wanted) <= _MOST_LANES else [label for label, _ in frequent]
    own_lanes = {label: _Lane((0, label), one_line(label)[:40], colour(labels.index(label))) for label in shown}
    lanes: dict[_Lane, list[Prediction]] = {lane: [] for lane in own_lanes.values()}
    for row in rows:
        for lane in {own_lanes.get(label, _OTHERS) for label in _labels_of(row)} or {_WITHOUT_LABEL[row.status]}:
            lanes.setdefault(lane, []).append(row)
    return {lane: lanes[lane] for lane in sorted(lanes)} or {_NOTHING: []}


def _draw_lanes(axes: Axes, lanes: dict[_Lane, list[Prediction]], unit_s: int) -> None:
    def bar(row: Prediction) -> tuple[float, float]:
        return row.start_s / unit_s, (row.end_s - row.start_s) / unit_s

    for index, (lane, rows) in enumerate(lanes.items()):
        band = (index - 0.4, 0.8)
        bars = [bar(row) for row in rows if row.status != "unsure"]
        axes.broken_barh(bars, band, color=lane.colour, linewidth=0.5)  # the outline keeps a short event visible
        axes.broken_barh([bar(row) for row in rows if row.status == "unsure"], band, **_UNSURE)
    axes.set_yticks(range(len(lanes)), [lane.title for lane in lanes], parse_math=False)
    axes.set_ylim(len(lanes) - 0.4, -0.6)
    axes.set_axisbelow(True)
    axes.grid(axis="y", color="#eeeeee")
    axes.spines[["top", "right"]].set_visible(False)


def _labels_of(row: Prediction) -> list[str]:
    return row.labels or ([row.label] if row.label else [])
