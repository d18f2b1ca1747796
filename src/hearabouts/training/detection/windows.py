"""The windows that a detector is fitted on, in groups that can be held out."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from hearabouts.data.clips import Clip
from hearabouts.data.groups import group_numbers
from hearabouts.data.sounds import Sound, shuffled
from hearabouts.training.detection.mixes import Ingredients, Mix

_MIXES_A_CLASS = 160
_MOST_MIXES = 3000  # unless there are more examples than that
_NOISES, _DISTRACTORS = 160, 200
_MIXES_A_REJECTION, _MOST_REJECTION_MIXES = 5, 400
_REAL_FRACTION = 0.7  # of the mixes get the user's background, if there is any
_CLEAN_EVERY = 20
_FEWEST_GROUPS = 3
_BLOCK_S = 15  # neighbouring windows of background are so alike that they are held out together


@dataclass(frozen=True)
class Material:
    """The real audio of a detector."""

    examples: Sequence[Sound]
    in_context: Mapping[Sound, Clip] = field(default_factory=dict)  # a window as it was recorded, and its example
    unchecked: Sequence[Sound] = ()  # windows of background that may hold events
    checked: Sequence[Sound] = ()

    @property
    def background(self) -> list[Sound]:
        return [*self.unchecked, *self.checked]

    @property
    def sounds(self) -> list[Sound]:
        return [*self.examples, *self.in_context, *self.background]


def training_windows(
    material: Material, sizes: Sequence[int], seed: int, amount: float = 1.0, most_mixes: int = _MOST_MIXES
) -> list[Sound]:
    """The real windows, and mixes that take the `sizes` in turn. `amount` multiplies the number of mixes."""
    groups = example_groups(material.examples)
    windows = [in_group(window, groups[example]) for window, example in material.in_context.items()]
    windows += [in_group(window, _block_of(window)) for window in material.background]
    rate, rng = material.examples[0].sample_rate, np.random.default_rng(seed)
    backgrounds = material.background

    def next_ingredients(real_fraction: float) -> Ingredients:
        is_real = backgrounds and rng.random() < real_fraction
        background = backgrounds[rng.integers(len(backgrounds))] if is_real else None
        return Ingredients(sizes[int(rng.integers(len(sizes)))], rate, (seed, len(windows)), background=background)

    for example, count in _mix_counts(material.examples, amount, most_mixes).items():
        for turn in range(count):
            is_clean = turn % _CLEAN_EVERY == _CLEAN_EVERY // 4
            ingredients = next_ingredients(_REAL_FRACTION)._replace(example=example, is_clean=is_clean)
            windows.append(Mix.of(ingredients, groups[example.clip]))
    for _ in range(round(_NOISES * amount)):
        windows.append(Mix.of(next_ingredients(real_fraction=0)))
    for _ in range(round(_DISTRACTORS * amount)):
        windows.append(Mix.of(next_ingredients(real_fraction=1)._replace(distractor=True)))
    # A false alarm that the user has rejected must be learnt over other backgrounds, just as an example is.
    checked = shuffled(material.checked)
    for turn in range(round(amount * min(_MIXES_A_REJECTION * len(checked), _MOST_REJECTION_MIXES))):
        window = checked[turn % len(checked)]
        windows.append(Mix.of(next_ingredients(_REAL_FRACTION)._replace(example=window), _block_of(window)))
    return windows


def example_counts(examples: Sequence[Sound]) -> Counter[str]:
    return Counter(label for sound in examples for label in sound.clip.labels)


def in_group(sound: Sound, group: str) -> Sound:
    """The sound in this group alone. Its sources would tie it to all else from its recording."""
    return replace(sound, clip=replace(sound.clip, group=group), sources=())


def _mix_counts(examples: Sequence[Sound], amount: float, most_mixes: int) -> dict[Sound, int]:
    """Each class gets about as many mixes as any other, and each example at least one."""
    counts = example_counts(examples)
    a_class = amount * min(_MIXES_A_CLASS, most_mixes / len(counts))
    return {
        sound: max(1, round(a_class / min(counts[label] for label in sound.clip.labels)))
        for sound in shuffled(examples)
        if sound.clip.labels
    }


def example_groups(examples: Sequence[Sound]) -> dict[Clip, str]:
    """An example's own group, if its class has several. Otherwise the example is a group, or each of its mixes is."""
    numbers = group_numbers(examples).tolist()
    counts, numbers_of_class = example_counts(examples), defaultdict(set)
    for sound, number in zip(examples, numbers, strict=True):
        for label in sound.clip.labels:
            numbers_of_class[label].add(number)
    groups = {}
    for sound, number in zip(examples, numbers, strict=True):
        if all(len(numbers_of_class[label]) >= _FEWEST_GROUPS for label in sound.clip.labels):
            groups[sound.clip] = f"group {number}"
        else:
            groups[sound.clip] = sound.fingerprint if all(counts[label] > 1 for label in sound.clip.labels) else ""
    return groups


def _block_of(window: Sound) -> str:
    source = window.sources[0]
    return f"{source.recording} {source.start_s // _BLOCK_S}"
