"""Audio for the rival scripts. Like Hearabouts, they spend nothing on digital silence and batch across files."""

import itertools

import numpy as np
import soundfile
import soxr

RATE = 16_000


def load(path):
    samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
    mono = samples.mean(1) if rate == RATE else soxr.resample(samples.mean(1), rate, RATE)
    loud = np.abs(mono) > 1e-6
    return mono[loud.argmax() : len(mono) - loud[::-1].argmax()]


def batches(sounds, window, size):
    """From (owner, samples) to (owners, (size, window)). The last window of a sound is filled by repeating."""
    windows = (
        (owner, np.resize(samples[start : start + window], window))
        for owner, samples in sounds
        for start in range(0, max(1, len(samples) - window // 50), window)
        if np.abs(samples[start : start + window]).max() > 1e-6
    )
    while chunk := list(itertools.islice(windows, size)):
        yield [owner for owner, _ in chunk], np.stack([samples for _, samples in chunk])
