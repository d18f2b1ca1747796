"""Formats that libsndfile does not read, or not whole, through PyAV. FFmpeg passes over damage; this does not."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO

import av
import numpy as np

from hearabouts.audio import Samples, mpeg
from hearabouts.audio.damage import CUT_SHORT, Note, hole_after
from hearabouts.errors import AudioError

# Containers that hold their own sound. FFmpeg would also follow playlists to other files and hosts.
_CONTAINERS = "aac,ac3,aiff,amr,ape,asf,au,avi,caf,eac3,flac,flv,matroska,mov,mp3,mpeg,mpegts,ogg,w64,wav,wv"
_WITH_STATED_LENGTH = ("ape", "asf", "caf", "flac", "flv", "matroska", "mov", "wv")  # for others, FFmpeg estimates it
_WITH_TIMES = ("asf", "flac", "flv", "matroska", "mov", "mpeg", "mpegts")  # for others, FFmpeg counts packets
_OGG_HEADERS = (b"\x01vorbis", b"\x03vorbis", b"\x05vorbis", b"OpusHead", b"OpusTags")
# Before version 19, PyAV refuses tags that are not UTF-8 unless it is told otherwise. Later it refuses to be told.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}

# By default, FFmpeg studies 5 s of a stream before it gives any of it.
_START_AT_ONCE = {"analyzeduration": "1"}

_FRAMES_A_BLOCK = 128
_CODEC_SETTINGS_BYTES = 32
_LENGTH_TOLERANCE_S = 0.25  # a stated length may count an encoder's delay and padding
_NOTABLE_GAP_S = 0.04
_HALF_A_SAMPLE_S = 0.5e-6  # at the highest sample rate
_LONGEST_MATROSKA_GAP_S = 1.0
_MATROSKA_OVERHEAD_BYTES = 128  # the most that the headers of a cluster and a block take


def stated_seconds(path: Path) -> float:
    with suppress(av.FFmpegError), path.open("rb") as file, _container(file) as container:
        return (container.duration or 0) / av.time_base
    return 0.0


def read(path: Path, note: Note, unfinished: bool = False) -> Iterator[tuple[Samples, int]]:
    """(frames, channels) blocks and their rate. `unfinished` reads a WAV past the length in its header."""
    with _errors_explained(), path.open("rb") as file, _container(file, unfinished) as container:
        yield from _blocks(_frames(container, path, note), _FRAMES_A_BLOCK)


def read_stream(read_some: Callable[[int], bytes], note: Note) -> Iterator[tuple[Samples, int]]:
    """`read` for a pipe: each of the codec's frames is a block, so that none waits for later ones."""
    with _errors_explained(), _open(SimpleNamespace(read=read_some), _START_AT_ONCE) as container:
        yield from _blocks(_frames(container, None, note), 1)


@contextmanager
def _errors_explained() -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        raise AudioError(f"it is damaged, or not audio ({error.strerror})") from error


def _blocks(frames: Iterator[Any], frames_a_block: int) -> Iterator[tuple[Samples, int]]:
    for (rate, channels, _), run in itertools.groupby(frames, _sample_format):
        converter = av.AudioResampler(format="flt")  # packed: PyAV cannot hand over eight planes or more
        packed: Iterator[Any] = (out for frame in run for out in converter.resample(frame))
        arrays = (np.frombuffer(out.planes[0], np.float32, out.samples * channels) for out in packed)
        while batch := list(itertools.islice(arrays, frames_a_block)):
            yield np.concatenate(batch).reshape(-1, channels), rate


def _sample_format(frame: Any) -> tuple[int, int, str]:
    return frame.sample_rate, frame.layout.nb_channels, frame.format.name


def _container(file: BinaryIO, unfinished: bool = False) -> Any:
    # If it could seek, FFmpeg would search all of an unfinished WAV's audio for further chunks.
    source: Any = SimpleNamespace(read=file.read)
    if not unfinished:
        source = SimpleNamespace(name=file.name, read=file.read, tell=file.tell, seek=partial(_seek, file))
    return _open(source, {"ignore_length": "1"} if unfinished else {})


def _open(source: Any, options: dict[str, str]) -> Any:
    return av.open(source, "r", options={"format_whitelist": _CONTAINERS} | options, **_ANY_TAGS)


def _seek(file: BinaryIO, offset: int, whence: int) -> int:
    """A broken header can point outside the file. FFmpeg copes with a refusal, but PyAV would print a traceback."""
    try:
        return file.seek(offset, whence)
    except OSError:
        return -1


