"""Which clips a student is tested on, and which unlabelled ones it may hear."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from hearabouts.data.cache import Sound
from hearabouts.data.clips import Dataset
from hearabouts.data.formats.layouts import recorder_days
from hearabouts.data.splits import Split, by_group, fold_names, split_off_test, with_test
from hearabouts.errors import HearaboutsError
from hearabouts.evaluation.seen import without_clips, without_recordings
from hearabouts.progress import log
from hearabouts.text import counted
from hearabouts.training.task import Task


def teachers_split(task: Task, dataset: Dataset, sounds: Sequence[Sound], test_fold: int | str | None) -> Split:
    """Test on the clips that the teacher was tested on. They are known by being the ones that it never saw."""
    assert task.teacher
    teacher, seen, share = task.teacher.model, task.seen(), task.recipe.test_share
    unseen = set(without_clips(sounds, f"{seen.clips} {seen.selected_on_test}"))
    fresh = list(task.fresh(sounds, of_teacher=True))

    def mostly_new(some: Iterable[Sound]) -> bool:
        return sum(1 if sound in unseen else -1 for sound in some) > 0

    if test_fold is None and not dataset.has_test_part and share:
        if dataset.has_folds:
            folds = [name for name in fold_names(dataset) if mostly_new(s for s in sounds if s.clip.fold == name)]
            if not folds:
                return Split(list(sounds), [], [], "no fold is new to the teacher")
            test_fold = folds[-1]
        elif len(unseen) < len(sounds):
            tested = teacher.card.training.get("clips", {}).get("test", 0)
            if len(fresh) <= max(tested, share * len(sounds)):  # more would be clips that were added since
                return by_group(Split(with_test(sounds, fresh, "").train, [], fresh, "held back"), sounds)
    split = split_off_test(dataset, sounds, test_fold, share, task.seed, fresh)
    if test_fold is not None and not mostly_new(split.test):
        raise HearaboutsError(
            f"The teacher {teacher.path} has seen {split.method}, so no student of it can be tested there. "
            "Leave out --test-fold to keep the teacher's, or train the teacher with the same one."
        )
    return split


def usable_unlabelled(extra: Sequence[Sound], dataset: Dataset, split: Split) -> list[Sound]:
    """Without the data's own clips, and without what shares a file or a group with a test or validation clip.

    A recording's group is the one that the data gives it, or else its recorder's day.
    """
    held = [*split.test, *split.validation]
    days = recorder_days(sound.clip.path for sound in extra)
    held_days, train_days = (
        set(recorder_days(sound.clip.path for sound in part).values()) if days else set()
        for part in (held, split.train)
    )
    shared_days = held_days & train_days  # the split does not go by those
    groups = {path.resolve(): day for path, day in days.items() if day not in shared_days}
    groups |= {clip.path.resolve(): clip.group for clip in dataset.clips if clip.group}
    barred = ({sound.clip.group for sound in held} | held_days) - {""}
    named = [replace(s, clip=replace(s.clip, group=groups.get(s.clip.path.resolve(), ""))) for s in extra]
    new = without_clips(named, " ".join(sound.fingerprint for sound in (*held, *split.train)))
    usable = [sound for sound in without_recordings(new, held) if sound.clip.group not in barred]
    if not usable:
        raise HearaboutsError(
            "None of the unlabelled audio can be used: it is unreadable, silent, among the labelled clips, "
            "or related to a test or validation clip."
        )
    if len(usable) < len(extra):
        log.warning(
            "Left out: %s, for being among the labelled clips or related to a test or validation clip.",
            counted(len(extra) - len(usable), "unlabelled recording"),
        )
    return usable
