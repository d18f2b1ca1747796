"""Sound that arrives over time, through a pipe. It may pause, and it may never end."""

import io
import queue
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from hearabouts.audio import mpeg, wav_stream
from hearabouts.audio.damage import remark
from hearabouts.audio.decode import Block, checked
from hearabouts.audio.files import STDIN
from hearabouts.audio.wav_stream import ByteStream
from hearabouts.errors import AudioError

_MOST_BLOCKS_AHEAD = 128
_CHECK_FOR_CTRL_C_S = 0.1
# FFmpeg would guess at anything else, and can take headerless samples for MP3.
_OTHER_HEADERS = (b"OggS", b"fLaC", b"ID3", b"\x1aE\xdf\xa3")

_ctrl_c = threading.Event()


def pipe_blocks(name: str) -> Iterator[Block | None]:
    """The sound from standard input or a FIFO. None comes before each wait for more."""
    return _as_they_arrive(partial(_read_pipe, name), "standard input" if name == STDIN else name)


def file_object_blocks(file: Any, name: str) -> Iterator[Block | None]:
    """`pipe_blocks` for a binary file object."""
    if isinstance(file, io.BufferedReader):
        # Python aborts at exit if a thread still waits in a buffered file. So the buffer is emptied, and then bypassed.
        yield None
        source = ByteStream(_reader_of(file.raw), file.read1())
    else:
        source = ByteStream(_reader_of(file))
    yield from _as_they_arrive(partial(_decode, source, name), name)


@contextmanager
def ending_at_ctrl_c() -> Iterator[None]:
    """Within it, Ctrl-C ends every stream as if its writer had closed it. A second one interrupts as usual."""

    def end_streams(*_: object) -> None:
        _ctrl_c.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    earlier = signal.signal(signal.SIGINT, end_streams)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, earlier)
        _ctrl_c.clear()


def _reader_of(file: Any) -> Callable[[int], bytes]:
    """A buffered file's `read` would wait until it has all the bytes that were asked for."""
    read = file.read1 if hasattr(file, "read1") else file.read
    return lambda size: b"" if getattr(file, "closed", False) else read(size)  # its owner may close it to end a stream


def _read_pipe(name: str) -> Iterator[Block]:
    if name == STDIN and (sys.stdin is None or sys.stdin.isatty()):
        raise AudioError("nothing is piped into it")
    place = sys.stdin.fileno() if name == STDIN else Path(name)
    with open(place, "rb", buffering=0, closefd=name != STDIN) as file:
        yield from _decode(ByteStream(file.read), name)


def _decode(source: ByteStream, name: str) -> Iterator[Block]:
    head = source.peek(mpeg.HEADER_BYTES)
    if not head:
        raise AudioError("it ended without any data")
    if head.startswith(wav_stream.MAGIC):
        return checked(wav_stream.read(source))
    if head.startswith(_OTHER_HEADERS) or mpeg.is_frame_start(head):
        from hearabouts.audio import ffmpeg  # slow to import, and WAV does without

        return checked(ffmpeg.read_stream(source.read, lambda text: remark(text, name, None)))
    raise AudioError(
        "it does not start with the header of a format that can be streamed, so its sample rate is unknown. "
        "Send WAV, as `arecord -t wav`, `sox ... -t wav -` and `ffmpeg ... -f wav -` do"
    )


def _as_they_arrive(decode: Callable[[], Iterator[Block]], name: str) -> Iterator[Block | None]:
    """A thread decodes, so that the caller can tell whether more sound is ready without waiting for it."""
    arrived: queue.Queue[Block | Exception | None] = queue.Queue(_MOST_BLOCKS_AHEAD)
    is_abandoned = threading.Event()

    def receive() -> None:
        try:
            for block in decode():
                arrived.put(block)
                if is_abandoned.is_set():
                    return
            arrived.put(None)
        except Exception as error:  # the caller's thread raises it
            arrived.put(error)

    threading.Thread(target=receive, name="hearabouts-stream", daemon=True).start()
    try:
        while not _ctrl_c.is_set():
            if arrived.empty():
                yield None
            with suppress(queue.Empty):
                if (item := arrived.get(timeout=_CHECK_FOR_CTRL_C_S)) is None:
                    return
                yield _block_in(item, name)
        for _ in range(arrived.qsize()):
            if isinstance(item := arrived.get(), tuple):
                yield item
    finally:
        is_abandoned.set()
        while not arrived.empty():  # the thread may be waiting for room
            arrived.get()


def _block_in(item: Block | Exception, name: str) -> Block:
    if isinstance(item, AudioError | OSError):
        raise AudioError(f"{name}: {getattr(item, 'strerror', None) or item}") from item
    if isinstance(item, Exception):
        raise item
    return item
