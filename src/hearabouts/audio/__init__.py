"""Decoding, resampling, windowing and clock times."""

import numpy as np
from numpy.typing import NDArray

SAMPLE_RATE = 16_000
SILENCE = 1e-6  # a peak under this is digital silence; lossy codecs decode it to almost, not exactly, zero

Samples = NDArray[np.float32]
