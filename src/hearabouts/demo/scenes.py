"""Synthetic acoustic scenes in TAU's layout, for the demo."""

import csv
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from hearabouts.audio import DEFAULT_RATE
from hearabouts.demo.signals import band, tone


class Scene(NamedTuple):
    rumble_hz: float  # the centre of its background noise
    engine_hz: float  # 0 for none
    events: dict[str, float]  # how many a second


# Every kind of sound occurs in several scenes, and places vary widely, so no single cue separates them.
SCENES = {
    "bus": Scene(150, 60, {"voice": 0.5, "knock": 0.4}),
    "metro": Scene(250, 110, {"knock": 2.0, "voice": 0.2, "squeal": 0.3}),
    "park": Scene(700, 0, {"bird": 2.0, "voice": 0.3}),
    "shopping_mall": Scene(500, 0, {"voice": 2.5, "knock": 0.8}),
    "street_traffic": Scene(400, 75, {"car": 0.7, "bird": 0.3, "squeal": 0.1}),
}
WALK = ("park", "street_traffic", "metro", "shopping_mall")
_CITIES = ("northby", "eastham", "southwick", "westport")
_DEVICES = {"a": (3000, 9.0), "b": (1200, 1.8), "s1": (2200, 1.5)}  # centre in Hz, and width in octaves
_UNHEARD = "s1"


def write_scenes(root: Path, places: int = 12, clips: int = 4, seconds: float = 5.0, seed: int = 0) -> None:
    """Write audio/, meta.csv and evaluation_setup/. A quarter of the places, and one device, are only in the test."""
    rng = np.random.default_rng(seed)
    (root / "audio").mkdir(parents=True, exist_ok=True)
    (root / "evaluation_setup").mkdir(exist_ok=True)
    meta, parts = [], {"train": list[list[str]](), "evaluate": list[list[str]]()}
    for number, (label, scene) in enumerate(SCENES.items()):
        for place in range(places):
            identifier, test = f"{_CITIES[place % len(_CITIES)]}-{number * places + place}", place % 4 == 3
            shift = 2 ** rng.normal(0, 0.35)
            devices = [device for device in _DEVICES if test or device != _UNHEARD]
            for segment in range(clips):
                device = devices[(segment + place) % len(devices)]
                sound = band(_scene(scene, shift, round(seconds * DEFAULT_RATE), rng), *_DEVICES[device])
                name = f"audio/{label}-{identifier}-{segment}-{device}.wav"
                soundfile.write(root / name, sound / np.abs(sound).max() * rng.uniform(0.1, 0.8), DEFAULT_RATE)
                meta.append([name, label, identifier, device])
                parts["evaluate" if test else "train"].append([name, label])
    _write(root / "meta.csv", ["filename", "scene_label", "identifier", "source_label"], meta)
    for part, rows in parts.items():
        _write(root / "evaluation_setup" / f"fold1_{part}.csv", ["filename", "scene_label"], rows)


def write_walk(path: Path, seed: int = 1) -> None:
    """One recording that passes through the scenes of WALK, for 20 s each."""
    rng = np.random.default_rng(seed)
    sound = np.concatenate([_scene(SCENES[label], 1.0, 20 * DEFAULT_RATE, rng) for label in WALK])
    soundfile.write(path, 0.5 * sound / np.abs(sound).max(), DEFAULT_RATE)


def _write(path: Path, head: list[str], rows: list[list[str]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter="\t").writerows([head, *rows])


def _scene(scene: Scene, shift: float, size: int, rng: np.random.Generator) -> np.ndarray:
    sound = band(rng.normal(size=size), scene.rumble_hz * shift, 1.2)
    if scene.engine_hz and rng.random() < 0.85:
        sound += rng.uniform(0.4, 1.2) * tone(scene.engine_hz * shift * np.linspace(1, rng.uniform(0.9, 1.1), size), 10)
    for kind, rate in scene.events.items():
        for _ in range(rng.poisson(rate * size / DEFAULT_RATE)):
            event = _event(kind, rng)[:size]
            start = rng.integers(size - len(event) + 1)
            sound[start : start + len(event)] += rng.uniform(0.8, 3) * event
    return sound


def _event(kind: str, rng: np.random.Generator) -> np.ndarray:
    seconds = {"bird": 0.2, "voice": 0.4, "knock": 0.12, "squeal": 0.9, "car": 2.0}[kind] * rng.uniform(0.6, 1.4)
    along = np.linspace(0, 1, round(seconds * DEFAULT_RATE))
    swell = np.sin(np.pi * along) ** 2
    if kind == "bird":
        return swell * tone(rng.uniform(2500, 4500) * (1 + 0.2 * np.sin(rng.uniform(4, 25) * along)), 1)
    if kind == "voice":
        return 2 * swell * band(tone(rng.uniform(100, 260) * (1 + rng.uniform(-0.2, 0.2) * along), 14), 900, 1.2)
    if kind == "squeal":
        return swell * tone(np.full(len(along), rng.uniform(1500, 3500)), 2)
    noise = band(rng.normal(size=len(along)), rng.uniform(600, 1800), 1.3)
    return 3 * noise * np.exp(-6 * along) if kind == "knock" else noise * swell
