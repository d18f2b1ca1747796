"""Formats that libsndfile does not read, or not whole, through PyAV. FFmpeg passes over damage; this does not."""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO

import av
import numpy as np

from hearabouts.audio import Samples
from hearabouts.errors import AudioError

# Containers that hold their own sound. FFmpeg would also follow playlists to other files and hosts.
_CONTAINERS = "aac,ac3,aiff,amr,ape,asf,au,avi,caf,eac3,flac,flv,matroska,mov,mp3,mpeg,mpegts,ogg,w64,wav,wv"
_LONGEST_GAP_S = 1.0
_LONGEST_FRAME_BYTES = 1500  # for each channel, in MP3 and AAC
_TAGS = (b"ID3", b"TAG")  # they stand between the parts of joined files


def stated_seconds(path: Path) -> float:
    with suppress(av.FFmpegError), path.open("rb") as file, _container(file) as container:
        return (container.duration or 0) / av.time_base
    return 0.0


def read(path: Path, unfinished: bool = False) -> Iterator[tuple[Samples, int]]:
    """(frames, channels) blocks and their rate. `unfinished` reads a WAV past the length in its header."""
    try:
        with path.open("rb") as file, _container(file, unfinished) as container:
            if not container.streams.audio:
                raise AudioError("it has no sound track")
            for (rate, channels, _), run in itertools.groupby(
                _frames(container, path), lambda frame: (frame.sample_rate, frame.layout.nb_channels, frame.format.name)
            ):
                converter = av.AudioResampler(format="flt")  # packed: PyAV cannot hand over eight planes or more
                arrays = (out.to_ndarray() for frame in run for out in converter.resample(frame))
                while chunk := list(itertools.islice(arrays, 128)):
                    yield np.concatenate(chunk, axis=1, dtype=np.float32).reshape(-1, channels), rate
    except av.FFmpegError as error:
        raise AudioError(f"it is damaged, or not audio ({error.strerror})") from error


def _container(file: BinaryIO, unfinished: bool = False) -> Any:
    options = {"format_whitelist": _CONTAINERS} | ({"ignore_length": "1"} if unfinished else {})
    # If it could seek, FFmpeg would search all of an unfinished WAV's audio for further chunks.
    source = SimpleNamespace(read=file.read) if unfinished else file
    return av.open(source, "r", options=options, metadata_errors="ignore")


def _is_junk(path: Path, start: int, end: int, channels: int) -> bool:
    """Whether these bytes are too many for one frame, and are no tag either."""
    if end - start <= _LONGEST_FRAME_BYTES * max(2, channels):
        return False
    with path.open("rb") as file:
        file.seek(start)
        head = file.read(min(end - start, 2048 * channels))
    return not any(tag in head for tag in _TAGS)


def _frames(container: Any, path: Path) -> Iterator[Any]:
    """Decode the first sound track. A few bad packets, such as tags or a cut-off last frame, are no loss."""
    stream, kind = container.streams.audio[0], container.format.name.split(",")[0]
    bad, seconds, position, first = 0, 0.0, None, None

    def hole() -> AudioError:
        return AudioError(f"the file is damaged: sound is missing after {seconds:.1f} s")

    for number, packet in enumerate(container.demux(stream)):
        if kind in ("mp3", "aac") and packet.pos is not None:  # bare frames have no times, so look at their bytes
            if position is not None and _is_junk(path, position, packet.pos, stream.channels):
                raise hole()
            position = packet.pos
        if kind == "matroska" and packet.pts is not None:
            time = float(packet.pts * packet.time_base)
            if first is not None and time - first - seconds > _LONGEST_GAP_S + seconds / 100:
                raise hole()
            first = time if first is None else first
        try:
            for frame in packet.decode():
                seconds += frame.samples / frame.sample_rate
                yield frame
        except av.InvalidDataError:
            if (bad := bad + 1) > 2 + number // 1000:
                raise
    # AAC's positions leave skipped bytes out, so these show as a rest at the end.
    if kind == "aac" and position is not None and _is_junk(path, position, path.stat().st_size, stream.channels):
        raise AudioError("the file is damaged: a part of it is not sound")
    stated = (container.duration or 0) / av.time_base - (first or 0)
    if kind == "matroska" and len(container.streams) == 1 and stated - seconds > _LONGEST_GAP_S + seconds / 100:
        raise hole()
