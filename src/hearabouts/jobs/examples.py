"""The best and the most doubtful stretches of each class, saved to listen to and to train on."""

import csv
import heapq
import itertools
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import soundfile

from hearabouts.audio import SAMPLE_RATE
from hearabouts.audio.pieces import downmix, join, spans
from hearabouts.audio.resample import decode
from hearabouts.errors import AudioError, HearaboutsError
from hearabouts.inference.prediction import Prediction
from hearabouts.storage import digest, replacing
from hearabouts.text import cell

_LONGEST_S = 60
_INDEX = "clips.csv"


def check_folder(folder: Path) -> None:
    """People sort these clips by hand, so nothing is ever written among earlier ones."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise HearaboutsError(f"{folder} is not an empty folder. Choose a new one for the clips.")


class Examples:
    def __init__(self, count: int) -> None:
        self.count, self._order = count, itertools.count()
        self._heaps: dict[tuple[str, str], list[tuple[float, int, Prediction]]] = defaultdict(list)

    def add(self, row: Prediction) -> None:
        if row.label is None or row.score is None:
            return
        trust = row.score + (row.status == "ok")
        for kind, merit in (("best", trust), ("doubtful", -trust))[row.status != "ok" :]:
            heap = self._heaps[kind, row.label]
            (heapq.heappush if len(heap) < self.count else heapq.heappushpop)(heap, (merit, next(self._order), row))

    def save(self, folder: Path) -> None:
        """Write LABEL/RECORDING/KIND_STARTs.wav. As data, that is a class folder with each recording as a group."""
        by_file: dict[str, dict[float, tuple[str, Prediction]]] = defaultdict(dict)
        for (kind, _), heap in sorted(self._heaps.items()):
            for *_, row in heap:
                by_file[row.file or ""].setdefault(row.start_s, (kind, row))
        index = []
        for file, found in by_file.items():
            chosen = list(found.values())
            bounds = [(row.start_s, min(row.end_s, row.start_s + _LONGEST_S)) for _, row in chosen]
            recording = f"{safe_name(Path(file).stem)}-{digest(file)[:6]}"
            for place, blocks in spans(decode(Path(file), file), bounds):
                kind, row = chosen[place]
                if not blocks:
                    raise AudioError(f"{file}: it has become shorter since it was predicted")
                name = Path(safe_name(row.label or ""), recording, f"{kind}_{row.start_s:09.2f}s.wav")
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                with replacing(folder / name) as temporary, temporary.open("wb") as out:
                    soundfile.write(out, np.clip(downmix(join(blocks)), -1, 1), SAMPLE_RATE, "PCM_24", format="WAV")
                texts = map(cell, (name.as_posix(), row.label or "", recording, kind, row.status, file))
                index.append([*texts, row.start_s, f"{row.score:.4f}", "model"])
        folder.mkdir(parents=True, exist_ok=True)
        with (
            replacing(folder / _INDEX) as temporary,
            temporary.open("w", newline="", encoding="utf-8", errors="backslashreplace") as table,
        ):
            head = ["file", "label", "group", "kind", "status", "source", "source_start_s", "score", "labelled_by"]
            csv.writer(table).writerows([head, *sorted(index)])


def safe_name(text: str) -> str:
    """A file name that every system takes. Texts that had to change keep apart by a digest."""
    name = re.sub(r'[\x00-\x1f<>:"/\\|?*]', "_", text).strip(". ")[:60]
    reserved = re.fullmatch(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?", name)
    return name if name == text and name and not reserved else f"_{name}-{digest(text)[:6]}"
