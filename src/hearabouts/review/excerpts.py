"""The candidates' sound. It is cut during the search, so that playing one never waits for a recording."""

import tempfile

import numpy as np

from hearabouts.audio import SILENCE, Samples

_PEAK = 0.7  # all excerpts get one peak level, so that none is inaudible or startles
_FULL_SCALE = 32767
_SAMPLE_BYTES = 2


class ExcerptStore:
    """Slots in a temporary file, which the system removes even if the process is killed."""

    def __init__(self, most_samples: int) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (`close` closes it)
        self._most_samples = most_samples
        self._places: dict[str, tuple[int, int]] = {}  # an offset and a size in bytes
        self._free_offsets: list[int] = []

    def __contains__(self, name: str) -> bool:
        return name in self._places

    def put(self, name: str, samples: Samples) -> None:
        samples = samples[: self._most_samples] - samples.mean()
        gain = _PEAK * _FULL_SCALE / max(float(np.abs(samples).max()), SILENCE)
        end = len(self._places) * self._most_samples * _SAMPLE_BYTES
        offset = self._free_offsets.pop() if self._free_offsets else end
        self._file.seek(offset)
        self._places[name] = offset, self._file.write((samples * gain).astype(np.int16).tobytes())

    def get(self, name: str) -> Samples:
        offset, size = self._places[name]
        self._file.seek(offset)
        return (np.frombuffer(self._file.read(size), np.int16) / _FULL_SCALE).astype(np.float32)

    def discard(self, name: str) -> None:
        if name in self._places:
            self._free_offsets.append(self._places.pop(name)[0])

    def close(self) -> None:
        self._file.close()
