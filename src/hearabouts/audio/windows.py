"""From a piece of sound to the windows that a member hears."""

import numpy as np

from hearabouts.audio import SILENCE, Samples

SLIVER = 0.02  # a tail under this share of a window is not worth another run of the network


def trim(samples: Samples) -> Samples:
    """Cut digital silence off both ends. Padding must neither vote nor give away a class."""
    loud = np.abs(samples) >= SILENCE
    if not loud.any():
        return samples[:0]
    return samples[loud.argmax() : len(loud) - loud[::-1].argmax()]


def is_silent(samples: Samples) -> bool:
    return not len(samples) or bool(np.abs(samples).max() < SILENCE)


def split_windows(sound: Samples, shortest: int, longest: int) -> list[tuple[Samples, int]]:
    """Windows of trimmed sound, each with its vote: the number of samples that only it covers.

    Sound under `longest` is one window, repeated up to a multiple of `shortest` so that windows can share a batch.
    Longer sound is cut into consecutive windows, and the tail is heard in a last window that reaches back.
    Silent windows are left out.
    """
    size = len(sound)
    if not size:
        return []
    if size <= longest:
        length = min(longest, shortest * max(1, int(np.ceil(size / shortest - SLIVER))))
        return [(np.resize(sound, length), size)]
    windows = [(sound[start : start + longest], longest) for start in range(0, size - longest + 1, longest)]
    if size % longest > SLIVER * longest:
        windows.append((sound[-longest:], size % longest))
    return [(window, vote) for window, vote in windows if not is_silent(window)]
