"""What a user should know about decoded clips before a long run. Unreadable files are reported apart."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from hearabouts.audio import HIGHEST_MODEL_RATE
from hearabouts.data.audio_cache import Decoded
from hearabouts.data.clips import Clip, labels_of
from hearabouts.data.sounds import Sound
from hearabouts.errors import some
from hearabouts.text import counted, kilohertz

_MOST_NAMED = 20
_MUCH_ENERGY = 0.5
_USUAL_RATES = (16_000, 32_000, HIGHEST_MODEL_RATE)


def audio_problems(decoded: Decoded) -> list[str]:
    problems = decoded.notes[:_MOST_NAMED]
    if len(decoded.notes) > _MOST_NAMED:
        problems.append(f"There are such notes on {counted(len(decoded.notes) - _MOST_NAMED, 'more file')}.")
    if decoded.silent:
        silent = decoded.silent
        problems.append(f"Left out as digital silence: {counted(len(silent), 'clip')} ({some(silent, 3)}).")
    return [*problems, *_copies(decoded.sounds), *beyond_bandwidth(decoded.sounds)]


def _copies(sounds: Sequence[Sound]) -> list[str]:
    by_audio: dict[str, list[Clip]] = defaultdict(list)
    for sound in sounds:
        by_audio[sound.fingerprint].append(sound.clip)
    repeated = [clips for clips in by_audio.values() if len(clips) > 1]
    conflicts = [clips for clips in repeated if len({frozenset(clip.labels) for clip in clips}) > 1]
    problems = []
    for clips in conflicts[:_MOST_NAMED]:
        named = (f"{clip} ({', '.join(clip.labels)})" for clip in clips)
        problems.append(f"The same audio has different labels: {some(named)}. If both hold, write them as a;b.")
    if repeated:
        problems.append(f"There are copies of {counted(len(repeated), 'sound')}. They stay on one side of every split.")
    return problems


def beyond_bandwidth(sounds: Sequence[Sound]) -> list[str]:
    """Notes on classes and selections that lie above half of the model's sample rate."""
    if not sounds:
        return []
    nyquist_hz = sounds[0].sample_rate / 2
    unheard = f"above {kilohertz(nyquist_hz)}, which the model does not receive"
    by_class: dict[str, list[Sound]] = defaultdict(list)
    for sound in sounds:
        for label in sound.clip.labels or ("the unlabelled audio",):
            by_class[label].append(sound)
    problems = []
    high = [label for label, own in by_class.items() if np.mean([s.energy_lost for s in own]) > _MUCH_ENERGY]
    if high:
        lost = np.mean([sound.energy_lost for label in high for sound in by_class[label]])
        needed_hz = max(float(np.median([sound.rolloff_hz for sound in by_class[label]])) for label in high)
        problems.append(f"In {some(high)}, {100 * lost:.0f} % of the energy lies {unheard}. {_advice(needed_hz)}")
    bands = {sound.clip: band for sound in sounds if (band := sound.clip.band_hz) and band[0] >= nyquist_hz}
    if bands:
        verb = "lies" if len(bands) == 1 else "lie"
        advice = _advice(max((low + high) / 2 for low, high in bands.values()))
        labels = some(labels_of(list(bands)))
        problems.append(f"{counted(len(bands), 'selection')} ({labels}) {verb} wholly {unheard}. {advice}")
    return problems


def _advice(needed_hz: float) -> str:
    for rate in _USUAL_RATES:
        if needed_hz <= rate / 2:
            return f"Train with --set sample_rate={rate}, which reaches {kilohertz(rate / 2)}."
    return (
        f"--set sample_rate={HIGHEST_MODEL_RATE} reaches {kilohertz(HIGHEST_MODEL_RATE / 2)}. For still higher sounds, "
        "slow the recordings down (time expansion) before training and before predicting."
    )
