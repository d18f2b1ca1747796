"""Which clips belong together, and dividing them so that they stay together."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from hearabouts.data.sounds import Sound

_NO_LABEL = ("",)  # clips without a label are divided as if they were a class


def group_numbers(sounds: Sequence[Sound]) -> np.ndarray:
    """A number for each clip. Clips share one if they have one named group, one recording or the same audio."""
    parent = list(range(len(sounds)))  # a union-find forest

    def root(index: int) -> int:
        while parent[index] != index:
            parent[index] = parent[parent[index]]
            index = parent[index]
        return index

    first_with: dict[tuple[str, str], int] = {}
    for index, sound in enumerate(sounds):
        keys = [("recording", excerpt.recording) for excerpt in sound.excerpts]
        if sound.clip.group:
            keys.append(("group", sound.clip.group))
        for key in keys:
            parent[root(index)] = root(first_with.setdefault(key, index))
    return np.unique([root(index) for index in range(len(sounds))], return_inverse=True)[1].astype(int)


def has_real_group(sounds: Sequence[Sound]) -> list[bool]:
    """Whether each clip's group says anything about its background.

    A named group does. A recording does only if it holds several classes. A file with a single class is just a clip,
    with or without times: nothing tells which other files were recorded beside it.
    """
    numbers = group_numbers(sounds).tolist()
    label_sets: dict[int, set[tuple[str, ...]]] = defaultdict(set)
    for sound, number in zip(sounds, numbers, strict=True):
        if sound.clip.span:
            label_sets[number].add(sound.clip.labels)
    return [bool(s.clip.group) or len(label_sets[number]) > 1 for s, number in zip(sounds, numbers, strict=True)]


def hold_out(
    sounds: Sequence[Sound], fraction: float, seed: int, eligible: Sequence[Sound] | None = None
) -> tuple[list[Sound], list[Sound]]:
    """The clips that stay, and about `fraction` of each class in whole groups of `eligible` clips.

    Every class keeps some clips to train on.
    """
    if not fraction:
        return list(sounds), []
    allowed = set(sounds if eligible is None else eligible)
    groups = [(group, counts) for group, counts in _shuffled_groups(sounds, seed) if allowed >= set(group)]
    total = _label_counts(sounds)
    held: Counter[str] = Counter()
    chosen: set[Sound] = set()

    def take(group: list[Sound], counts: Counter[str]) -> None:
        if group[0] not in chosen and all(held[label] + count < total[label] for label, count in counts.items()):
            held.update(counts)
            chosen.update(group)

    def improvement(label: str, count: int) -> float:
        lacking = fraction * total[label] - held[label]
        return (abs(lacking) - abs(lacking - count)) / total[label]

    # First come the groups that bring their classes nearer to the fraction, then the smallest for each class left.
    for group, counts in groups:
        if sum(improvement(label, count) for label, count in counts.items()) > 0:
            take(group, counts)
    for group, counts in sorted(groups, key=lambda pair: len(pair[0])):
        if any(not held[label] and total[label] > 2 for label in counts):
            take(group, counts)
    return [sound for sound in sounds if sound not in chosen], [sound for sound in sounds if sound in chosen]


def assign_folds(sounds: Sequence[Sound], count: int, seed: int) -> np.ndarray:
    """A fold number for each clip: whole groups, with each class spread as evenly as they allow.

    scikit-learn's StratifiedGroupKFold takes only one label a clip.
    """
    fold_of: dict[Sound, int] = {}
    clips_of_class: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(count))
    sizes = np.zeros(count)
    total = _label_counts(sounds)
    for group, counts in sorted(_shuffled_groups(sounds, seed), key=lambda pair: -len(pair[0])):
        crowding = np.sum([clips_of_class[label] * n / total[label] ** 2 for label, n in counts.items()], axis=0)
        fold = int(np.lexsort((sizes, crowding))[0])
        fold_of |= dict.fromkeys(group, fold)
        sizes[fold] += len(group)
        for label, n in counts.items():
            clips_of_class[label][fold] += n
    return np.array([fold_of[sound] for sound in sounds], int)


def _label_counts(sounds: Sequence[Sound]) -> Counter[str]:
    return Counter(label for sound in sounds for label in sound.clip.labels or _NO_LABEL)


def _shuffled_groups(sounds: Sequence[Sound], seed: int) -> Iterator[tuple[list[Sound], Counter[str]]]:
    """Groups with their label counts. The order follows from their audio, so new clips do not reshuffle it."""
    groups: dict[int, list[Sound]] = defaultdict(list)
    for sound, number in zip(sounds, group_numbers(sounds).tolist(), strict=True):
        groups[number].append(sound)
    multiplier = 0x9E3779B97F4A7C15 + 2 * seed * 0x2545F4914F6CDD1D  # odd, so it permutes the fingerprints

    def rank(group: list[Sound]) -> int:
        return min(int(sound.fingerprint, 16) * multiplier % 2**64 for sound in group)

    for group in sorted(groups.values(), key=rank):
        yield group, _label_counts(group)
