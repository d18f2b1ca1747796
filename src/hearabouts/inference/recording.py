"""Whatever a user hands over to be classified, as a named stream of pieces."""

import itertools
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hearabouts.audio.arrays import array_blocks
from hearabouts.audio.clock import Stamp, read_stamp
from hearabouts.audio.decode import Block, native_blocks
from hearabouts.audio.pieces import Piece, pieces
from hearabouts.audio.resample import resample
from hearabouts.errors import AudioError, UsageError


@dataclass
class Recording:
    name: str | None
    pieces: Iterable[Piece]
    stamp: Stamp | None = None
    error: AudioError | None = None

    @classmethod
    def from_blocks(
        cls, blocks: Iterable[Block], name: str | None, every_s: float | None, stamp: Stamp | None = None
    ) -> "Recording":
        return cls(name, pieces(resample(blocks, every_s), every_s), stamp)

    @classmethod
    def from_file(cls, path: Path, name: str, every_s: float | None = None, skip: int = 0) -> "Recording":
        """Decodes the first piece now and the rest when asked. The first `skip` stretches are passed over."""
        stream = iter(cls.from_blocks(native_blocks(path, name), name, every_s).pieces)
        try:
            while skip and (piece := next(stream, None)):
                skip -= piece.last
            return cls(name, itertools.chain(list(itertools.islice(stream, 1)), stream), read_stamp(path, name))
        except AudioError as error:
            return cls(name, [], error=error)

    @classmethod
    def of(cls, audio: Any, sample_rate: int | None, every_s: float | None) -> "Recording":
        """From a path, an array or a tensor."""
        if not isinstance(audio, str | os.PathLike):
            if isinstance(audio, list | tuple) and audio and isinstance(audio[0], str | os.PathLike):
                raise UsageError("This takes one recording. For several, use predict_files.")
            if not hasattr(audio, "__len__"):
                raise UsageError(f"This takes a path, an array or a tensor, not {type(audio).__name__}.")
            return cls.from_blocks(array_blocks(audio, sample_rate), None, every_s)
        if Path(audio).is_dir():
            raise UsageError(f"{audio} is a folder. For folders, use predict_files.")
        if sample_rate is not None:
            raise UsageError("A file carries its own rate. Pass sample_rate only with an array.")
        return cls.from_file(Path(audio), os.fspath(audio), every_s)
