"""A run's training, validation and test clips. The test clips are new to the models that it builds on, too."""

from collections.abc import Sequence
from dataclasses import replace

from hearabouts.data.sounds import Sound, labels_in
from hearabouts.data.splits import (
    NOTABLE_FRACTION,
    Caveat,
    Split,
    split_off_test,
    split_off_validation,
    untested_classes,
)
from hearabouts.errors import HearaboutsError, some
from hearabouts.evaluation.calibration import FEWEST_CLIPS
from hearabouts.evaluation.evaluate import SELECTED_ON_TEST
from hearabouts.evaluation.seen import SeenIndex
from hearabouts.evaluation.summary import NO_RESULT
from hearabouts.progress import log
from hearabouts.text import counted
from hearabouts.training.distil.splitting import split_as_teacher
from hearabouts.training.request import Request

_MOST_VALIDATION_CLIPS = 5000
_MOST_RAISED_FRACTION = 0.2


def choose_split(request: Request, sounds: Sequence[Sound]) -> Split:
    if request.is_pretraining:
        return _split_for_pretraining(request, sounds)
    if request.teacher:
        split = split_as_teacher(request, sounds)
    else:
        eligible = [sound for sound in _new_to_init(request, sounds) if request.may_test_on(sound.clip)]
        split = split_off_test(
            request.dataset, sounds, request.test_fold, request.recipe.test_share, request.seed, eligible
        )
    split = complete_split(request, split)
    notes = [caveat.text for caveat in untested_classes(split)]
    if not split.test and not request.recipe.test_share:
        notes = []  # the user asked for no test
    elif not split.test and request.teacher:
        notes = [NO_RESULT]
    for note in (*split.notes, *notes):
        log.warning("%s", note)
    return split


def _split_for_pretraining(request: Request, sounds: Sequence[Sound]) -> Split:
    """Labelled data keeps its test clips back, so that a later run with `--init` can be tested on them."""
    fraction = request.recipe.test_share if labels_in(sounds) else 0.0
    split = split_off_test(request.dataset, sounds, request.test_fold, fraction, request.seed)
    if split.test:
        log.info("%s are kept out of pretraining: %s.", counted(len(split.test), "test clip"), split.method.text)
    return split


def complete_split(request: Request, split: Split) -> Split:
    """From training and test clips to a split that can be run: with clean test clips, and with validation clips."""
    if request.prior_models:
        split = _without_seen_test_clips(request, split)
    trained = set(labels_in(split.train))
    if len(trained) < request.fewest_classes:
        raise HearaboutsError(
            f"Without its test clips, {request.dataset.name} has too few classes to train on. Add clips."
        )
    if lacking := [label for label in labels_in(split.test) if label not in trained]:
        split = split.with_caveat(Caveat(f"These classes have test clips but no training clips: {some(lacking, 10)}."))
    if request.recipe.select_on == "test":
        if not split.test:
            raise HearaboutsError(f"select_on is 'test', but {request.dataset.name} gives no test clips.")
        return replace(split, validation=split.test).with_caveat(SELECTED_ON_TEST)
    if request.background or not request.recipe.trains_networks:
        return split  # a detector's validation clips are taken from its mixes
    return _with_validation(request, split)


def _without_seen_test_clips(request: Request, split: Split) -> Split:
    seen = request.seen_before
    who = " or ".join(
        name for name, model in (("the --init model", request.init), ("the teacher", request.teacher)) if model
    )
    unseen = seen.not_selected_on(seen.unseen(split.test))
    unrelated = seen.unrelated(unseen)
    test = unrelated if split.method.kind == "held_back" else unseen  # the data's own split overrides groups
    split = replace(split, test=test, seen_test_clips=len(split.test) - len(test))
    if split.seen_test_clips:
        split = split.with_note(f"{split.seen_test_clips} test clips are left out: {who} has seen them.")
    related = len(test) - len(unrelated)
    if related > NOTABLE_FRACTION * len(test):
        text = f"{related} test clips share a group with what {who} saw, so the result may be optimistic."
        split = split.with_caveat(Caveat(text, optimistic=True))
    return split


def _with_validation(request: Request, split: Split) -> Split:
    recipe = request.recipe
    fraction = min(recipe.validation_share, _MOST_VALIDATION_CLIPS / len(split.train))
    enough_to_calibrate = 1.2 * FEWEST_CLIPS / len(split.train)
    if fraction and recipe.checkpoints == "last" and enough_to_calibrate <= _MOST_RAISED_FRACTION:
        fraction = max(fraction, enough_to_calibrate)  # these clips serve only the calibration and `unsure`
    eligible = _new_to_init(request, split.train)
    if len(labels_in(eligible)) < len(labels_in(split.train)):
        split = split.with_note("The --init model has seen some validation clips, so checkpoints may be chosen poorly.")
        eligible = split.train
    split = split_off_validation(split, fraction, request.seed, eligible)
    if not split.validation:
        split = split.with_note("There are no validation clips, so each member is kept at its last epoch.")
    return split


def _new_to_init(request: Request, sounds: Sequence[Sound]) -> Sequence[Sound]:
    if request.init is None:
        return sounds
    seen = SeenIndex(request.init.card.seen) if request.teacher else request.seen_before
    return seen.unrelated(seen.unseen(sounds))
