"""Whatever a user hands over to be classified, as a named stream of chunks at the model's sample rate."""

import io
import itertools
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hearabouts.audio.arrays import array_blocks
from hearabouts.audio.chunks import Chunk, Segments, cut, cut_live, segmenter_for
from hearabouts.audio.clock import Stamp, read_stamp
from hearabouts.audio.decode import Block, native_blocks
from hearabouts.audio.files import is_pipe
from hearabouts.audio.live import file_object_blocks, pipe_blocks
from hearabouts.errors import AudioError, UsageError
from hearabouts.machine import cpu_count, map_ahead
from hearabouts.storage import as_path

_NAMELESS = "The audio"  # in messages


@dataclass(frozen=True)
class Recording:
    name: str | None
    chunks: Iterable[Chunk]  # an AudioError comes up when they are read
    stamp: Stamp | None = None
    is_live: bool = False  # whether it arrives over time, so that results should not wait for more of it

    @classmethod
    def from_blocks(
        cls, blocks: Iterable[Block], name: str | None, rate: int, segments: Segments, stamp: Stamp | None = None
    ) -> "Recording":
        return cls(name, cut(blocks, segmenter_for(rate, segments)), stamp)

    @classmethod
    def from_file(cls, path: Path, name: str, rate: int, segments: Segments = None, skip: int = 0) -> "Recording":
        """Decodes the first chunk now and the rest when asked. The first `skip` segments are passed over."""
        if is_pipe(name):
            return cls._live(pipe_blocks(name), name, rate, segments)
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
        """From a path, from a file's bytes, from a binary file object, or from an array or tensor at `audio_rate`."""
        if _is_file(audio) and (audio_rate is not None or channel_axis is not None):
            raise UsageError("A file has its own sample rate and channels. Pass sample_rate only with an array.")
        if isinstance(audio, str | os.PathLike):
            if as_path(audio).is_dir():
                raise UsageError(f"{audio} is a folder. For folders, use predict_files or detect_files.")
            return cls.from_file(as_path(audio), os.fspath(audio), rate, segments)
        if _is_file(audio):
            return cls._from_file_object(audio if hasattr(audio, "read") else io.BytesIO(audio), rate, segments)
        if isinstance(audio, list | tuple) and audio and _is_file(audio[0]):
            raise UsageError("This takes one recording. For several files, use predict_files or detect_files.")
        if is_batch(audio):
            raise UsageError("This takes one recording, and a list of arrays is several. Pass them one by one.")
        if not hasattr(audio, "__len__"):
            raise UsageError(
                f"This takes a path, bytes, a file object, an array or a tensor, not {type(audio).__name__}."
            )
        return cls.from_blocks(array_blocks(audio, audio_rate, channel_axis), None, rate, segments)

    @classmethod
    def _from_file_object(cls, file: Any, rate: int, segments: Segments) -> "Recording":
        """One that can seek is copied to a temporary file, and so gets every format and check that a path does."""
        if isinstance(file, io.TextIOBase) or getattr(file, "closed", False):
            raise UsageError("The file object must be open for reading bytes, as with open(path, 'rb').")
        name = file.name if isinstance(getattr(file, "name", None), str) else None
        if not (hasattr(file, "seekable") and file.seekable()):
            return cls._live(file_object_blocks(file, name or _NAMELESS), name, rate, segments)
        with tempfile.NamedTemporaryFile(prefix="hearabouts-", delete=False) as copy:
            try:
                shutil.copyfileobj(file, copy)
                copy.close()
                recording = replace(cls.from_file(Path(copy.name), name or _NAMELESS, rate, segments), name=name)
            except BaseException:
                Path(copy.name).unlink()
                raise
        weakref.finalize(recording, Path(copy.name).unlink, missing_ok=True)
        return recording

    @classmethod
    def _live(cls, blocks: Iterable[Block | None], name: str | None, rate: int, segments: Segments) -> "Recording":
        return cls(name, cut_live(blocks, segmenter_for(rate, segments, is_live=True)), is_live=True)


def open_files(names: Iterable[str], rate: int, segments: Segments, skip: Mapping[str, int]) -> Iterator[Recording]:
    """The next few files are opened ahead. `skip` gives, by file, the number of segments to pass over."""

    def open_file(name: str) -> Recording:
        return Recording.from_file(Path(name), name, rate, segments, skip.get(name, 0))

    with ThreadPoolExecutor(cpu_count()) as pool:
        yield from map_ahead(pool, open_file, names, 2 * cpu_count())


def is_batch(audio: Any) -> bool:
    """Whether this is a list of arrays or tensors. A list of numbers is one recording."""
    return isinstance(audio, list | tuple) and len(audio) > 0 and getattr(audio[0], "ndim", 0) > 0


def _is_file(audio: Any) -> bool:
    return isinstance(audio, str | os.PathLike | bytes | bytearray | memoryview) or hasattr(audio, "read")


def _failing(error: AudioError) -> Iterator[Chunk]:
    yield from ()
    raise error
