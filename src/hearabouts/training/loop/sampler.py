"""Which clips an epoch draws, and their random crops as batches on the device."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hearabouts.audio import SAMPLE_RATE, Samples
from hearabouts.audio.windows import is_silent
from hearabouts.data.cache import Sound
from hearabouts.evaluation.metrics import balanced_weights
from hearabouts.machine import map_ahead
from hearabouts.training.augment import Look
from hearabouts.training.hardware import Hardware, send
from hearabouts.training.recipe import MemberRecipe

_ONE_CROP_PER = 10 * SAMPLE_RATE
_SMALLEST_BATCH = 8
_TRIES = 10


def epoch_shape(sounds: Sequence[Sound], spec: MemberRecipe, processes: int) -> tuple[int, int]:
    """The steps of an epoch, and the batch size over all processes. Small data gets a smaller batch."""
    crops = int(draws(sounds).sum())
    batch = min(spec.batch_size, max(crops // spec.min_steps, min(crops, _SMALLEST_BATCH)))
    batch = max(batch, 2 * processes)  # batch norm needs two
    return max(1, crops // batch), batch


def draws(sounds: Sequence[Sound]) -> np.ndarray:
    """One crop a clip, and one for each 10 s of a long one."""
    return np.array([max(1, round(sound.size / _ONE_CROP_PER)) for sound in sounds])


def excerpt(sound: Sound, start: int, size: int) -> Samples:
    """`size` samples from `start` on. A sound that ends before that starts over."""
    samples = sound.read(start, size)
    lacking = size - len(samples)
    return np.concatenate([samples, np.resize(sound.read(0, lacking), lacking)]) if lacking else samples


def random_start(sound: Sound, size: int, chance: float) -> int:
    return _heard(sound, size, chance, lambda chance: (0, _anywhere(sound, size, chance)))[1]


def _anywhere(sound: Sound, size: int, chance: float) -> int:
    return int(chance * (sound.size if sound.size < size else sound.size - size + 1))


def _heard(sound: Sound, size: int, chance: float, place: Callable[[float], tuple[int, int]]) -> tuple[int, int]:
    """The first of some places whose crop is not digital silence."""
    for _ in range(_TRIES):
        row, start = place(chance)
        if not sound.has_gaps or not is_silent(excerpt(sound, start, size)):
            return row, start
        chance = (chance + 0.618034) % 1
    return place(0)  # a trimmed clip starts with sound


class Batch(NamedTuple):
    waveform: Tensor  # (crops, size)
    targets: Tensor
    look: Look | None  # if it is not left to chance


class Crops:
    """A clip shorter than the crop is repeated, and a crop of digital silence is drawn again.

    Classes are balanced by `truth`, which is also what the crops should give unless there are `targets`.
    """

    look: Look | None = None

    def __init__(
        self,
        sounds: Sequence[Sound],
        truth: np.ndarray,
        spec: MemberRecipe,
        size: int,
        balance: bool,
        hardware: Hardware,
        targets: np.ndarray | None = None,
    ) -> None:
        self.sounds, self.size, self.hardware = sounds, size, hardware
        self.steps, self.batch = epoch_shape(sounds, spec, hardware.processes)
        self._targets = torch.from_numpy(truth if targets is None else targets).to(hardware.device)
        self._sizes = np.array([sound.size for sound in sounds])
        self._pool = np.repeat(np.arange(len(sounds)), draws(sounds))
        self._chances = balanced_weights(truth[self._pool]) if balance else None
        self._resident: Tensor | None = None
        if hardware.fits(4 * int(self._sizes.sum())):
            self.keep_on_device()

    def keep_on_device(self) -> None:
        self._offsets = np.concatenate([[0], self._sizes.cumsum()])
        self._resident = torch.empty(int(self._offsets[-1]), device=self.hardware.device)
        for sound, offset in zip(self.sounds, self._offsets, strict=False):
            self._resident[offset : offset + sound.size] = torch.from_numpy(sound.read())

    def epoch(self, rng: np.random.Generator) -> Iterator[Batch]:
        """This process's share of each batch. Every process draws alike."""
        count = self.steps * self.batch
        if self._chances is None:
            drawn = np.resize(rng.permutation(self._pool), count)
        else:
            drawn = rng.choice(self._pool, count, p=self._chances)
        mine = slice(self.hardware.rank, None, self.hardware.processes)
        chance = rng.random((self.steps, self.batch))[:, mine]
        batches = zip(drawn.reshape(self.steps, self.batch)[:, mine], chance, strict=True)
        if self._resident is not None:
            yield from (self._gather(self._resident, *batch) for batch in batches)
            return
        with ThreadPoolExecutor(1 if self.hardware.device.type == "cpu" else 4) as pool:
            for rows, waveform in map_ahead(pool, lambda batch: self._read(*batch), batches, 4):
                yield Batch(send(waveform, self.hardware.device), self._targets[rows].float(), self._look(rows))

    def place(self, index: int, chance: float) -> tuple[int, int]:
        """For a crop of a clip: the row of its targets, and its start."""
        return index, _anywhere(self.sounds[index], self.size, chance)

    def _places(self, clips: np.ndarray, chances: np.ndarray) -> np.ndarray:
        pairs = zip(clips, chances, strict=True)
        return np.array([_heard(self.sounds[i], self.size, chance, partial(self.place, i)) for i, chance in pairs]).T

    def _look(self, rows: np.ndarray) -> Look | None:
        return self.look and self.look.of(rows)

    def _read(self, clips: np.ndarray, chances: np.ndarray) -> tuple[np.ndarray, Tensor]:
        waveform = torch.empty(len(clips), self.size, pin_memory=self.hardware.device.type == "cuda")
        rows, starts = self._places(clips, chances)
        for crop, index, start in zip(waveform.numpy(), clips, starts.tolist(), strict=True):
            crop[:] = excerpt(self.sounds[index], start, self.size)
        return rows, waveform

    def _gather(self, audio: Tensor, clips: np.ndarray, chances: np.ndarray) -> Batch:
        rows, starts = self._places(clips, chances)
        plan = torch.from_numpy(np.stack([rows, self._offsets[clips], starts, self._sizes[clips]]))
        row, offset, start, size = send(plan, audio.device)[:, :, None]
        places = offset + (start + torch.arange(self.size, device=audio.device)) % size
        return Batch(audio[places], self._targets[row[:, 0]].float(), self._look(rows))
