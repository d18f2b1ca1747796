"""Decoding, resampling, windowing and clock times."""

import numpy as np
from numpy.typing import NDArray

DEFAULT_RATE = 16_000  # a model's sample rate, unless its recipe gives another
LOWEST_MODEL_RATE, HIGHEST_MODEL_RATE = 8_000, 48_000
SILENCE = 1e-6  # a peak under this is digital silence; lossy codecs decode it to almost, not exactly, zero

Samples = NDArray[np.float32]
