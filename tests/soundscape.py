"""A detector that needs no training, and recordings with events for it."""

import numpy as np
from sounds import RATE, sound
from stored_models import FROZEN, edited

EVENTS = (("hum", 5, 8), ("chirp", 14, 16), ("hum", 22, 25))


def stored_detector(folder):
    """It finds chirp, hiss and hum. A tone of 1 kHz is background to it."""

    def change(card):
        detection = {"window_s": 1, "hop_s": 0.5, "thresholds": [0.6] * 3}
        card.update(multi_label=True, is_detector=True, detection=detection)
        (ensemble,) = card["ensemble"]
        ensemble.update(familiarity_weights=[], temperature=ensemble["temperature"] / 5, offset=-4)

    return edited(FROZEN, folder, change)


def soundscape(events=EVENTS, seconds=30, rate=RATE):
    """That tone, with each (kind, start_s, end_s) in its place."""
    time = np.arange(seconds * rate) / rate
    noise = np.random.default_rng(0).normal(size=len(time))
    samples = (0.1 * np.sin(2 * np.pi * 1000 * time) + 0.002 * noise).astype(np.float32)
    for kind, start_s, end_s in events:
        samples[start_s * rate : end_s * rate] = sound(kind, end_s - start_s, rate=rate)
    return samples


def assert_found(found, events=EVENTS):
    """`found` has a dict for each event, with boundaries within a window of the true ones."""
    assert [row["label"] for row in found] == [kind for kind, *_ in events]
    times = [(float(row["start_s"]), float(row["end_s"])) for row in found]
    np.testing.assert_allclose(times, [span for _, *span in events], atol=1)
