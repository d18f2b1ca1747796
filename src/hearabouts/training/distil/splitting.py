"""Which clips a student is tested on, and which unlabelled ones it may learn from."""

from collections.abc import Sequence
from dataclasses import replace

from hearabouts.data.clips import Dataset
from hearabouts.data.recorder_days import recorder_days
from hearabouts.data.sounds import Sound, coverage_of
from hearabouts.data.splits import Split, SplitMethod, fold_names, held_back, split_off_test, without_audio_of
from hearabouts.errors import HearaboutsError
from hearabouts.progress import log
from hearabouts.text import counted
from hearabouts.training.request import Request


def split_as_teacher(request: Request, sounds: Sequence[Sound]) -> Split:
    """Test on the clips that the teacher was tested on. They are known by being the ones that it never saw."""
    assert request.teacher
    dataset, seen = request.dataset, request.seen_before
    test_fold, fraction = request.test_fold, request.recipe.test_share
    new_sounds = seen.unseen(sounds)
    unseen = set(seen.not_selected_on(new_sounds))
    unrelated = seen.unrelated(new_sounds)
    # More than the teacher was tested on would be clips that were added since, which the student should learn from.
    most_test_clips = max(request.teacher.card.training.clips.test, fraction * len(sounds))

    def is_mostly_unseen(part: Sequence[Sound]) -> bool:
        return len(unseen.intersection(part)) > len(part) / 2

    if test_fold is None and not dataset.has_test_part and fraction:
        if dataset.has_folds:
            folds = {name: [sound for sound in sounds if sound.clip.fold == name] for name in fold_names(dataset)}
            new_folds = [name for name, own in folds.items() if is_mostly_unseen(own)]
            if not new_folds:
                return Split(sounds, [], SplitMethod("fold", "no fold is new to the teacher"))
            test_fold = new_folds[-1]
        elif len(unseen) < len(sounds) and len(unrelated) <= most_test_clips:
            return held_back(without_audio_of(unrelated, sounds), unrelated)
    split = split_off_test(dataset, sounds, test_fold, fraction, request.seed, unrelated)
    if test_fold is not None and not is_mostly_unseen(split.test):
        raise HearaboutsError(
            f"The teacher {request.teacher.path} has seen {split.method.text}, so no student of it can be tested "
            "there. Leave out --test-fold to keep the teacher's, or train the teacher with the same one."
        )
    return split


def usable_unlabelled(extra: Sequence[Sound], dataset: Dataset, split: Split) -> list[Sound]:
    """Without the data's own clips, and without what shares a recording or a group with a test or validation clip."""
    held_out = [*split.test, *split.validation]
    held_out_audio, held_out_days = coverage_of(held_out), _days_of(held_out)
    shared_days = held_out_days & _days_of(split.train)  # these show that the split does not go by days
    held_out_groups = ({sound.clip.group for sound in held_out} | held_out_days) - {""}
    labelled = {sound.fingerprint for sound in split.train}
    usable = [
        sound
        for sound in _with_groups(extra, dataset, shared_days)
        if sound.fingerprint not in labelled
        and not held_out_audio.shares_recording(sound.excerpts)
        and sound.clip.group not in held_out_groups
    ]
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


def _with_groups(extra: Sequence[Sound], dataset: Dataset, shared_days: set[str]) -> list[Sound]:
    """An unlabelled recording's group is the one that the data gives it, or else its recorder's day."""
    days = recorder_days(sound.clip.path for sound in extra)
    groups = {path.resolve(): day for path, day in days.items() if day not in shared_days}
    groups |= {clip.path.resolve(): clip.group for clip in dataset.clips if clip.group}
    return [replace(s, clip=replace(s.clip, group=groups.get(s.clip.path.resolve(), ""))) for s in extra]


def _days_of(sounds: Sequence[Sound]) -> set[str]:
    return set(recorder_days(sound.clip.path for sound in sounds).values())
