"""Splits that do not leak: a group, a recording or a repeated sound is never on two sides."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from hearabouts.data import SplitKind
from hearabouts.data.clips import Clip, Dataset, normal_fold
from hearabouts.data.groups import has_real_group, hold_out
from hearabouts.data.sounds import Sound, coverage_of, labels_in
from hearabouts.errors import HearaboutsError, some

NOTABLE_FRACTION = 0.1  # of the test clips; when more are related to training clips, a result is marked optimistic


class Caveat(NamedTuple):
    """A sentence that must stand beside a result."""

    text: str
    optimistic: bool = False  # whether it means that the result may be too good


class SplitMethod(NamedTuple):
    """How the test clips were chosen."""

    kind: SplitKind
    text: str


OFFICIAL = SplitMethod("official", "the data's own test split")
BY_FILE = Caveat(
    "Split by file, so the result may be optimistic: clips from one place or recording can be on both sides. "
    "To give groups, put such clips in one subfolder of their class folder, or add a 'group' column to the table.",
    optimistic=True,
)


@dataclass(frozen=True)
class Split:
    train: Sequence[Sound]
    test: Sequence[Sound]
    method: SplitMethod
    validation: Sequence[Sound] = ()
    caveats: tuple[Caveat, ...] = ()
    notes: tuple[str, ...] = ()
    seen_test_clips: int = 0  # left out, because a model that the run builds on had seen them

    def with_caveat(self, caveat: Caveat) -> "Split":
        return replace(self, caveats=(*self.caveats, caveat))

    def with_note(self, note: str) -> "Split":
        return replace(self, notes=(*self.notes, note))


def own_test_clips(dataset: Dataset, test_fold: int | str | None) -> tuple[set[Clip], SplitMethod] | None:
    """The test clips that the data itself names, if it does."""
    if test_fold is not None:
        fold = normal_fold(test_fold)
        clips = {clip for clip in dataset.clips if clip.fold == fold}
        if not clips or not fold:
            known = f"Its folds are {some(fold_names(dataset), 12)}" if dataset.has_folds else "It has no fold column"
            raise HearaboutsError(f"{dataset.name} has no fold {test_fold}. {known}.")
        return clips, SplitMethod("fold", f"fold {fold} of the data")
    if dataset.has_test_part:
        return {clip for clip in dataset.clips if clip.part == "test"}, OFFICIAL
    return None


def fold_names(dataset: Dataset) -> list[str]:
    return sorted({clip.fold for clip in dataset.clips} - {""}, key=lambda fold: (len(fold), fold))


def split_off_test(
    dataset: Dataset,
    sounds: Sequence[Sound],
    test_fold: int | str | None,
    fraction: float,
    seed: int,
    eligible: Sequence[Sound] | None = None,
) -> Split:
    """Test on the data's own test clips, or else on `fraction` of the clips, held back by group from the `eligible`."""
    if own := own_test_clips(dataset, test_fold):
        test_clips, method = own
        sounds = [sound for sound in sounds if sound.clip.part != "test" or sound.clip in test_clips]
        return split_with_test(sounds, [sound for sound in sounds if sound.clip in test_clips], method)
    if dataset.has_folds and fraction:  # official folds override groups, so a whole fold is the only clean test set
        return split_off_test(dataset, sounds, fold_names(dataset)[-1], fraction, seed)
    return held_back(*hold_out(sounds, fraction, seed, eligible))


def held_back(train: Sequence[Sound], test: Sequence[Sound]) -> Split:
    """A split of our own making, which says whether it had groups to go by."""
    unit, caveats = describe_grouping([*train, *test])
    return Split(train, test, SplitMethod("held_back", f"held back by {unit}"), caveats=caveats)


def describe_grouping(sounds: Sequence[Sound]) -> tuple[Literal["file", "group"], tuple[Caveat, ...]]:
    """What a split of these clips goes by, and the caveat if most of them have no group."""
    ungrouped = has_real_group(sounds).count(False)
    if ungrouped == len(sounds):
        return "file", (BY_FILE,)
    if ungrouped > len(sounds) / 2:
        return "group", (BY_FILE._replace(text=f"{ungrouped} clips have no group. {BY_FILE.text}"),)
    return "group", ()


def split_with_test(sounds: Sequence[Sound], test: Sequence[Sound], method: SplitMethod) -> Split:
    """Train on all of `sounds` but `test` and what shares its audio."""
    split = Split(without_audio_of(test, sounds), test, method)
    if copies := len(sounds) - len(test) - len(split.train):
        split = split.with_note(f"{copies} training clips have the same audio as a test clip, and are left out.")
    groups, recordings = {sound.clip.group for sound in split.train} - {""}, coverage_of(split.train)
    related = [sound for sound in test if sound.clip.group in groups or recordings.shares_recording(sound.excerpts)]
    if len(related) > NOTABLE_FRACTION * len(test):
        shared = f"{len(related)} test clips share a group or recording with training clips"
        split = split.with_caveat(Caveat(f"{shared}, so the result may be optimistic.", optimistic=True))
    return split


def without_audio_of(others: Sequence[Sound], sounds: Sequence[Sound]) -> list[Sound]:
    """The `sounds` that share no audio with any of the `others`."""
    theirs = coverage_of(others)
    return [sound for sound in sounds if not theirs.overlaps(sound.excerpts)]


def split_off_validation(split: Split, fraction: float, seed: int, eligible: Sequence[Sound] | None = None) -> Split:
    """Move the data's own validation clips, or else `fraction` by group, out of the training clips."""
    own = [sound for sound in split.train if sound.clip.part == "validation"]
    if own and len(own) < len(split.train):
        return replace(split, train=without_audio_of(own, split.train), validation=own)
    train, validation = hold_out(split.train, fraction, seed + 1, eligible)
    return replace(split, train=train, validation=validation)


def untested_classes(split: Split) -> tuple[Caveat, ...]:
    """A caveat on the classes that have no test clip, if there are any."""
    tested = set(labels_in(split.test))
    lacking = [label for label in labels_in(split.train) if label not in tested]
    if not lacking:
        return ()
    return (Caveat(f"Not measured, for lack of test clips (too few clips or groups to split): {some(lacking, 10)}."),)
