"""Scoring clips with a torch network, on the windows that `predict` would use."""

import itertools
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hearabouts.audio.windows import trim
from hearabouts.data.cache import Sound
from hearabouts.inference.engine import CPU_BATCH, GPU_BATCH, windows_by_length
from hearabouts.inference.runtimes import Runner
from hearabouts.inference.scores import Pool
from hearabouts.model.card import Rule
from hearabouts.training.hardware import Hardware
from hearabouts.training.to_onnx import Whole

_PIECES_AT_ONCE = 64


class Hearing(NamedTuple):
    logits: np.ndarray  # (clips, classes)
    embeddings: np.ndarray  # (clips, size)

    @classmethod
    def of(cls, pools: Iterable[Pool]) -> "Hearing":
        logits, embeddings = zip(*((pool.logits, pool.embedding) for pool in pools), strict=True)
        return cls(np.stack(logits), np.stack(embeddings))


class Windows:
    """The windows of some clips in batches. Those that are heard every epoch stay on the card if they fit."""

    def __init__(
        self, sounds: Sequence[Sound], window: tuple[int, int], hardware: Hardware, often: bool = False
    ) -> None:
        self.sounds, self.window, self.hardware = sounds, window, hardware
        size = 4 * sum(sound.size + window[1] for sound in sounds)
        self._held = list(self._batches()) if often and hardware.fits(size) else None

    def hear(self, whole: Whole, rule: Rule, multi_label: bool) -> Hearing:
        pools = [Pool(rule, multi_label) for _ in self.sounds]
        whole.eval()
        for owners, votes, batch in self._held or self._batches():
            embeddings, logits = _forward(whole, batch, self.hardware)
            for owner in np.unique(owners):
                rows = owners == owner
                pools[owner].add(votes[rows], embeddings[rows], logits[rows])
        return Hearing.of(pools)

    def _batches(self) -> Iterator[tuple[np.ndarray, np.ndarray, Tensor]]:
        samples = CPU_BATCH if self.hardware.device.type == "cpu" else 2 * GPU_BATCH
        pieces = ((owner, trim(piece.samples)) for owner, sound in enumerate(self.sounds) for piece in sound.pieces())
        while chunk := list(itertools.islice(pieces, _PIECES_AT_ONCE)):
            for length, found in windows_by_length([sound for _, sound in chunk], self.window).items():
                for at in range(0, len(found), size := max(1, samples // length)):
                    places, votes, windows = zip(*found[at : at + size], strict=True)
                    batch = torch.from_numpy(np.stack(windows)).to(self.hardware.device)
                    yield np.array([chunk[place][0] for place in places]), np.array(votes, float), batch


def _forward(whole: Whole, batch: Tensor, hardware: Hardware) -> list[np.ndarray]:
    with torch.no_grad(), hardware.autocast():
        return [output.float().cpu().numpy() for output in whole(batch.to(hardware.device))]


def torch_runner(whole: Whole, hardware: Hardware) -> Runner:
    whole.to(hardware.device).eval()
    turn = threading.Lock()  # the engine calls from many threads; MPS aborts on that, and torch has its own

    def run(batch: np.ndarray) -> list[np.ndarray]:
        with turn:
            return _forward(whole, torch.from_numpy(batch), hardware)

    return run
