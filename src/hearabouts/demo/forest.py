"""Synthetic field recordings, in which an owl calls among sounds that resemble it."""

from pathlib import Path

import numpy as np
import soundfile

from hearabouts.audio import DEFAULT_RATE
from hearabouts.demo.signals import band, tone

LABEL = "owl"
_EXAMPLES = 3
_SLOT_S = 10  # each holds one sound, so that calls stay separate events
# The sounds of one recording. The doves and sirens come later, so the first detector has never met them.
_EARLY_SOUNDS = [LABEL] + 7 * ["dog"] + 10 * ["bird"]
_LATER_SOUNDS = 5 * [LABEL] + 5 * ["dove"] + 2 * ["siren"] + 3 * ["dog", "bird"]

Span = tuple[float, float]


def write_forest(root: Path, seed: int = 0) -> None:
    """Write examples/, site/, sd-card/ with its true labels in answers/, and annotated/ with Audacity labels."""
    rng = np.random.default_rng(seed)
    for folder in (f"examples/{LABEL}", "site", "sd-card", "answers", "annotated"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    for number in range(1, _EXAMPLES + 1):
        # Like the examples that people start with, these are close, clean, and all of one animal.
        call = np.pad(_owl(rng.uniform(560, 600), rng), DEFAULT_RATE // 4)
        _save(root / "examples" / LABEL / f"{number}.wav", call + 0.02 * rng.normal(size=len(call)))
    for day in (1, 2, 3):
        _save(root / "site" / f"FOREST_202404{day:02}_210000.wav", _recording(_EARLY_SOUNDS, rng)[0])
    for day in (1, 2, 3):
        for hour in (21, 22):
            _write_labelled(root / "sd-card" / f"FOREST_202405{day:02}_{hour}0000.wav", root / "answers", rng)
    for day in (10, 11, 12, 13):
        _write_labelled(root / "annotated" / f"FOREST_202405{day:02}_210000.wav", root / "annotated", rng)


def _write_labelled(path: Path, labels_folder: Path, rng: np.random.Generator) -> None:
    sound, calls = _recording(_LATER_SOUNDS, rng)
    _save(path, sound)
    rows = [f"{start_s:.2f}\t{end_s:.2f}\t{LABEL}\n" for start_s, end_s in calls]
    (labels_folder / f"{path.stem}.txt").write_text("".join(rows))


def _save(path: Path, sound: np.ndarray) -> None:
    soundfile.write(path, 0.7 * sound / np.abs(sound).max(), DEFAULT_RATE)


def _recording(kinds: list[str], rng: np.random.Generator) -> tuple[np.ndarray, list[Span]]:
    """Wind and animals, and the times of the owl's calls."""
    size = len(kinds) * _SLOT_S * DEFAULT_RATE
    gusts = np.interp(np.arange(size), np.linspace(0, size, 40), rng.lognormal(0, 0.25, 40))
    sound = band(rng.normal(size=size), rng.uniform(150, 300), 1.5) * gusts
    calls = []
    for slot, kind in enumerate(rng.permutation(kinds)):
        event = _owl(rng.uniform(470, 700), rng) if kind == LABEL else _OTHERS[kind](rng)
        start = round((slot * _SLOT_S + rng.uniform(2, 5)) * DEFAULT_RATE)
        distant = _with_echoes(event, rng) * 10 ** (rng.uniform(-3, 9) / 20)
        sound[start : start + len(distant)] += distant
        if kind == LABEL:
            calls.append((start / DEFAULT_RATE, (start + len(event)) / DEFAULT_RATE))
    return sound, calls


def _with_echoes(event: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    longest = DEFAULT_RATE // 3
    sound = np.pad(event, (0, longest))
    strength = rng.uniform(0, 0.4)
    for delay in rng.integers(longest, size=8):
        sound[delay : delay + len(event)] += strength * (1 - delay / longest) * event
    return sound


def _along(seconds: float) -> np.ndarray:
    """From 0 to 1, with a value for each sample."""
    return np.linspace(0, 1, round(seconds * DEFAULT_RATE))


def _note(pitch_hz: np.ndarray, pause_s: float, harmonics: int = 3, slope: float = 2.5) -> np.ndarray:
    envelope = np.sqrt(np.hanning(len(pitch_hz)))
    return np.pad(envelope * tone(pitch_hz, harmonics, slope), (0, round(pause_s * DEFAULT_RATE)))


def _owl(pitch_hz: float, rng: np.random.Generator) -> np.ndarray:
    """A short hoot, then a long one that quavers and falls."""
    short, long = _along(rng.uniform(0.2, 0.35)), _along(rng.uniform(0.9, 1.3))
    quaver = 0.04 * np.sin(2 * np.pi * rng.uniform(9, 13) * long)
    first = _note(pitch_hz * (1 + 0.05 * np.sin(np.pi * short)), rng.uniform(0.2, 0.4))
    return np.concatenate([first, _note(pitch_hz * (1.05 - 0.15 * long + quaver), 0)])


def _dove(rng: np.random.Generator) -> np.ndarray:
    """Three smooth coos at the pitch of the examples. The second is long, and falls like an owl's hoot."""
    pitch_hz = rng.uniform(540, 620)
    coos = [_along(seconds * rng.uniform(0.85, 1.15)) for seconds in (0.25, 1.0, 0.25)]
    return np.concatenate([_note(pitch_hz * (1.05 - 0.15 * coo), 0.25) for coo in coos])


def _siren(rng: np.random.Generator) -> np.ndarray:
    along = _along(rng.uniform(1.5, 2.5))
    return _note(rng.uniform(500, 750) * (1 + 0.12 * np.sin(2 * np.pi * rng.uniform(4, 9) * along)), 0)


def _dog(rng: np.random.Generator) -> np.ndarray:
    bark = _note(rng.uniform(300, 500) * (1.2 - 0.4 * _along(0.18)), 0.3, harmonics=8, slope=0.8)
    return np.tile(bark, rng.integers(2, 5))


def _bird(rng: np.random.Generator) -> np.ndarray:
    chirp = _note(rng.uniform(2500, 4000) * (1 + 0.3 * _along(0.12)), 0.1, harmonics=1)
    return 0.3 * np.tile(chirp, rng.integers(3, 8))


_OTHERS = {"dove": _dove, "siren": _siren, "dog": _dog, "bird": _bird}
