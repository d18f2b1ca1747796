"""Remembering which clips and groups a model has seen, and recognising them later."""

import hashlib
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from hearabouts.data.cache import Sound
from hearabouts.data.clips import Clip
from hearabouts.model.card import Seen
from hearabouts.storage import digest

_SAMPLE_BYTES = 1 << 16


def seen_in(sounds: Sequence[Sound], selected_on_test: Sequence[Sound] = ()) -> Seen:
    recording = cache(_recording_print)
    return Seen(
        " ".join(sound.fingerprint for sound in sounds),
        " ".join({each for sound in sounds for each in _group_prints(sound.clip, [sound.clip.group], recording)}),
        " ".join(sound.fingerprint for sound in selected_on_test),
    )


def without_clips(sounds: Sequence[Sound], fingerprints: str) -> list[Sound]:
    seen = set(fingerprints.split())
    return [sound for sound in sounds if sound.fingerprint not in seen]


def without_groups(sounds: Sequence[Sound], fingerprints: str) -> list[Sound]:
    """A recorder's day counts here even if these clips alone have too few days to be grouped by."""
    seen, recording = set(fingerprints.split()), cache(_recording_print)
    return [s for s in sounds if seen.isdisjoint(_group_prints(s.clip, [s.clip.group, s.clip.day], recording))]


def heard_whole(sounds: Sequence[Sound]) -> Seen:
    """Unlabelled recordings. A stretch of one that is labelled later has been seen too."""
    return Seen.union([seen_in(sounds), Seen(groups=" ".join(_recording_print(sound.clip.path) for sound in sounds))])


def without_recordings(sounds: Sequence[Sound], others: Sequence[Sound]) -> list[Sound]:
    """Leave out the files that one of `others` is a stretch of, under any name."""
    paths = {other.clip.path for other in others if other.clip.span} if sounds else set()
    theirs = set(map(_recording_print, paths))
    return [sound for sound in sounds if not theirs or _recording_print(sound.clip.path) not in theirs]


def _group_prints(clip: Clip, names: list[str], recording: Callable[[Path], str]) -> list[str]:
    return [*(digest(name)[:16] for name in names if name), *([recording(clip.path)] if clip.span else [])]


def _recording_print(path: Path) -> str:
    """From a file's start and middle. Its name would not do: recorders on one schedule all write the same names."""
    with path.open("rb") as file:
        start = file.read(_SAMPLE_BYTES)
        file.seek(path.stat().st_size // 2)
        return hashlib.sha256(start + file.read(_SAMPLE_BYTES)).hexdigest()[:16]