def _frames(container: Any, path: Path | None, note: Note) -> Iterator[Any]:
    """Decode the first sound track, and raise where sound follows a loss. A pipe has no `path`."""
    if not container.streams.audio:
        raise AudioError("it has no sound track")
    stream, kind = container.streams.audio[0], container.format.name.split(",")[0]
    if stream.codec_context is None:
        raise AudioError("its sound track has a codec that FFmpeg does not know")
    codec = stream.codec_context.name
    is_bare_mpeg = kind in ("mp3", "aac") or (kind == "wav" and codec.startswith("mp"))
    if is_bare_mpeg and path:
        mpeg.check_frames(path, note)
    if codec == "flac":
        stream.codec_context.options = {"err_detect": "crccheck+explode"}
    timing = _Timing(stream, kind)
    seconds, is_lost = 0.0, False
    for packet in container.demux():
        if kind in _WITH_TIMES or kind in _WITH_STATED_LENGTH:
            is_lost |= timing.reveals_loss(packet, seconds)
        if packet.stream is not stream:
            continue
        try:
            frames = packet.decode()
        except av.FFmpegError:
            if seconds:
                is_lost |= _is_sound(bytes(packet), is_bare_mpeg)
            elif kind in _WITH_STATED_LENGTH:  # the other kinds may start anywhere, as a recorded broadcast does
                is_lost |= packet.size > _CODEC_SETTINGS_BYTES  # some phones store these as a first packet
            continue
        for frame in frames:
            if is_lost:
                raise hole_after(seconds)
            seconds += frame.samples / frame.sample_rate
            yield frame
    stated_s = (container.duration or 0) / av.time_base if kind in _WITH_STATED_LENGTH else 0
    if is_lost and not seconds:
        raise hole_after(0)
    if is_lost or timing.ends_in_a_packet or stated_s - timing.end_s > _LENGTH_TOLERANCE_S:
        note(CUT_SHORT)
    if timing.gaps_s > _NOTABLE_GAP_S:
        note(
            f"its sound track has gaps from {timing.first_gap_s:.1f} s on, "
            f"so later sound is placed up to {timing.gaps_s:.2f} s too early"
        )


def _is_sound(packet: bytes, is_bare_mpeg: bool) -> bool:
    """In joined MP3 and Ogg files, FFmpeg also hands the tags and headers of each further part to the decoder."""
    return mpeg.is_one_frame(packet) if is_bare_mpeg else not packet.startswith(_OGG_HEADERS)


class _Timing:
    """Follows the time stamps of a container's packets.

    A gap between them need not be damage: phones and browsers leave gaps when they are busy or the line is quiet.
    """

    def __init__(self, stream: Any, kind: str) -> None:
        self._stream, self._kind = stream, kind
        self._tick_s = {track.index: float(track.time_base or 0) for track in stream.container.streams}
        self.end_s = 0.0  # of any track
        self.ends_in_a_packet = False
        self.gaps_s = 0.0  # in the sound track, less its overlaps
        self.first_gap_s: float | None = None
        self._previous: tuple[float, float] | None = None  # the last sound packet's time, and the seconds before it
        self._position = self._expected_position = 0
        self._bytes_were_skipped = False

    def reveals_loss(self, packet: Any, decoded_s: float) -> bool:
        """Take in the next packet of any track. `decoded_s` is the sound that the packets before it gave."""
        if packet.pts is None:
            return False
        self.ends_in_a_packet = packet.is_corrupt and self._kind in _WITH_STATED_LENGTH
        tick_s = self._tick_s.get(packet.stream_index, 0.0)
        self.end_s = max(self.end_s, (packet.pts + (packet.duration or 0)) * tick_s)
        if self._kind == "matroska":
            self._follow_bytes(packet)
        if packet.stream is not self._stream or self._kind not in _WITH_TIMES:
            return False
        gap_s = self._gap_before(packet.pts * tick_s, decoded_s)
        bytes_were_skipped, self._bytes_were_skipped = self._bytes_were_skipped, False
        if gap_s <= 0:
            return False
        if self._kind == "matroska":
            return bytes_were_skipped or gap_s > _LONGEST_MATROSKA_GAP_S
        return self._kind == "flac"  # it numbers its samples

    def _gap_before(self, time_s: float, decoded_s: float) -> float:
        """Negative for an overlap. Under half a packet may be a rounded time or a drifting clock, and counts as 0."""
        previous, self._previous = self._previous, (time_s, decoded_s)
        if previous is None or not previous[1]:  # the first sound is shortened by the encoder's delay
            return 0.0
        packet_s = decoded_s - previous[1]
        gap_s = time_s - previous[0] - packet_s
        if abs(gap_s) <= (_HALF_A_SAMPLE_S if self._kind == "flac" else packet_s / 2):
            return 0.0
        self.gaps_s += gap_s
        if self.first_gap_s is None:
            self.first_gap_s = decoded_s
        return gap_s

    def _follow_bytes(self, packet: Any) -> None:
        """After damage, FFmpeg searches for the next cluster. The packets of one block share a position."""
        if packet.pos is not None and packet.pos != self._position:
            if self._position and packet.pos - self._expected_position > _MATROSKA_OVERHEAD_BYTES:
                self._bytes_were_skipped = True
            self._position = self._expected_position = packet.pos
        self._expected_position += packet.size
