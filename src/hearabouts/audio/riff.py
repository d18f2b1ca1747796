"""The chunks of a WAV file: its recorder's notes, and whether its header was finished."""

import re
from dataclasses import dataclass, field
from pathlib import Path

_CHUNK_NAME = re.compile(rb"[A-Za-z_][\w ]{3}")
_NOTES = (b"guan", b"LIST")
_LONGEST_NOTE = 1 << 16
_MOST_CHUNKS = 200
_SLACK = 256  # bytes of junk, such as an ID3v1 tag, that programs append to finished files


@dataclass
class Riff:
    notes: dict[bytes, bytes] = field(default_factory=dict)
    unfinished: bool = False  # audio goes on past the length that the header gives


def read_riff(path: Path) -> Riff:
    """Walk the chunks. Any other kind of file gives an empty answer."""
    riff = Riff()
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(12)
        if head[:4] != b"RIFF" or head[8:] != b"WAVE":
            return riff
        position, previous, length = 12, b"", 0
        for _ in range(_MOST_CHUNKS):
            if position + 8 > size:
                break
            file.seek(position)
            head = file.read(8)
            name, claimed = head[:4], int.from_bytes(head[4:], "little")
            if not _CHUNK_NAME.fullmatch(name) or (name != b"data" and position + 8 + claimed > size):
                riff.unfinished = (
                    previous == b"data" and name[:3] != b"ID3" and (not length or size - position > _SLACK)
                )
                break
            previous, length = name, claimed
            if name in _NOTES and length <= _LONGEST_NOTE:
                riff.notes[name] = riff.notes.get(name, b"") + file.read(length)
            position += 8 + length
            if length % 2:  # some writers leave out the pad byte
                file.seek(position)
                position += not _CHUNK_NAME.fullmatch(file.read(4))
    return riff
