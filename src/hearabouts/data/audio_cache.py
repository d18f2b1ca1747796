"""Decoding clips once, into files from which any crop can be read.

A file holds the samples, then a header in JSON, then the header's length. One that was cut short fails to parse, and
is decoded again.
"""

import json
import math
import os
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hearabouts.audio import DEFAULT_RATE, SILENCE
from hearabouts.audio.bandwidth import BandwidthMeter
from hearabouts.audio.chunks import Chunk, Segmenter, route_spans
from hearabouts.audio.decode import Block, native_blocks
from hearabouts.audio.windows import trim_silence
from hearabouts.caches import Cache
from hearabouts.data.clips import Clip
from hearabouts.data.fingerprints import AudioHash, Excerpt, identities_of
from hearabouts.data.overruns import check_overruns
from hearabouts.data.sounds import Sound
from hearabouts.errors import AudioError
from hearabouts.machine import cpu_count, map_ahead
from hearabouts.progress import Progress
from hearabouts.storage import digest, errors_naming, file_state, replacing

_VERSION = 2
_LENGTH_BYTES = 4
_SHORTEST_GAP_S = 0.05

_Result = Sound | AudioError | None  # None for a segment that starts after the end of its recording


@dataclass(frozen=True)
class Decoded:
    sounds: list[Sound]
    silent: list[Clip]
    unreadable: list[str]  # a sentence for each file or clip that cannot be used
    notes: list[str]  # on files that could be read, and on segments that their file is too short for


def decode_clips(clips: Sequence[Clip], sample_rate: int = DEFAULT_RATE) -> Decoded:
    """Decode what is not in the cache yet, in parallel, each file in one pass.

    It is an error if most segments of a table end long after their recordings.
    """
    cache = Cache("audio")
    by_file: dict[Path, list[Clip]] = defaultdict(list)
    for clip in clips:
        by_file[clip.path].append(clip)
    results: dict[Clip, _Result] = {}
    notes: list[str] = []
    with ThreadPoolExecutor(cpu_count()) as pool, Progress("Decoding", len(by_file)) as progress:
        loaded = map_ahead(pool, lambda own: _load(own, sample_rate, cache.folder), by_file.values(), 4 * cpu_count())
        for own_results, own_notes in loaded:
            results |= own_results
            notes += own_notes
            progress.advance()
    cache.forget_unused()
    ordered = [results[clip] for clip in clips]
    sounds = [result for result in ordered if isinstance(result, Sound)]
    too_late = [clip for clip, result in zip(clips, ordered, strict=True) if result is None]
    errors = dict.fromkeys(str(result) for result in ordered if isinstance(result, AudioError))
    return Decoded(
        sounds=[sound for sound in sounds if sound.size],
        silent=[sound.clip for sound in sounds if not sound.size],
        unreadable=[*errors, *(f"{clip}: the file ends before that" for clip in too_late)],
        notes=[*check_overruns(sounds, too_late), *dict.fromkeys(notes)],
    )


def _load(clips: list[Clip], rate: int, folder: Path) -> tuple[dict[Clip, _Result], list[str]]:
    """For the clips of one file: each one's sound or what is wrong with it, and the decoder's notes."""
    path = clips[0].path
    name = f"{clips[0].origin}: {clips[0].name}" if clips[0].origin else str(path)
    state = file_state(path)
    files = {clip: folder / digest(_VERSION, state, rate, clip.span, clip.channel) for clip in clips}
    headers = {file: _read_header(file) for file in files.values()}
    if missing := {file: clip for clip, file in files.items() if headers[file] is None}:
        try:
            headers |= _decode(path, name, missing, rate)
        except AudioError as error:
            return dict.fromkeys(clips, AudioError(str(error))), []
    results: dict[Clip, _Result] = {}
    notes = []
    for clip, file in files.items():
        if header := headers[file]:
            sources = tuple(map(Excerpt.parse, header["sources"]))
            results[clip] = Sound(clip, file, rate, sources=sources, **header["sound"])
            notes += [f"{name}: {note}" for note in header["notes"]]
        else:
            results[clip] = None
    return results, notes


