"""What `audio.windows` does, in ONNX's operators: trimming a clip and cutting it into weighted windows."""

import math
from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from hearabouts.audio import SILENCE
from hearabouts.audio.windows import NEGLIGIBLE_TAIL, WindowRange, split_windows
from hearabouts.onnx_export.builder import Builder, Value


class Windows(NamedTuple):
    samples: str  # (windows, samples)
    weights: Value  # (windows, 1)

    @property
    def is_single(self) -> bool:
        """Whether it is known, before the graph runs, that there is only one."""
        return isinstance(self.weights, np.ndarray) and len(self.weights) == 1


def trimmed(g: Builder, clip: str) -> str:
    """From (1, samples) to (samples,) without the digital silence at its ends. Of pure silence, one sample stays.

    The ends are found as the maxima of positions, since runtimes are slow at ArgMax.
    """

    def int32(value: Value) -> str:
        return g.Cast(value, to=TensorProto.INT32)

    size = g.Shape(clip, start=1)
    is_audible, end = int32(g.GreaterOrEqual(g.Abs(clip), SILENCE)), int32(g.Squeeze(size))

    def largest_where_audible(values: str) -> str:
        return g.to_int(g.Reshape(g.row_max(g.Mul(is_audible, values)), [1]))

    positions = g.Range(int32(0), end, int32(1))
    last = largest_where_audible(positions)
    first = g.Sub(size, largest_where_audible(g.Sub(end, positions)))
    return g.Slice(g.Reshape(clip, [-1]), g.Min(first, last), g.Add(last, 1))


def dynamic_windows(g: Builder, sound: str, lengths: WindowRange) -> Windows:
    """`split_windows` for a trimmed sound whose length is known only when the graph runs."""
    shortest, longest = lengths
    size = g.Shape(sound)
    is_long = g.Greater(size, longest)
    multiples = g.Max(g.Div(g.Add(size, shortest - 1 - int(NEGLIGIBLE_TAIL * shortest)), shortest), 1)
    length = g.Where(is_long, [longest], g.Min(g.Mul(multiples, shortest), longest))
    count, rest = g.Max(g.Div(size, length), 1), g.Mod(size, length)
    tail_count = g.to_int(g.And(is_long, g.Greater(rest, int(NEGLIGIBLE_TAIL * longest))))  # 0 or 1
    repeated = g.Tile(sound, g.Div(g.Sub(g.Add(length, size), 1), size))
    body = g.Slice(repeated, [0], g.Mul(count, length))
    tail = g.Slice(sound, g.Sub(size, g.Mul(tail_count, length)), size)
    samples = g.Reshape(g.Concat(body, tail, axis=0), g.Concat([-1], length, axis=0))
    weights = g.Slice(g.Concat(g.Tile(length, count), rest, axis=0), [0], g.Add(count, tail_count))
    return Windows(samples, g.to_float(g.Reshape(weights, [-1, 1])))


def static_windows(g: Builder, clip: str, size: int, lengths: WindowRange) -> Windows:
    """The windows of a (1, size) clip, as slices at fixed positions."""
    # Each sample of this ramp is its own position, counted from 1, so a window's first sample says where it starts.
    windows = split_windows(np.arange(1, size + 1, dtype=np.float32), lengths)
    starts, length = [int(window.samples[0]) - 1 for window in windows], len(windows[0].samples)
    weights = np.array([[float(window.weight)] for window in windows])
    if length == size:
        return Windows(clip, weights)
    if length > size:
        clip = g.Tile(clip, [1, math.ceil(length / size)])
    slices = [g.Slice(clip, [start], [start + length], [1]) for start in starts]
    return Windows(g.Concat(*slices, axis=0) if len(slices) > 1 else slices[0], weights)
