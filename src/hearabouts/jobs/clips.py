"""`--clips`: the best and the most doubtful segments or events of each class, saved to listen to and to train on."""

import csv
import heapq
import io
import itertools
import shutil
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from hearabouts.audio import HIGHEST_MODEL_RATE
from hearabouts.audio.chunks import cut_spans, to_mono
from hearabouts.audio.decode import Block, native_blocks
from hearabouts.data.fingerprints import AudioHash, Excerpt, identities_of, source_comment
from hearabouts.destinations.rules import check_results_folder
from hearabouts.errors import AudioError, HearaboutsError
from hearabouts.inference.prediction import Prediction
from hearabouts.jobs.identity import state_of
from hearabouts.jobs.inputs import Failures
from hearabouts.jobs.names import safe_name
from hearabouts.storage import digest, errors_naming, locked_work_folder, open_text, work_folder_of
from hearabouts.text import cell

_LONGEST_S = 60
_INDEX = "clips.csv"
_HEADINGS = ["file", "label", "group", "kind", "status", "source", "source_start_s", "score", "labelled_by"]
_STAGING = ".clips"  # no label's folder starts with a dot


class Pick(NamedTuple):
    kind: str  # best or doubtful
    row: Prediction

    @property
    def span(self) -> tuple[float, float]:
        return self.row.start_s, min(self.row.end_s, self.row.start_s + _LONGEST_S)

    @property
    def group(self) -> str:
        name = self.row.file or ""
        return f"{safe_name(Path(name).stem)}-{digest(name)[:6]}"

    @property
    def path(self) -> Path:
        """Read as data, this is a class folder with each recording as a group."""
        return Path(safe_name(self.row.label or ""), self.group, f"{self.kind}_{self.row.start_s:09.2f}s.wav")


class ClipPicker:
    """Keeps `count` segments of each kind for each class."""

    def __init__(self, count: int) -> None:
        self._count, self._order = count, itertools.count()
        self._heaps: dict[tuple[str, str], list[tuple[float, int, Prediction]]] = defaultdict(list)

    def add(self, row: Prediction) -> None:
        if row.label is None or row.score is None:
            return
        confidence = row.score
        if row.status == "ok":
            confidence += 1  # so that every unsure segment is more doubtful than this one
            self._offer("best", row.label, confidence, row)
        self._offer("doubtful", row.label, -confidence, row)

    def by_recording(self) -> dict[str, list[Pick]]:
        """A segment that is of both kinds counts as one of the best."""
        picks: dict[str, dict[tuple[float, str | None], Pick]] = defaultdict(dict)
        for (kind, _), heap in sorted(self._heaps.items()):
            for *_, row in heap:
                picks[row.file or ""].setdefault((row.start_s, row.label), Pick(kind, row))
        return {name: list(own.values()) for name, own in picks.items()}

    def _offer(self, kind: str, label: str, priority: float, row: Prediction) -> None:
        heap = self._heaps[kind, label]
        heapq.heappush(heap, (priority, next(self._order), row))
        if len(heap) > self._count:
            heapq.heappop(heap)


def check_clips_folder(folder: Path, own_state: str | None) -> None:
    """People sort clips by hand, so the folder must be empty, or in the `own_state` that this job left it in."""
    check_results_folder(folder)
    if _entries(folder) and clips_state(folder) != own_state:
        raise HearaboutsError(f"{folder} is not an empty folder. Choose a new one for the clips.")


def clips_state(folder: Path) -> str:
    below = [path for entry in _entries(folder) for path in (entry, *sorted(entry.rglob("*")))]
    return state_of(below)


def save_clips(picker: ClipPicker, folder: Path, own_state: str | None, failures: Failures) -> None:
    """The clips appear together at the end, so that a killed job leaves nothing in the way of its next run."""
    with locked_work_folder(folder / _STAGING) as work, errors_naming(folder):
        staged = work / "clips"
        shutil.rmtree(staged, ignore_errors=True)
        staged.mkdir()
        try:
            _write_index(_cut_all(picker, staged, failures), staged / _INDEX)
            check_clips_folder(folder, own_state)
            earlier = _entries(folder)
            new = list(staged.iterdir())
            (staged / _STAGING).mkdir()
            for entry in earlier:
                entry.rename(staged / _STAGING / entry.name)
            for entry in new:
                entry.rename(folder / entry.name)
        finally:
            shutil.rmtree(staged, ignore_errors=True)


def _entries(folder: Path) -> list[Path]:
    work = work_folder_of(folder / _STAGING)
    return sorted(entry for entry in folder.iterdir() if entry != work) if folder.exists() else []


def _cut_all(picker: ClipPicker, folder: Path, failures: Failures) -> list[Pick]:
    """Gives the picks that were saved. A recording that has vanished or changed gives none."""
    saved = []
    for name, picks in picker.by_recording().items():
        try:
            _cut(name, picks, folder)
            saved += picks
        except AudioError as error:
            failures.add(name, error)
            for pick in picks:
                shutil.rmtree((folder / pick.path).parent, ignore_errors=True)
    for label_folder in list(folder.iterdir()):
        if not any(label_folder.iterdir()):
            label_folder.rmdir()
    return saved


def _cut(name: str, picks: Sequence[Pick], folder: Path) -> None:
    """The recording's fingerprint is known only at its end, so the clips get their comments afterwards."""
    audio_hash = AudioHash()
    blocks = map(audio_hash.add, native_blocks(Path(name), name, note=lambda _: None))  # predicting gave the notes
    for index, span_blocks in cut_spans(blocks, [pick.span for pick in picks]):
        _write_wav(span_blocks, folder / picks[index].path)
    if not all((folder / pick.path).exists() for pick in picks):
        raise AudioError(f"{name}: it has become shorter since it was predicted")
    try:
        identities = identities_of(Path(name), audio_hash.fingerprint)
    except OSError as error:
        raise AudioError(f"{name}: {error.strerror}") from error
    for pick in picks:
        _add_sources(folder / pick.path, [identity.part(*pick.span) for identity in identities])


def _write_wav(blocks: list[Block], path: Path) -> None:
    """At the recording's own rate, so that the clip serves a model of any rate.

    libsndfile only ever gets a buffer: it cannot open every path, and does not say why a write failed.
    """
    rate = min(blocks[0][1], HIGHEST_MODEL_RATE)
    wav = io.BytesIO()
    soundfile.write(wav, np.clip(to_mono(blocks, rate), -1, 1), rate, "PCM_24", format="WAV")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(wav.getbuffer())


def _add_sources(path: Path, sources: Sequence[Excerpt]) -> None:
    wav = io.BytesIO(path.read_bytes())
    with soundfile.SoundFile(wav, "r+") as sound:
        sound.comment = source_comment(sources)
    path.write_bytes(wav.getbuffer())


def _write_index(picks: Sequence[Pick], path: Path) -> None:
    with open_text(path) as out:
        writer = csv.writer(out)
        writer.writerow(_HEADINGS)
        for pick in sorted(picks, key=lambda pick: pick.path.as_posix()):
            row = pick.row
            texts = [pick.path.as_posix(), row.label or "", pick.group, pick.kind, row.status, row.file or ""]
            writer.writerow([*map(cell, texts), row.start_s, f"{row.score:.4f}", "model"])
