"""The frames of an MP3 or AAC file. They carry no times, so a loss shows only as bytes that are not frames."""

import re
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

from hearabouts.audio.damage import CUT_SHORT, Note, hole_after
from hearabouts.errors import AudioError

HEADER_BYTES = 10  # enough for the header of a frame or of an ID3 tag
_OTHER_TAGS = (b"TAG", b"APETAGEX", b"LYRICSBEGIN")  # they stand between the parts of joined files
_SHORTEST_MP3_FRAME = 24  # bytes
_SEARCH_BYTES = 1 << 12
_SYNC = re.compile(rb"\xff(?=[\xe0-\xff][^\xf0-\xff])")
_FRAMES_IN_A_ROW = 3  # fewer can occur by chance in other data

# By MPEG version (2.5 counts as 2) and layer, for the bit rate indices 1 to 14.
_LOW_KILOBITS = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
_KILOBITS = {
    (1, 1): (32, 64, 96, 128, 160, 192, 224, 256, 288, 320, 352, 384, 416, 448),
    (1, 2): (32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384),
    (1, 3): (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),
    (2, 1): (32, 48, 56, 64, 80, 96, 112, 128, 144, 160, 176, 192, 224, 256),
    (2, 2): _LOW_KILOBITS,
    (2, 3): _LOW_KILOBITS,
}
_MP3_RATES = {0b11: (44_100, 48_000, 32_000), 0b10: (22_050, 24_000, 16_000), 0b00: (11_025, 12_000, 8_000)}
_AAC_RATES = (96_000, 88_200, 64_000, 48_000, 44_100, 32_000, 24_000, 22_050, 16_000, 12_000, 11_025, 8_000, 7_350)


class _Frame(NamedTuple):
    size: int  # in bytes, with the header
    seconds: float


def is_frame_start(head: bytes) -> bool:
    return _frame(head) is not None


def is_one_frame(packet: bytes) -> bool:
    frame = _frame(packet)
    return frame is not None and frame.size == len(packet)


def id3_size(head: bytes) -> int:
    """The bytes of the ID3v2 tag that starts with `head`, or 0."""
    if len(head) < HEADER_BYTES or not head.startswith(b"ID3"):
        return 0
    size = 0
    for byte in head[6:10]:
        size = size << 7 | byte & 0x7F
    footer = HEADER_BYTES if head[5] & 0x10 else 0
    return HEADER_BYTES + size + footer


def check_frames(path: Path, note: Note) -> None:
    """Raise if frames are lost between others, and note if the last ones are."""
    file_size = path.stat().st_size
    position = count = stated_count = 0
    seconds, follows_frame = 0.0, False
    with path.open("rb") as file:
        while position < file_size:
            file.seek(position)
            head = file.read(HEADER_BYTES)
            if frame := _frame(head):
                if not count:
                    stated_count = _stated_count(file.read(64))
                position += frame.size
                seconds += frame.seconds
                count += 1
            elif tag_size := id3_size(head):
                position = min(position + tag_size, file_size)
            elif resumed := _find_frames(file, position):
                if follows_frame and not _is_harmless(file, position, resumed):
                    raise hole_after(seconds)
                position = resumed
            else:
                break
            follows_frame = frame is not None
        file.seek(position)
        rest = file.read(_SEARCH_BYTES)
    if not count:
        raise AudioError("it is damaged, or not audio")
    ends_in_junk = len(rest) == _SEARCH_BYTES and not any(tag in rest for tag in (b"ID3", *_OTHER_TAGS))
    if position > file_size or count < stated_count or ends_in_junk:
        note(CUT_SHORT)


def _stated_count(first_frame: bytes) -> int:
    """The number of frames by the Xing header, or 0 without one."""
    for mark in (b"Xing", b"Info"):
        fields = first_frame.partition(mark)[2]
        if len(fields) >= 8 and fields[3] & 1:
            return int.from_bytes(fields[4:8], "big")
    return 0


def _is_harmless(file: BinaryIO, start: int, end: int) -> bool:
    """Whether the bytes between two frames are a tag, or padding that is too short to have been a frame."""
    file.seek(start)
    between = file.read(min(end - start, _SHORTEST_MP3_FRAME))
    return between.startswith(_OTHER_TAGS) or (len(between) < _SHORTEST_MP3_FRAME and not any(between))


def _find_frames(file: BinaryIO, position: int) -> int | None:
    """The first place from `position` on where several frames follow each other."""
    while True:
        file.seek(position)
        window = file.read(_SEARCH_BYTES)
        for sync in _SYNC.finditer(window):
            if _starts_frames(file, position + sync.start()):
                return position + sync.start()
        if len(window) < _SEARCH_BYTES:
            return None
        position += _SEARCH_BYTES - 2


def _starts_frames(file: BinaryIO, position: int) -> bool:
    durations = set()
    for _ in range(_FRAMES_IN_A_ROW):
        file.seek(position)
        frame = _frame(file.read(HEADER_BYTES))
        if frame is None:
            return False
        position += frame.size
        durations.add(frame.seconds)
    return len(durations) == 1


def _frame(head: bytes) -> _Frame | None:
    if len(head) < 7 or head[0] != 0xFF:
        return None
    return _aac_frame(head) if head[1] & 0xF6 == 0xF0 else _mp3_frame(head[1], head[2])


def _aac_frame(head: bytes) -> _Frame | None:
    rate_index, blocks = head[2] >> 2 & 0xF, (head[6] & 3) + 1
    size = int.from_bytes(head[3:6], "big") >> 5 & 0x1FFF
    if rate_index >= len(_AAC_RATES) or size < 7:
        return None
    return _Frame(size, 1024 * blocks / _AAC_RATES[rate_index])


@lru_cache(maxsize=256)
def _mp3_frame(second_byte: int, third_byte: int) -> _Frame | None:
    sync, version_bits, layer = second_byte >> 5, second_byte >> 3 & 3, 4 - (second_byte >> 1 & 3)
    bit_rate_index, rate_index, padding = third_byte >> 4, third_byte >> 2 & 3, third_byte >> 1 & 1
    if sync != 0b111 or version_bits not in _MP3_RATES or layer == 4 or bit_rate_index in (0, 15) or rate_index == 3:
        return None
    version = 1 if version_bits == 0b11 else 2
    rate, bit_rate = _MP3_RATES[version_bits][rate_index], 1000 * _KILOBITS[version, layer][bit_rate_index - 1]
    if layer == 1:
        return _Frame(4 * (12 * bit_rate // rate + padding), 384 / rate)
    samples = 576 if (version, layer) == (2, 3) else 1152
    return _Frame(samples // 8 * bit_rate // rate + padding, samples / rate)
