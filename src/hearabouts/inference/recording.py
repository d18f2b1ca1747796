"""Whatever a user hands over to be classified, as a named stream of chunks at the model's sample rate."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hearabouts.audio.arrays import array_blocks
from hearabouts.audio.chunks import Chunk, Segments, cut, segmenter_for
from hearabouts.audio.clock import Stamp, read_stamp
from hearabouts.audio.decode import Block, native_blocks
from hearabouts.errors import AudioError, UsageError
from hearabouts.machine import cpu_count, map_ahead
from hearabouts.storage import as_path


@dataclass(frozen=True)
class Recording:
    name: str | None
    chunks: Iterable[Chunk]  # an AudioError comes up when they are read
    stamp: Stamp | None = None

    @classmethod
    def from_blocks(
        cls, blocks: Iterable[Block], name: str | None, rate: int, segments: Segments, stamp: Stamp | None = None
    ) -> "Recording":
        return cls(name, cut(blocks, segmenter_for(rate, segments)), stamp)

    @classmethod
    def from_file(cls, path: Path, name: str, rate: int, segments: Segments = None, skip: int = 0) -> "Recording":
        """Decodes the first chunk now and the rest when asked. The first `skip` segments are passed over."""
        chunks = cut(native_blocks(path, name), segmenter_for(rate, segments))
        try:
            while skip and (chunk := next(chunks, None)):
                if chunk.ends_segment:
                    skip -= 1
            first = list(itertools.islice(chunks, 1))
            return cls(name, itertools.chain(first, chunks), read_stamp(path, name))
        except AudioError as error:
            return cls(name, _failing(error))

    @classmethod
    def of(
        cls, audio: Any, audio_rate: int | None, rate: int, segments: Segments, channel_axis: int | None = None
    ) -> "Recording":
        """From a path, or from an array or a tensor at `audio_rate`."""
        if isinstance(audio, str | os.PathLike):
            if as_path(audio).is_dir():
                raise UsageError(f"{audio} is a folder. For folders, use predict_files.")
            if audio_rate is not None or channel_axis is not None:
                raise UsageError("A file carries its own rate and channels. Pass sample_rate only with an array.")
            return cls.from_file(as_path(audio), os.fspath(audio), rate, segments)
        if isinstance(audio, list | tuple) and audio and isinstance(audio[0], str | os.PathLike):
            raise UsageError("This takes one recording. For several files, use predict_files.")
        if is_batch(audio):
            raise UsageError("This takes one recording, and a list of arrays is several. Pass them one by one.")
        if not hasattr(audio, "__len__"):
            raise UsageError(f"This takes a path, an array or a tensor, not {type(audio).__name__}.")
        return cls.from_blocks(array_blocks(audio, audio_rate, channel_axis), None, rate, segments)


def open_files(names: Iterable[str], rate: int, segments: Segments, skip: Mapping[str, int]) -> Iterator[Recording]:
    """The next few files are opened ahead. `skip` gives, by file, the number of segments to pass over."""

    def open_file(name: str) -> Recording:
        return Recording.from_file(Path(name), name, rate, segments, skip.get(name, 0))

    with ThreadPoolExecutor(cpu_count()) as pool:
        yield from map_ahead(pool, open_file, names, 2 * cpu_count())


def is_batch(audio: Any) -> bool:
    """Whether this is a list of arrays or tensors. A list of numbers is one recording."""
    return isinstance(audio, list | tuple) and len(audio) > 0 and getattr(audio[0], "ndim", 0) > 0


def _failing(error: AudioError) -> Iterator[Chunk]:
    yield from ()
    raise error
