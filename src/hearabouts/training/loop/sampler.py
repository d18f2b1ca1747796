"""Which clips an epoch draws, and their random crops as batches on the device."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hearabouts.audio.windows import is_silent
from hearabouts.data.sounds import Sound
from hearabouts.labelling import balanced_weights
from hearabouts.machine import map_ahead
from hearabouts.training.hardware import Hardware, send
from hearabouts.training.loop.augmentation import Playback
from hearabouts.training.loop.losses import Targets
from hearabouts.training.recipes.schema import MemberRecipe

_SECONDS_PER_CROP = 10
_SMALLEST_BATCH = 8
_TRIES = 10
_GOLDEN_RATIO = 0.618034  # steps of this size spread over 0 to 1 most evenly
_BATCHES_AHEAD = 4


class EpochShape(NamedTuple):
    steps: int
    batch_size: int  # over all processes


def epoch_shape(sounds: Sequence[Sound], recipe: MemberRecipe, processes: int) -> EpochShape:
    """Small data gets a smaller batch, so that an epoch has the recipe's `min_steps`."""
    crops = len(clips_of_crops(sounds))
    batch_size = min(recipe.batch_size, max(crops // recipe.min_steps, min(crops, _SMALLEST_BATCH)))
    batch_size = max(batch_size, 2 * processes)  # batch norm needs two
    return EpochShape(max(1, crops // batch_size), batch_size)


def clips_of_crops(sounds: Sequence[Sound]) -> np.ndarray:
    """The clip of each crop of an epoch. A clip gets one crop, and a long one gets one for each 10 s."""
    crops = [max(1, round(sound.size / sound.sample_rate / _SECONDS_PER_CROP)) for sound in sounds]
    return np.repeat(np.arange(len(sounds)), crops)


class Place(NamedTuple):
    row: int  # of the crop's targets
    start: int  # in samples


def random_start(sound: Sound, size: int, draw: float) -> int:
    """Where a crop that is not silent starts, for a random `draw` from 0 to 1."""
    return _audible_place(sound, size, draw, partial(_place_anywhere, sound, size, 0)).start


def _place_anywhere(sound: Sound, size: int, row: int, draw: float) -> Place:
    starts = sound.size if sound.size < size else sound.size - size + 1
    return Place(row, int(draw * starts))


def _audible_place(sound: Sound, size: int, draw: float, place_at: Callable[[float], Place]) -> Place:
    """The first of some places whose crop is not digital silence."""
    for _ in range(_TRIES):
        place = place_at(draw)
        if not sound.has_gaps or not is_silent(sound.read_looped(place.start, size)):
            return place
        draw = (draw + _GOLDEN_RATIO) % 1
    return place_at(0)  # a trimmed clip starts with sound


class Views(NamedTuple):
    """Fixed, augmented excerpts of the clips, which a teacher has scored. The views of a clip are consecutive rows."""

    first_rows: np.ndarray  # of each clip, and then the number of rows
    starts: np.ndarray
    playback: Playback
    slack: int  # by how many samples a view is longer than a crop

    def place(self, sound: Sound, clip: int, draw: float) -> Place:
        """A crop within one of the clip's views."""
        first, end = self.first_rows[clip : clip + 2]
        view, position = divmod(draw * (end - first), 1)
        row = int(first + view)
        start = int(self.starts[row] + position * self.slack * self.playback.speeds[row])
        return Place(row, start % sound.size)


class TrainingSet(NamedTuple):
    sounds: Sequence[Sound]
    truth: np.ndarray  # (clips, classes), by which the classes are balanced
    targets: Targets  # a row for each view if there are views, and else for each clip
    views: Views | None = None

    @classmethod
    def labelled(cls, sounds: Sequence[Sound], truth: np.ndarray) -> "TrainingSet":
        return cls(sounds, truth, Targets(torch.from_numpy(truth)))


class Batch(NamedTuple):
    waveform: Tensor  # (crops, size)
    targets: Targets
    playback: Playback | None  # that of the crops' views, if they come from views


class CropSampler:
    """Draws crops of `size` samples. A shorter clip is repeated, and a crop of digital silence is drawn again."""

    def __init__(self, data: TrainingSet, shape: EpochShape, size: int, balance: bool, hardware: Hardware) -> None:
        self._sounds, self._views = data.sounds, data.views
        self._shape, self._size, self._hardware = shape, size, hardware
        self._targets = data.targets.map(lambda tensor: tensor.to(hardware.device))
        self._clips = clips_of_crops(data.sounds)
        self._probabilities = balanced_weights(data.truth[self._clips]) if balance else None
        fits = hardware.fits(4 * sum(sound.size for sound in data.sounds))
        self._resident = _ResidentAudio(data.sounds, hardware.device) if fits else None

    def epoch(self, rng: np.random.Generator) -> Iterator[Batch]:
        """This process's part of each batch. Every process must pass the same `rng`."""
        shape, hardware = self._shape, self._hardware
        count = shape.steps * shape.batch_size
        if self._probabilities is None:
            clips = np.resize(rng.permutation(self._clips), count)
        else:
            clips = rng.choice(self._clips, count, p=self._probabilities)
        mine = slice(hardware.rank, None, hardware.processes)
        batches = zip(clips.reshape(shape)[:, mine], rng.random(shape)[:, mine], strict=True)
        if self._resident is not None:
            for batch_clips, draws in batches:
                rows, starts = self._places(batch_clips, draws)
                yield self._batch(rows, self._resident.crops(batch_clips, starts, self._size))
            return
        with ThreadPoolExecutor(1 if hardware.is_cpu else 4) as pool:
            for rows, waveform in map_ahead(pool, lambda batch: self._read(*batch), batches, _BATCHES_AHEAD):
                yield self._batch(rows, send(waveform, hardware.device))

    def _places(self, clips: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The crops' rows of targets, and their starts."""
        places = np.array([self._place(clip, draw) for clip, draw in zip(clips.tolist(), draws.tolist(), strict=True)])
        return places[:, 0].copy(), places[:, 1]

    def _place(self, clip: int, draw: float) -> Place:
        sound = self._sounds[clip]
        if self._views is None:
            return _audible_place(sound, self._size, draw, partial(_place_anywhere, sound, self._size, clip))
        return _audible_place(sound, self._size, draw, partial(self._views.place, sound, clip))

    def _read(self, clips: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, Tensor]:
        waveform = torch.empty(len(clips), self._size, pin_memory=self._hardware.device.type == "cuda")
        rows, starts = self._places(clips, draws)
        for crop, clip, start in zip(waveform.numpy(), clips, starts.tolist(), strict=True):
            crop[:] = self._sounds[clip].read_looped(start, self._size)
        return rows, waveform

    def _batch(self, rows: np.ndarray, waveform: Tensor) -> Batch:
        targets = self._targets.rows(send(torch.from_numpy(rows), self._hardware.device))
        return Batch(waveform, targets, self._views.playback.rows(rows) if self._views else None)


class _ResidentAudio:
    """All clips end to end on the GPU, so that a step reads nothing from disk."""

    def __init__(self, sounds: Sequence[Sound], device: torch.device) -> None:
        self._sizes = np.array([sound.size for sound in sounds])
        self._offsets = self._sizes.cumsum() - self._sizes
        self._audio = torch.empty(int(self._sizes.sum()), device=device)
        for sound, offset in zip(sounds, self._offsets.tolist(), strict=True):
            self._audio[offset : offset + sound.size] = torch.from_numpy(sound.read())

    def crops(self, clips: np.ndarray, starts: np.ndarray, size: int) -> Tensor:
        device = self._audio.device
        table = torch.from_numpy(np.stack([self._offsets[clips], starts, self._sizes[clips]]))
        offset, start, clip_size = send(table, device)[:, :, None]
        return self._audio[offset + (start + torch.arange(size, device=device)) % clip_size]
