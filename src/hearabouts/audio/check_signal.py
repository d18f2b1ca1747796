"""A fixed, generated sound for checking that two ways to run a member agree."""

import numpy as np

from hearabouts.audio import Samples


def check_signal(size: int, count: int = 1) -> Samples:
    """(count, size) samples of a pulsing sweep over noise, the same on every machine and numpy version.

    Saved models hold their logits for these very samples, whatever their sample rate, so they must never change.
    """
    steps = np.arange(count * size, dtype=np.uint64)
    hashed = (steps + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    hashed = (hashed ^ (hashed >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    noise = (hashed >> np.uint64(40)) / 2.0**23 - 1
    time = steps / 16_000
    sweep = np.sin(2 * np.pi * 900 * time + 300 * np.sin(2 * np.pi * 0.4 * time)) * np.sin(2 * np.pi * 1.5 * time) ** 2
    return (0.1 * sweep + 0.02 * np.convolve(noise, [1, 0.9, 0.6, 0.3], "same")).astype(np.float32).reshape(count, size)
