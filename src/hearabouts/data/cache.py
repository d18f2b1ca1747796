"""Clips decoded once to 16 kHz mono, in files from which any stretch can be read."""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from hearabouts.audio import SAMPLE_RATE, SILENCE, Samples
from hearabouts.audio.decode import Block, native_blocks
from hearabouts.audio.pieces import PIECE, Piece, pieces, spans
from hearabouts.audio.resample import resample
from hearabouts.audio.windows import trim
from hearabouts.data.clips import Clip
from hearabouts.errors import AudioError, some
from hearabouts.machine import cache_dir, cpu_count, forget_unused, map_ahead
from hearabouts.progress import Progress
from hearabouts.storage import digest, replacing, stamp
from hearabouts.text import counted

_VERSION = 1
_HEADER = 256  # bytes of JSON before the float32 samples
_GAP = SAMPLE_RATE // 20


@dataclass(frozen=True, slots=True)
class Sound:
    """A clip's decoded audio, without the digital silence at its ends."""

    clip: Clip
    file: Path
    fingerprint: str  # the same for the same samples, whatever the file's name or container
    size: int
    seconds: float  # before trimming
    has_gaps: bool  # digital silence inside
    unheard: float  # the share of its energy above 8 kHz

    def read(self, start: int = 0, size: int | None = None) -> Samples:
        count = self.size - start if size is None else min(size, self.size - start)
        return np.fromfile(self.file, np.float32, count, offset=_HEADER + 4 * start)

    def pieces(self) -> Iterator[Piece]:
        """The whole sound, cut as a file is."""
        blocks = (self.read(start, PIECE)[:, None] for start in range(0, self.size, PIECE))
        return pieces(blocks)


@dataclass
class Decoded:
    sounds: list[Sound] = field(default_factory=list)
    silent: list[Clip] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)

    def problems(self) -> list[str]:
        """What a user should know about the audio before a long run, unreadable files aside."""
        found = []
        if self.silent:
            found.append(f"Left out as digital silence: {counted(len(self.silent), 'clip')} ({some(self.silent, 3)}).")
        copies: dict[str, list[Clip]] = defaultdict(list)
        for sound in self.sounds:
            copies[sound.fingerprint].append(sound.clip)
        repeated = [clips for clips in copies.values() if clips[1:]]
        conflicts = [clips for clips in repeated if len({frozenset(clip.labels) for clip in clips}) > 1]
        for clips in conflicts[:20]:
            named = (f"{clip} ({', '.join(clip.labels)})" for clip in clips)
            found.append(f"The same audio has different labels: {some(named)}. If both hold, write them as a;b.")
        if repeated:
            found.append(
                f"There are copies of {counted(len(repeated), 'sound')}. They stay on one side of every split."
            )
        if self.sounds and (share := np.mean([sound.unheard for sound in self.sounds])) > 0.5:
            found.append(
                f"{100 * share:.0f} % of the energy lies above 8 kHz, which the model does not hear. "
                "Slow such recordings down (time expansion) before training and before predicting."
            )
        return found


def decode_clips(clips: Sequence[Clip]) -> Decoded:
    """Decode what is not in the cache yet, in parallel, each file in one pass."""
    folder = cache_dir("audio")
    by_file: dict[Path, list[Clip]] = defaultdict(list)
    for clip in clips:
        by_file[clip.path].append(clip)
    results: dict[Clip, Sound | str] = {}
    progress = Progress("Decoding", len(by_file))
    with ThreadPoolExecutor(cpu_count()) as pool:
        for found in map_ahead(pool, lambda some: _decode_file(some, folder), by_file.values(), 4 * cpu_count()):
            results |= found
            progress.advance()
    forget_unused(folder)
    decoded = Decoded()
    for clip in clips:
        result = results[clip]
        if isinstance(result, str):
            decoded.unreadable.append(result)
        elif result.size:
            decoded.sounds.append(result)
        else:
            decoded.silent.append(clip)
    decoded.unreadable = list(dict.fromkeys(decoded.unreadable))
    return decoded


def _decode_file(clips: list[Clip], folder: Path) -> dict[Clip, Sound | str]:
    path = clips[0].path
    name = f"{clips[0].origin}: {clips[0].name}" if clips[0].origin else str(path)
    if not path.is_file():
        return dict.fromkeys(clips, f"{name}: no such file")
    files = {clip.span: folder / digest(_VERSION, stamp(path), clip.span) for clip in clips}
    missing = [span for span, file in files.items() if _header(file) is None]
    try:
        if None in missing:
            meter = _BandMeter()
            _store(files[None], resample(map(meter, native_blocks(path, name))), meter)
        if bounds := [span for span in missing if span]:
            meter = _BandMeter()
            for index, blocks in spans(resample(map(meter, native_blocks(path, name))), bounds):
                if blocks:
                    _store(files[bounds[index]], blocks, meter)
    except AudioError as error:
        return dict.fromkeys(clips, str(error))
    results: dict[Clip, Sound | str] = {}
    for clip in clips:
        header = _header(files[clip.span])
        results[clip] = Sound(clip, files[clip.span], **header) if header else f"{clip}: the file ends before that"
    return results


def _header(file: Path) -> dict | None:
    with suppress(FileNotFoundError, ValueError), file.open("rb") as opened:
        header = json.loads(opened.read(_HEADER))
        if os.fstat(opened.fileno()).st_size == _HEADER + 4 * header["size"]:
            file.touch()
            return header
    return None


def _store(file: Path, blocks: Iterable[Samples], meter: "_BandMeter") -> None:
    fingerprint, size, total, has_gaps = hashlib.sha256(), 0, 0, False
    with replacing(file) as temporary, temporary.open("wb") as out:
        out.seek(_HEADER)
        for piece in pieces(blocks):
            sound = trim(piece.samples) + np.float32(0)  # contiguous, and -0.0 hashes as 0.0
            fingerprint.update(sound.data)
            out.write(sound.data)
            size, total = size + len(sound), total + len(piece.samples)
            frames = np.abs(sound[: len(sound) // _GAP * _GAP]).reshape(-1, _GAP)
            has_gaps |= bool((frames.max(axis=1) < SILENCE).any())
        header = {
            "fingerprint": fingerprint.hexdigest()[:16],
            "size": size,
            "seconds": total / SAMPLE_RATE,
            "has_gaps": has_gaps,
            "unheard": meter.share,
        }
        out.seek(0)
        out.write(json.dumps(header).encode().ljust(_HEADER))


class _BandMeter:
    """Estimates, from frames spread over the passing blocks, the share of energy that resampling removes."""

    _FRAME = 512

    def __init__(self) -> None:
        self._above = self._all = 0.0

    def __call__(self, block: Block) -> Block:
        samples, rate = block
        count = len(samples) // self._FRAME
        if rate > SAMPLE_RATE and count:
            frames = samples[: count * self._FRAME].reshape(count, self._FRAME, -1)[:: 1 + count // 64]
            frames = (frames - frames.mean(axis=1, keepdims=True)) * np.hanning(self._FRAME)[:, None]
            power = (np.abs(np.fft.rfft(frames, axis=1)) ** 2).sum(axis=(0, 2))
            self._above += power[np.fft.rfftfreq(self._FRAME, 1 / rate) > SAMPLE_RATE / 2].sum()
            self._all += power.sum()
        return block

    @property
    def share(self) -> float:
        return round(float(self._above / self._all), 4) if self._all else 0.0
