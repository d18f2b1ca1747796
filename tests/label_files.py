"""Writing label files, and the little recordings that they label."""

import numpy as np
from sounds import write

from hearabouts.data.formats.layouts import read_dataset

RAVEN = ["Selection", "View", "Channel", "Begin Time (s)", "End Time (s)", "Low Freq (Hz)", "High Freq (Hz)"]


def recordings(root, *names, seconds=0.01):
    for seed, name in enumerate(names):
        write(root / name, np.random.default_rng(seed).uniform(-0.5, 0.5, round(16_000 * seconds)))


def save(path, text, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding=encoding)
    return path


def lines(rows, delimiter="\t"):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


def raven(headings, *rows, channel=1):
    """A selection table. Each row is a start, an end, and its cells under the further `headings`."""
    body = ([n, "Spectrogram 1", channel, start, end, 100, 900, *rest] for n, (start, end, *rest) in enumerate(rows, 1))
    return lines([[*RAVEN, *headings], *body])


def found(root, data=".", columns=()):
    """Each clip's recording below `root`, its span, and its labels."""
    clips = read_dataset(root / data, columns).clips
    return [(clip.path.resolve().relative_to(root.resolve()).as_posix(), clip.span, *clip.labels) for clip in clips]


def notes(data, columns=()):
    return "\n".join(read_dataset(data, columns).notes)
