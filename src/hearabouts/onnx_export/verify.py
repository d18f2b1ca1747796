"""Checking an exported graph against `predict` on generated clips."""

import itertools

import numpy as np

from hearabouts.audio.check_signal import check_signal
from hearabouts.errors import HearaboutsError
from hearabouts.inference.model import Model
from hearabouts.model.card import Card

# In int8, the last bit of the front end can tip a rounding, and that moves a score by more.
_TOLERANCES = {"float32": 1e-4, "int8": 0.02}
_LONGEST_CLIP_S = 60  # `predict` cuts longer audio into chunks first, which the graph does not


def generated_batches(card: Card, size: int | None) -> list[np.ndarray]:
    """Batches for a graph that takes clips of `size` samples, or of any length."""
    if size:
        loud, other, third = check_signal(size, 3)
        sawtooth = third.cumsum() % 0.2 - 0.1
        return [clip[None].astype(np.float32) for clip in (loud, 0.01 * other, sawtooth, np.zeros(size))]
    lengths = [length for member in card.members for length in member.window(card.sample_rate)]
    shortest, longest = min(lengths), max(lengths)
    long_clips = check_signal(min(round(2.4 * longest), _LONGEST_CLIP_S * card.sample_rate), 3)
    with_gap, padded, silent = long_clips
    with_gap[longest : 2 * longest] = 0
    padded[:100] = padded[round(1.3 * shortest) :] = 0
    silent[:] = 0
    return [check_signal(shortest // 3), long_clips]


def check_against_predict(model: Model, batches: list[np.ndarray], scores: list[np.ndarray]) -> float:
    """The largest difference between the graph's scores and `predict`'s. One that is too large is an error."""
    silent_score = model.card.labelling.silent_score(len(model.labels))
    gaps = []
    for clip, found in zip(itertools.chain(*batches), itertools.chain(*scores), strict=True):
        prediction = model.predict(clip, model.sample_rate)
        expected = silent_score if prediction.status == "silent" else list(prediction.scores.values())
        gaps.append(np.abs(found - expected).max())
    gap, tolerance = float(np.max(gaps)), max(_TOLERANCES[name] for name in model.precisions.values())
    if not gap <= tolerance:  # written so that NaN fails too
        raise HearaboutsError(
            f"The exported graph differs from predict by {gap:.2g} (at most {tolerance:g} is allowed), "
            "so no file was written."
        )
    return gap
