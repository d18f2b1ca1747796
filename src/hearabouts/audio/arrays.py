"""Sound that a program hands over as an array."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hearabouts.audio import Samples
from hearabouts.audio.decode import MAX_CHANNELS, Block, checked
from hearabouts.errors import AudioError, UsageError

_BLOCK_FRAMES = 1 << 18


def array_blocks(samples: Any, sample_rate: int | None, channel_axis: int | None = None) -> Iterator[Block]:
    """Stream an array or a torch tensor as `native_blocks` streams a file."""
    if sample_rate is None:
        raise UsageError("An array needs its sample rate: predict(samples, sample_rate=48_000).")
    if isinstance(samples, bytes | bytearray):
        raise UsageError(
            "Raw bytes have no sample format. Make an array of them, as np.frombuffer(data, np.int16) does."
        )
    if hasattr(samples, "detach"):
        tensor = samples.detach().cpu()
        samples = (tensor.float() if tensor.is_floating_point() else tensor).numpy()
    array = _frames_first(np.asarray(samples), channel_axis)
    if array.dtype.kind != "f" and array.dtype.name not in ("uint8", "int8", "int16", "int32"):
        raise UsageError(f"Samples of type {array.dtype} have no known full scale. Pass floats, int16 or int32.")
    blocks = ((_as_float(array[at : at + _BLOCK_FRAMES]), sample_rate) for at in range(0, len(array), _BLOCK_FRAMES))
    try:
        yield from checked(blocks)
    except AudioError as error:
        raise AudioError(f"The array cannot be used: {error}.") from error


def _frames_first(array: np.ndarray, channel_axis: int | None) -> np.ndarray:
    """(frames, channels). Only mono and stereo are recognised by their shape: more rows could as well be a batch."""
    if channel_axis not in (None, 0, 1, -1, -2):
        raise UsageError(f"channel_axis must be 0 (channels first) or 1 (channels last), not {channel_axis!r}.")
    if array.ndim == 1:
        return array[:, None]
    if array.ndim == 2:
        if channel_axis is not None:
            return np.moveaxis(array, channel_axis, 1)
        if 1 in array.shape:
            return array.reshape(-1, 1)
        if min(array.shape) == 2 and max(array.shape) > MAX_CHANNELS:
            return array if array.shape[1] == 2 else array.T
    raise UsageError(
        f"An array of shape {array.shape} is ambiguous. If it is one recording with several channels, pass "
        "channel_axis=0 or channel_axis=1. If it is several clips, pass them as a list of arrays."
    )


def _as_float(block: np.ndarray) -> Samples:
    if block.dtype.kind == "f":
        return block.astype(np.float32, copy=False)
    scaled = block.astype(np.float32) / 2 ** (8 * block.itemsize - 1)
    return scaled - 1 if block.dtype.kind == "u" else scaled
