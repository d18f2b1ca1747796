"""Which clips an epoch draws, and their random crops as batches on the device."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from hearabouts.audio import SAMPLE_RATE
from hearabouts.audio.windows import is_silent
from hearabouts.data.cache import Sound
from hearabouts.evaluation.metrics import balanced_weights
from hearabouts.machine import map_ahead
from hearabouts.training.hardware import Hardware, send
from hearabouts.training.recipe import MemberRecipe

_ONE_CROP_PER = 10 * SAMPLE_RATE
_SMALLEST_BATCH = 8
_TRIES = 10


def epoch_shape(sounds: Sequence[Sound], spec: MemberRecipe, processes: int) -> tuple[int, int]:
    """The steps of an epoch, and the batch size over all processes. Small data gets a smaller batch."""
    crops = int(_draws(sounds).sum())
    batch = min(spec.batch_size, max(crops // spec.min_steps, min(crops, _SMALLEST_BATCH)))
    batch = max(batch, 2 * processes)  # batch norm needs two
    return max(1, crops // batch), batch


def _draws(sounds: Sequence[Sound]) -> np.ndarray:
    """One crop a clip, and one for each 10 s of a long one."""
    return np.array([max(1, round(sound.size / _ONE_CROP_PER)) for sound in sounds])


class Crops:
    """A clip shorter than the crop is repeated, and a crop of digital silence is drawn again."""

    def __init__(
        self,
        sounds: Sequence[Sound],
        truth: np.ndarray,
        spec: MemberRecipe,
        size: int,
        balance: bool,
        hardware: Hardware,
    ) -> None:
        self.sounds, self.size, self.hardware = sounds, size, hardware
        self.steps, self.batch = epoch_shape(sounds, spec, hardware.processes)
        self._truth = torch.from_numpy(truth).to(hardware.device)
        self._sizes = np.array([sound.size for sound in sounds])
        self._pool = np.repeat(np.arange(len(sounds)), _draws(sounds))
        self._chances = balanced_weights(truth[self._pool]) if balance else None
        self._resident: Tensor | None = None
        if hardware.fits(4 * int(self._sizes.sum())):
            self.keep_on_device()

    def keep_on_device(self) -> None:
        self._offsets = np.concatenate([[0], self._sizes.cumsum()])
        self._resident = torch.empty(int(self._offsets[-1]), device=self.hardware.device)
        for sound, offset in zip(self.sounds, self._offsets, strict=False):
            self._resident[offset : offset + sound.size] = torch.from_numpy(sound.read())

    def epoch(self, rng: np.random.Generator) -> Iterator[tuple[Tensor, Tensor]]:
        """This process's share of each batch: (crops, size) and (crops, classes). Every process draws alike."""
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
            for clips, waveform in map_ahead(pool, lambda batch: self._read(*batch), batches, 4):
                yield send(waveform, self.hardware.device), self._truth[clips].float()

    def _start(self, sound: Sound, chance: float) -> int:
        if sound.size < self.size:
            return int(chance * sound.size)
        for _ in range(_TRIES):
            start = int(chance * (sound.size - self.size + 1))
            if not sound.has_gaps or not is_silent(sound.read(start, self.size)):
                return start
            chance = (chance + 0.618034) % 1
        return 0  # a trimmed clip starts with sound

    def _read(self, clips: np.ndarray, chances: np.ndarray) -> tuple[np.ndarray, Tensor]:
        waveform = torch.empty(len(clips), self.size, pin_memory=self.hardware.device.type == "cuda")
        for row, index, chance in zip(waveform.numpy(), clips, chances, strict=True):
            sound = self.sounds[index]
            start = self._start(sound, chance)
            short = sound.size < self.size
            row[:] = np.resize(np.roll(sound.read(), -start), self.size) if short else sound.read(start, self.size)
        return clips, waveform

    def _gather(self, audio: Tensor, clips: np.ndarray, chances: np.ndarray) -> tuple[Tensor, Tensor]:
        starts = [self._start(self.sounds[index], chance) for index, chance in zip(clips, chances, strict=True)]
        plan = torch.from_numpy(np.stack([clips, self._offsets[clips], starts, self._sizes[clips]]))
        rows, offset, start, size = send(plan, audio.device)[:, :, None]
        places = offset + (start + torch.arange(self.size, device=audio.device)) % size
        return audio[places], self._truth[rows[:, 0]].float()
