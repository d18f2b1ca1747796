"""From a chunk of sound to the windows that a member is run on."""

from typing import NamedTuple

import numpy as np

from hearabouts.audio import SILENCE, Samples

NEGLIGIBLE_TAIL = 0.02  # a tail under this fraction of a window is not worth another run of the network


class WindowRange(NamedTuple):
    """The lengths of window that a member accepts, in samples."""

    shortest: int
    longest: int

    @classmethod
    def from_seconds(cls, shortest_s: float, longest_s: float, rate: int) -> "WindowRange":
        return cls(round(shortest_s * rate), round(longest_s * rate))


class Window(NamedTuple):
    samples: Samples
    weight: int  # in the mean over windows: the number of samples that only this window covers


def trim_silence(samples: Samples) -> Samples:
    """Cut digital silence off both ends. Padding must neither count as sound nor give away a class."""
    if len(samples) and abs(samples[0]) >= SILENCE and abs(samples[-1]) >= SILENCE:
        return samples
    audible = np.abs(samples) >= SILENCE
    if not audible.any():
        return samples[:0]
    return samples[audible.argmax() : len(audible) - audible[::-1].argmax()]


def is_silent(samples: Samples) -> bool:
    return not len(samples) or bool(samples.max() < SILENCE and samples.min() > -SILENCE)


def split_windows(sound: Samples, lengths: WindowRange) -> list[Window]:
    """The windows of trimmed sound. Silent windows are left out.

    Sound under the longest window is one window, repeated up to a multiple of the shortest so that windows can share
    a batch. Longer sound is cut into consecutive windows, and its tail is covered by a last window that reaches back.
    """
    size, (shortest, longest) = len(sound), lengths
    if not size:
        return []
    if size <= longest:
        length = min(longest, shortest * max(1, int(np.ceil(size / shortest - NEGLIGIBLE_TAIL))))
        return [Window(sound[:length] if length <= size else np.resize(sound, length), size)]
    windows = [Window(sound[start : start + longest], longest) for start in range(0, size - longest + 1, longest)]
    if size % longest > NEGLIGIBLE_TAIL * longest:
        windows.append(Window(sound[-longest:], size % longest))
    return [window for window in windows if not is_silent(window.samples)]
