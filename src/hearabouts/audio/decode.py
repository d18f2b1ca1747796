"""The one place where audio files are read. Everything comes out as blocks of float32 at the file's own rate."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from hearabouts.audio import Samples, mpeg, ogg, sndfile
from hearabouts.audio.damage import CUT_SHORT, Note, hole_after, remark
from hearabouts.audio.files import unsupported_reason
from hearabouts.audio.riff import read_riff
from hearabouts.errors import AudioError

MAX_CHANNELS = 64
MIN_RATE, MAX_RATE = 1_000, 1_000_000
_LOUDEST = 2.0**32  # float files scaled like 32-bit integers are the loudest that anyone writes

Block = tuple[Samples, int]  # (frames, channels), and their sample rate


def native_blocks(path: Path, name: str | None = None, note: Note | None = None) -> Iterator[Block]:
    """Stream a file at its own rate. The format is told from the content, not the extension.

    After the last block, `note` receives any remarks on the file, without its name. By default they are logged.
    """
    remarks: list[str] = []
    try:
        if not path.is_file():
            raise AudioError("no such file")
        if not path.stat().st_size:
            raise AudioError("the file is empty")
        yield from checked(_read(path, remarks.append))
    except OSError as error:
        raise AudioError(f"{name or path}: {error.strerror or error}") from error
    except AudioError as error:
        raise AudioError(f"{name or path}: {unsupported_reason(path) or error}") from error
    for text in dict.fromkeys(remarks):
        remark(text, name or path, note)


def stated_seconds(path: Path) -> float:
    """The length that a header claims, without decoding; 0 if it claims none. Only decoding gives the true one."""
    with suppress(OSError):
        if not path.is_file():
            return 0.0
        if (file := _open_with_libsndfile(path, _head(path))) is not None:
            with file:
                return file.frames / file.samplerate
        from hearabouts.audio import ffmpeg

        return ffmpeg.stated_seconds(path)
    return 0.0


def checked(blocks: Iterable[Block]) -> Iterator[Block]:
    """Pass on blocks that are within the limits and hold proper numbers."""
    frames = 0
    for block, rate in blocks:
        if block.shape[1] > MAX_CHANNELS:
            raise AudioError(f"{block.shape[1]} channels are more than the limit of {MAX_CHANNELS}")
        if not MIN_RATE <= rate <= MAX_RATE:
            raise AudioError(f"a sample rate of {rate} Hz is outside the limits of {MIN_RATE} to {MAX_RATE} Hz")
        if block.size:
            if not (block.min() >= -_LOUDEST and block.max() <= _LOUDEST):
                raise AudioError("it holds samples that are NaN, infinite or absurdly large")
            frames += len(block)
            yield block, rate
    if not frames:
        raise AudioError("it holds no samples")


def _read(path: Path, note: Note) -> Iterator[Block]:
    """Use libsndfile, which starts fastest, except where it would give only a part of the sound."""
    head, riff = _head(path), read_riff(path)
    if riff.cut_short:
        note(CUT_SHORT)
    is_chained = head.startswith(ogg.MAGIC) and ogg.check_pages(path, note) > 1
    file = None if riff.unfinished or is_chained else _open_with_libsndfile(path, head)
    frames_read = 0
    if file is not None:
        with file:
            for block in sndfile.read(file, note):
                frames_read += len(block)
                yield block, file.samplerate
            if frames_read >= file.frames:
                return
            if file.format != "FLAC":
                raise hole_after(frames_read / file.samplerate)
            # libsndfile stops in the same way at a cut and at a hole in FLAC. FFmpeg reads on, and so can tell.
    from hearabouts.audio import ffmpeg  # slow to import, and most files do without

    for block, rate in ffmpeg.read(path, note, riff.unfinished):
        yield block[frames_read:], rate
        frames_read = max(0, frames_read - len(block))


def _open_with_libsndfile(path: Path, head: bytes) -> sndfile.File | None:
    # libsndfile stops at an estimated length in MP3 without an index, and prints complaints while it opens one.
    return None if mpeg.is_frame_start(head) else sndfile.open_file(path)


def _head(path: Path) -> bytes:
    """The first bytes after any ID3 tags."""
    with path.open("rb") as file:
        while tag_size := mpeg.id3_size(head := file.read(mpeg.HEADER_BYTES)):
            file.seek(tag_size - len(head), 1)
    return head
