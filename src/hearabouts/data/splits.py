"""Splits that do not leak: a group, a recording or a repeated sound is never on two sides."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from hearabouts.data.cache import Sound
from hearabouts.data.clips import Clip, Dataset, labels_of
from hearabouts.data.formats.tables import normal_fold
from hearabouts.errors import HearaboutsError, some

OWN_SPLIT = "the data's own test split"
BY_FILE = (
    "Split by file, so the figure may be optimistic: clips from one place or recording can be on both sides. "
    "To give groups, put such clips in one subfolder of their class folder, or add a 'group' column to the table."
)


@dataclass
class Split:
    train: list[Sound]
    validation: list[Sound]
    test: list[Sound]
    method: str  # how the test clips were chosen
    caveats: list[str] = field(default_factory=list)  # what must stand beside any figure from this split
    notes: list[str] = field(default_factory=list)
    seen: int = 0  # test clips that were left out, as a model that the run builds on had seen them


def own_test_clips(dataset: Dataset, test_fold: int | str | None) -> tuple[set[Clip], str] | None:
    """The test clips that the data itself names, and a description of them."""
    if test_fold is not None:
        fold = normal_fold(test_fold)
        clips = {clip for clip in dataset.clips if clip.fold == fold}
        if not clips or not fold:
            known = f"Its folds are {some(fold_names(dataset), 12)}" if dataset.has_folds else "It has no fold column"
            raise HearaboutsError(f"{dataset.source} has no fold {test_fold}. {known}.")
        return clips, f"fold {fold} of the data"
    if dataset.has_test_part:
        return {clip for clip in dataset.clips if clip.part == "test"}, OWN_SPLIT
    return None


def fold_names(dataset: Dataset) -> list[str]:
    return sorted({clip.fold for clip in dataset.clips} - {""}, key=lambda fold: (len(fold), fold))


def split_off_test(
    dataset: Dataset,
    sounds: Sequence[Sound],
    test_fold: int | str | None,
    share: float,
    seed: int,
    fresh: Sequence[Sound] | None = None,
) -> Split:
    """The data's own test clips, or else `share` of the clips held back by group, from the `fresh` ones alone."""
    own = own_test_clips(dataset, test_fold)
    if own:
        sounds = [sound for sound in sounds if sound.clip.part != "test" or sound.clip in own[0]]
        return with_test(sounds, [sound for sound in sounds if sound.clip in own[0]], own[1])
    if dataset.has_folds and share:  # official folds override groups, so a whole fold is the only clean test set
        return split_off_test(dataset, sounds, fold_names(dataset)[-1], share, seed)
    rest, test = hold_out(sounds, share, seed, fresh)
    return by_group(Split(rest, [], test, "held back"), sounds)


def with_test(sounds: Sequence[Sound], test: list[Sound], method: str) -> Split:
    """Train on all but `test` and copies of its audio."""
    prints = {sound.fingerprint for sound in test}
    split = Split([sound for sound in sounds if sound.fingerprint not in prints], [], test, method)
    if copies := len(sounds) - len(test) - len(split.train):
        split.notes.append(f"{copies} training clips have the same audio as a test clip, and are left out.")
    groups = {sound.clip.group or sound.clip.path for sound in split.train}
    shared = sum((sound.clip.group or sound.clip.path) in groups for sound in test)
    if shared > len(test) / 10:
        split.caveats.append(
            f"{shared} test clips share a group or recording with training clips, so the figure may be optimistic."
        )
    return split


def count_ungrouped(sounds: Sequence[Sound]) -> int:
    """The clips that have no group, and are no stretch of a recording either."""
    return sum(not sound.clip.group and not sound.clip.span for sound in sounds)


def by_group(split: Split, sounds: Sequence[Sound]) -> Split:
    """Say whether a split of our own making had groups to go by."""
    loose = count_ungrouped(sounds)
    split.method += " by file" if loose == len(sounds) else " by group"
    if loose > len(sounds) / 2:
        split.caveats.append(BY_FILE if loose == len(sounds) else f"{loose} clips have no group. {BY_FILE}")
    return split


def split_off_validation(split: Split, share: float, seed: int, fresh: Sequence[Sound] | None = None) -> None:
    """Move the data's own validation clips, or else `share` by group, out of the training part."""
    own = [sound for sound in split.train if sound.clip.part == "validation"]
    if own and len(own) < len(split.train):
        split.train, split.validation = with_test(split.train, own, "").train, own
    else:
        split.train, split.validation = hold_out(split.train, share, seed + 1, fresh)


