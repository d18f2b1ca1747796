"""WAV from a pipe. Its writer cannot go back to the header, so the length there may be a guess."""

import io
import math
import struct
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import soundfile

from hearabouts.audio.decode import Block
from hearabouts.audio.riff import CHUNK_NAME, JUNK_BYTES, is_placeholder
from hearabouts.errors import AudioError

MAGIC = (b"RIFF", b"RF64")

_READ_BYTES = 1 << 16
_LONGEST_CHUNK = 1 << 24  # other than the audio
_FORMAT = struct.Struct("<HHIIH")  # the encoding's tag, channels, sample rate, bytes a second, bytes a frame
_EXTENSIBLE = 0xFFFE  # the real tag then comes later in the chunk
_SUBTYPES = {  # by tag and bytes a sample
    (1, 1): "PCM_U8",
    (1, 2): "PCM_16",
    (1, 3): "PCM_24",
    (1, 4): "PCM_32",
    (3, 4): "FLOAT",
    (3, 8): "DOUBLE",
    (6, 1): "ALAW",
    (7, 1): "ULAW",
}


class ByteStream:
    """Looks ahead in bytes that cannot be read twice. `read_some` gives what has arrived, and nothing at the end."""

    def __init__(self, read_some: Callable[[int], bytes], already_read: bytes = b"") -> None:
        self._read_some, self._ahead = read_some, already_read

    def peek(self, size: int) -> bytes:
        while len(self._ahead) < size and (more := self._read_some(_READ_BYTES)):
            self._ahead += more
        return self._ahead[:size]

    def read(self, size: int) -> bytes:
        """At most `size` bytes. It waits only if none has arrived."""
        self.peek(1)
        part, self._ahead = self._ahead[:size], self._ahead[size:]
        return part

    def parts(self, size: float) -> Iterator[bytes]:
        while size and (part := self.read(int(min(size, _READ_BYTES)))):
            size -= len(part)
            yield part

    def skip(self, size: int) -> None:
        for _ in self.parts(size):
            pass


class _Encoding(NamedTuple):
    subtype: str
    channels: int
    rate: int
    frame_bytes: int


def read(source: ByteStream) -> Iterator[Block]:
    """Each block as soon as it has arrived. A further WAV may follow, as `arecord` starts one every 2 GiB."""
    encoding = None
    while len(head := source.peek(8)) == 8 and CHUNK_NAME.fullmatch(name := head[:4]):
        length = int.from_bytes(head[4:], "little")
        source.skip(8)
        if name in MAGIC:
            source.skip(len(b"WAVE"))
        elif name == b"data":
            if encoding is None:
                raise AudioError("its WAV header does not give the format of its samples")
            yield from _decoded(_audio_bytes(source, length), encoding)
        else:
            if name == b"fmt ":
                encoding = _encoding_in(source.peek(min(length, 26)))
            source.skip(length + length % 2)


def _encoding_in(chunk: bytes) -> _Encoding:
    tag, channels, rate, _, frame_bytes = _FORMAT.unpack_from(chunk.ljust(_FORMAT.size, b"\0"))
    if tag == _EXTENSIBLE:
        tag = int.from_bytes(chunk[24:26], "little")
    if not channels or not rate or frame_bytes % channels or (tag, frame_bytes // channels) not in _SUBTYPES:
        raise AudioError("a WAV in a stream must hold PCM or floats, and its header says otherwise or is damaged")
    return _Encoding(_SUBTYPES[tag, frame_bytes // channels], channels, rate, frame_bytes)


def _audio_bytes(source: ByteStream, stated: int) -> Iterator[bytes]:
    """The stated length counts only if what follows it is not more audio."""
    yield from source.parts(stated)
    following = source.peek(JUNK_BYTES + 1)
    for padding in (0, stated % 2):
        if _starts_chunk(following[padding:], stated):
            source.skip(padding)
            return
    if len(following) > JUNK_BYTES:
        yield from source.parts(math.inf)


def _starts_chunk(following: bytes, stated: int) -> bool:
    if following.startswith(MAGIC):
        return True
    is_short = int.from_bytes(following[4:8], "little") <= _LONGEST_CHUNK
    return stated > 0 and not is_placeholder(stated) and CHUNK_NAME.fullmatch(following[:4]) is not None and is_short


def _decoded(parts: Iterable[bytes], encoding: _Encoding) -> Iterator[Block]:
    held = b""
    for part in parts:
        held += part
        whole = len(held) - len(held) % encoding.frame_bytes
        if not whole:
            continue
        try:
            with soundfile.SoundFile(
                io.BytesIO(held[:whole]), "r", encoding.rate, encoding.channels, encoding.subtype, "LITTLE", "RAW"
            ) as sound:
                block = sound.read(dtype="float32", always_2d=True)
        except (soundfile.LibsndfileError, OverflowError) as error:
            raise AudioError("its WAV header is damaged") from error
        yield block, encoding.rate
        held = held[whole:]