def _read_header(file: Path) -> dict[str, Any] | None:
    with suppress(OSError, ValueError, TypeError, KeyError), file.open("rb") as opened:
        header_end = opened.seek(-_LENGTH_BYTES, os.SEEK_END)
        header_start = opened.seek(header_end - int.from_bytes(opened.read(), "little"))
        header = json.loads(opened.read(min(header_end - header_start, 1 << 16)))
        if header_start == 4 * header["sound"]["size"]:
            file.touch()
            return header
    return None


def _decode(path: Path, name: str, wanted: dict[Path, Clip], rate: int) -> dict[Path, dict[str, Any] | None]:
    """Write each wanted clip to its file of the cache, and give the headers.

    All of the recording is read even for a short clip, because its fingerprint is needed.
    """
    files, clips = list(wanted), list(wanted.values())
    notes: list[str] = []
    recording_hash, recording_s = AudioHash(), 0.0

    def measured(block: Block) -> Block:
        nonlocal recording_s
        recording_s += len(block[0]) / block[1]
        return recording_hash.add(block)

    with ExitStack() as stack:
        writers: dict[int, _ClipWriter] = {}
        blocks = map(measured, native_blocks(path, name, note=notes.append))
        for index, block in route_spans(blocks, [clip.span or (0.0, math.inf) for clip in clips]):
            if index not in writers:
                writers[index] = _ClipWriter(stack.enter_context(replacing(files[index])), clips[index], rate)
            writers[index].add(block)
        try:
            identities = identities_of(path, recording_hash.fingerprint)
        except OSError as error:
            raise AudioError(f"{name}: {error.strerror}") from error
        return {files[index]: writer.close(identities, recording_s, notes) for index, writer in writers.items()}


def channel_of(clip: Clip, block: Block) -> Block:
    """The channel that the clip names, or else all."""
    (samples, rate), channel = block, clip.channel
    if channel is None:
        return block
    if channel > samples.shape[1]:
        raise AudioError(f"{clip}: there is no channel {channel}, as the file has {samples.shape[1]}")
    return samples[:, channel - 1 : channel], rate


class _ClipWriter:
    """Takes one clip's blocks. It keeps no file open, since thousands of clips may overlap."""

    def __init__(self, file: Path, clip: Clip, rate: int) -> None:
        self._file, self._clip, self._rate = file, clip, rate
        self._segmenter: Segmenter | None = Segmenter(rate)
        self._meter = BandwidthMeter(rate)
        self._own_hash = AudioHash() if clip.span or clip.channel else None  # otherwise it is the recording's
        self._size = self._untrimmed_size = 0
        self._has_gaps = False

    def add(self, block: Block | None) -> None:
        """None ends the clip."""
        assert self._segmenter
        if block is None:
            chunks, self._segmenter = self._segmenter.finish(), None
        else:
            block = channel_of(self._clip, block)
            self._meter.add(block)
            if self._own_hash:
                self._own_hash.add(block)
            chunks = self._segmenter.push(block)
        for chunk in chunks:
            self._write(chunk)

    def close(self, identities: list[Excerpt], recording_s: float, notes: list[str]) -> dict[str, Any]:
        """Write the header, and give it. `identities` are the recording's, with its audio's fingerprint first."""
        span = self._clip.span
        header = {
            "sound": {
                "size": self._size,
                "fingerprint": self._own_hash.fingerprint if self._own_hash else identities[0].recording,
                "seconds": self._untrimmed_size / self._rate,
                "recording_s": round(recording_s, 6),
                "has_gaps": self._has_gaps,
                "energy_lost": self._meter.energy_lost,
                "rolloff_hz": self._meter.rolloff_hz,
            },
            "sources": [str(identity.part(*span) if span else identity) for identity in identities],
            "notes": notes,
        }
        text = json.dumps(header).encode()
        self._append(text + len(text).to_bytes(_LENGTH_BYTES, "little"))
        return header

    def _write(self, chunk: Chunk) -> None:
        samples = np.ascontiguousarray(trim_silence(chunk.samples))
        self._append(samples.data)
        self._size += len(samples)
        self._untrimmed_size += len(chunk.samples)
        gap = round(_SHORTEST_GAP_S * self._rate)
        peaks = np.abs(samples[: len(samples) // gap * gap]).reshape(-1, gap).max(axis=1)
        self._has_gaps |= bool((peaks < SILENCE).any())

    def _append(self, content: bytes | memoryview) -> None:
        with errors_naming(self._file.parent), self._file.open("ab") as file:
            file.write(content)