def unmeasured(split: Split) -> list[str]:
    """A sentence on the classes that have no test clip, if there are any."""
    tested = set(labels_of([sound.clip for sound in split.test]))
    lacking = [label for label in labels_of([sound.clip for sound in split.train]) if label not in tested]
    if not lacking:
        return []
    return [f"Not measured, for lack of test clips (too few clips or groups to split): {some(lacking, 10)}."]


def shuffled(sounds: Sequence[Sound]) -> list[Sound]:
    """An order that has nothing to do with class or name, so that the first few are a fair sample."""
    return sorted(sounds, key=lambda sound: sound.fingerprint)


def units(sounds: Sequence[Sound]) -> list[list[int]]:
    """Indices of the clips that must stay together: one group, one file or the same audio."""
    leader = list(range(len(sounds)))

    def find(index: int) -> int:
        while leader[index] != index:
            leader[index] = leader[leader[index]]
            index = leader[index]
        return index

    first: dict[object, int] = {}
    for index, sound in enumerate(sounds):
        for key in (("audio", sound.fingerprint), sound.clip.group or sound.clip.path, sound.clip.path):
            leader[find(index)] = find(first.setdefault(key, index))
    members: dict[int, list[int]] = defaultdict(list)
    for index in range(len(sounds)):
        members[find(index)].append(index)
    return list(members.values())


def _shuffled_units(sounds: Sequence[Sound], seed: int) -> Iterator[tuple[list[int], Counter[str]]]:
    """Units with their label counts, in an order that follows from their audio: new clips do not reshuffle it."""
    for unit in sorted(units(sounds), key=lambda unit: min(_lot(sounds[index], seed) for index in unit)):
        yield unit, Counter(label for index in unit for label in sounds[index].clip.labels or ("",))


def _lot(sound: Sound, seed: int) -> int:
    return int(sound.fingerprint, 16) * (0x9E3779B97F4A7C15 + 2 * seed * 0x2545F4914F6CDD1D) % (1 << 64)


def hold_out(
    sounds: Sequence[Sound], share: float, seed: int, fresh: Sequence[Sound] | None = None
) -> tuple[list[Sound], list[Sound]]:
    """Hold out about `share` of each class, in whole units of `fresh` clips. Every class keeps clips to train on."""
    if not share:
        return list(sounds), []
    allowed = {sound.fingerprint for sound in (sounds if fresh is None else fresh)}
    candidates = [c for c in _shuffled_units(sounds, seed) if all(sounds[i].fingerprint in allowed for i in c[0])]
    total = Counter(label for sound in sounds for label in sound.clip.labels or ("",))
    held: Counter[str] = Counter()
    chosen: set[int] = set()

    def take(unit: list[int], counts: Counter[str]) -> None:
        if unit[0] not in chosen and all(held[label] + count < total[label] for label, count in counts.items()):
            held.update(counts)
            chosen.update(unit)

    for unit, counts in candidates:  # first the units that bring their classes nearer to their share
        gaps = [(share * total[label] - held[label], count, total[label]) for label, count in counts.items()]
        if sum((abs(gap) - abs(gap - count)) / size for gap, count, size in gaps) > 0:
            take(unit, counts)
    for unit, counts in sorted(candidates, key=lambda candidate: len(candidate[0])):  # then one for each class left
        if any(not held[label] and total[label] > 2 for label in counts):
            take(unit, counts)
    return [s for i, s in enumerate(sounds) if i not in chosen], [s for i, s in enumerate(sounds) if i in chosen]


def assign_folds(sounds: Sequence[Sound], count: int, seed: int) -> np.ndarray:
    """A fold number for each clip: whole units, each class spread as evenly as they allow."""
    folds = np.zeros(len(sounds), int)
    filled: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(count))
    sizes = np.zeros(count)
    total = Counter(label for sound in sounds for label in sound.clip.labels or ("",))
    for unit, counts in sorted(_shuffled_units(sounds, seed), key=lambda candidate: -len(candidate[0])):
        crowding = np.sum([filled[label] * n / total[label] ** 2 for label, n in counts.items()], axis=0)
        fold = int(np.lexsort((sizes, crowding))[0])
        folds[unit] = fold
        sizes[fold] += len(unit)
        for label, n in counts.items():
            filled[label][fold] += n
    return folds
