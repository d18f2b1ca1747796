"""`predict --plot`: a recording's spectrogram over a lane for each class."""

import warnings
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from hearabouts.audio.pieces import pieces
from hearabouts.audio.resample import decode
from hearabouts.audio.spectrogram import Spectrogram, height_of
from hearabouts.errors import AudioError
from hearabouts.inference.prediction import Prediction
from hearabouts.jobs.palette import colour
from hearabouts.storage import replacing
from hearabouts.text import one_line

_MOST_LANES = 24
_OTHERS, _SILENT = ("other classes",), ("silent",)  # tuples, so that no label can be mistaken for them
_UNSURE: dict[str, Any] = {"facecolor": "#eeeeee", "edgecolor": "#777777", "hatch": "////", "linewidth": 0}


def draw_timeline(rows: Sequence[Prediction], labels: Sequence[str], path: Path) -> None:
    """Draw the stretches of one recording."""
    name, end = rows[0].file or "", rows[-1].end_s
    picture = Spectrogram()
    with suppress(AudioError):  # the job has named it already
        for piece in pieces(decode(Path(name))):
            picture.add(piece.samples)
    unit, seconds = next(
        pair for pair in (("hours", 3600), ("minutes", 60), ("seconds", 1)) if end > 5 * pair[1] or pair[1] == 1
    )

    shown = dict(Counter(label for row in rows for label in _heard(row)).most_common(_MOST_LANES))
    bars: dict[tuple[str | tuple[str], bool], list[tuple[float, float]]] = {}
    for row in rows:
        for lane in [label if label in shown else _OTHERS for label in _heard(row)] or [_SILENT]:
            bar = (row.start_s / seconds, (row.end_s - row.start_s) / seconds)
            bars.setdefault((lane, row.status == "unsure"), []).append(bar)
    lanes = [lane for lane in (*sorted(shown), _OTHERS, _SILENT) if (lane, True) in bars or (lane, False) in bars]

    figure = Figure(figsize=(12, 3.6 + 0.28 * len(lanes)), dpi=130, layout="constrained")
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[2.4, 0.2 + 0.28 * len(lanes)])
    top.imshow(picture.pixels(), aspect="auto", extent=(0, end / seconds, 0, 1))
    top.set_yticks([height_of(hertz) for hertz in (0, 500, 2000, 4000, 8000)], ["0", "0.5", "2", "4", "8"])
    top.set_ylabel("kHz")
    started = f"   started {rows[0].time.isoformat(' ')}" if rows[0].time else ""
    top.set_title(one_line(Path(name).name) + started, loc="left", parse_math=False)
    for (lane, unsure), spans in bars.items():
        sure = {"facecolor": colour(labels.index(lane)) if isinstance(lane, str) else "#999999", "linewidth": 0}
        bottom.broken_barh(spans, (lanes.index(lane) - 0.4, 0.8), **(_UNSURE if unsure else sure))
    names = [one_line(lane)[:40] if isinstance(lane, str) else f"({lane[0]})" for lane in lanes]
    bottom.set_yticks(range(len(lanes)), names, parse_math=False)
    bottom.set(ylim=(len(lanes) - 0.4, -0.6), xlabel=unit)
    bottom.spines[["top", "right"]].set_visible(False)
    figure.legend(
        handles=[Patch(label="unsure: only the best guess", **_UNSURE)], loc="outside lower right", frameon=False
    )
    with replacing(path) as temporary, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a script that the font lacks is drawn as boxes
        figure.savefig(temporary, format=path.suffix[1:].lower())


def _heard(row: Prediction) -> list[str]:
    return row.labels or ([row.label] if row.label else [])
