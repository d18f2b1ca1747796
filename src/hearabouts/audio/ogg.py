"""The pages of an Ogg file. Decoders drop a damaged page in silence, so the pages are checked before decoding."""

import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

from hearabouts.audio.damage import CUT_SHORT, Note, hole_after

MAGIC = b"OggS"
_HEADER = struct.Struct("<4sxBqIIIB")
_CHECKSUM_AT = 22
_FIRST_PAGE, _LAST_PAGE = 2, 4  # flags
_SEARCH_BYTES = 1 << 16
_BITS_REVERSED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


class _Page(NamedTuple):
    flags: int
    granule: int  # in a stream of sound, the samples up to the end of this page
    serial: int  # of its stream
    number: int  # within its stream
    body: bytes


@dataclass
class _Stream:
    rate: int  # 0 if it is not sound
    next_number: int = 0
    samples: int = 0
    ended: bool = False


def check_pages(path: Path, note: Note) -> int:
    """Raise if a page is lost, note if the last ones are, and count the streams: joined files have several."""
    streams: list[_Stream] = []
    by_serial: dict[int, _Stream] = {}
    with path.open("rb") as file:
        for page, follows_junk in _intact_pages(file):
            if page.flags & _FIRST_PAGE:
                if follows_junk and not all(stream.ended for stream in by_serial.values()):
                    raise hole_after(_seconds(streams))
                by_serial[page.serial] = _Stream(_sample_rate(page.body), page.number)
                streams.append(by_serial[page.serial])
            stream = by_serial.get(page.serial)
            # In a recording of a live stream, the numbers jump between the headers and the first sound.
            if stream is None or (page.number != stream.next_number and (follows_junk or stream.samples)):
                raise hole_after(_seconds(streams))
            stream.next_number = page.number + 1
            stream.samples = max(stream.samples, page.granule)
            stream.ended = bool(page.flags & _LAST_PAGE)
    if streams and not streams[-1].ended:
        note(CUT_SHORT)
    return len(streams)


def _seconds(streams: list[_Stream]) -> float:
    return sum(stream.samples / stream.rate for stream in streams if stream.rate)


def _sample_rate(first_packet: bytes) -> int:
    if first_packet.startswith(b"OpusHead"):
        return 48_000
    if first_packet.startswith(b"\x01vorbis"):
        return int.from_bytes(first_packet[12:16], "little")
    if first_packet.startswith(b"\x7fFLAC"):
        return int.from_bytes(first_packet[27:30], "big") >> 4
    if first_packet.startswith(b"Speex"):
        return int.from_bytes(first_packet[36:40], "little")
    return 0


def _intact_pages(file: BinaryIO) -> Iterator[tuple[_Page, bool]]:
    """Each page whose checksum is right, and whether other bytes stand before it."""
    follows_junk = False
    while True:
        start = file.tell()
        if page := _read_page(file):
            yield page, follows_junk
        elif not _seek_magic(file, start + 1):
            return
        follows_junk = page is None


def _read_page(file: BinaryIO) -> _Page | None:
    header = file.read(_HEADER.size)
    if len(header) < _HEADER.size or not header.startswith(MAGIC):
        return None
    _, flags, granule, serial, number, checksum, segment_count = _HEADER.unpack(header)
    segment_sizes = file.read(segment_count)
    body = file.read(sum(segment_sizes))
    without_checksum = header[:_CHECKSUM_AT] + bytes(4) + header[_CHECKSUM_AT + 4 :] + segment_sizes + body
    return _Page(flags, granule, serial, number, body) if _checksum(without_checksum) == checksum else None


def _checksum(page: bytes) -> int:
    """Ogg's CRC is zlib's with all bits in reverse order, and without the inversions at the start and the end."""
    reversed_crc = zlib.crc32(page.translate(_BITS_REVERSED), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return int.from_bytes(reversed_crc.to_bytes(4, "little").translate(_BITS_REVERSED), "big")


def _seek_magic(file: BinaryIO, position: int) -> bool:
    """Go to the first place from `position` on where a page might start. False if there is none."""
    while True:
        file.seek(position)
        window = file.read(_SEARCH_BYTES)
        if MAGIC in window:
            file.seek(position + window.index(MAGIC))
            return True
        if len(window) < _SEARCH_BYTES:
            return False
        position += _SEARCH_BYTES - len(MAGIC)
