"""Before any long work: read and decode the data, split it, and refuse what cannot be trained on."""

from collections.abc import Sequence

from hearabouts.data.cache import Decoded, decode_clips
from hearabouts.data.clips import Clip, Dataset, labels_of
from hearabouts.data.splits import Split, split_off_validation, unmeasured
from hearabouts.errors import HearaboutsError, some
from hearabouts.evaluation.calibration import FEWEST_CLIPS
from hearabouts.evaluation.evaluate import SELECTED_ON_TEST
from hearabouts.evaluation.seen import without_clips, without_groups
from hearabouts.evaluation.summary import NO_FIGURE
from hearabouts.progress import log
from hearabouts.training.hardware import Hardware
from hearabouts.training.task import Task

_MOST_VALIDATION_CLIPS = 5000
_MOST_RAISED_SHARE = 0.2


def label_list(dataset: Dataset, clips: Sequence[Clip]) -> list[str]:
    """The model's labels in order. There must be something to tell apart."""
    present = labels_of(clips)
    if len(present) < 2:
        found = f"only the class '{present[0]}'" if present else "no usable audio"
        raise HearaboutsError(f"{dataset.source} has {found} to train on. A classifier needs at least two classes.")
    return [label for label in dataset.vocabulary if label in set(present)] or present


def decode_data(dataset: Dataset, hardware: Hardware, everything: bool = False) -> Decoded:
    """Decode the clips that take part, and name what is wrong with them. Unreadable files are left out."""
    for note in dataset.notes:
        log.warning("%s", note)
    return decode_once([clip for clip in dataset.clips if everything or clip.part != "unused"], hardware)


def decode_once(clips: Sequence[Clip], hardware: Hardware) -> Decoded:
    if not hardware.leads:
        hardware.wait()  # so that the cache is filled once
    decoded = decode_clips(clips)
    if hardware.leads:
        hardware.wait()
    for problem in decoded.unreadable:
        log.warning("Left out: %s", problem)
    for note in decoded.problems():
        log.warning("%s", note)
    return decoded


def finish_split(task: Task, dataset: Dataset, split: Split, own: bool) -> None:
    """Take out validation clips, and make sure that the test clips are new to the run. `own`: the data named them."""
    seen = task.seen()
    new = without_groups(without_clips(split.test, f"{seen.clips} {seen.selected_on_test}"), "" if own else seen.groups)
    who = " or ".join(["the --init model"] * bool(task.parent) + ["the teacher"] * bool(task.teacher))
    split.seen, split.test = len(split.test) - len(new), new
    if split.seen:
        split.notes.append(f"{split.seen} test clips are left out: {who} has seen them.")
    if seen.groups and (related := len(new) - len(without_groups(new, seen.groups))) > len(new) / 10:
        split.caveats.append(
            f"{related} test clips share a group with what {who} saw, so the figure may be optimistic."
        )
    trained = set(labels_of([sound.clip for sound in split.train]))
    if len(trained) < 2:
        raise HearaboutsError(
            f"Without its test clips, {dataset.source} has fewer than two classes to train on. Add clips."
        )
    if lacking := [label for label in labels_of([sound.clip for sound in split.test]) if label not in trained]:
        split.caveats.append(f"These classes have test clips but no training clips: {some(lacking, 10)}.")
    if task.recipe.select_on == "test":
        if not split.test:
            raise HearaboutsError(f"select_on is 'test', but {dataset.source} gives no test clips.")
        split.validation = split.test
        split.caveats.append(SELECTED_ON_TEST)
    elif task.trained:
        share = min(task.recipe.validation_share, _MOST_VALIDATION_CLIPS / len(split.train))
        enough = 1.2 * FEWEST_CLIPS / len(split.train)
        if share and task.recipe.checkpoints == "last" and enough <= _MOST_RAISED_SHARE:
            share = max(share, enough)  # these clips serve only the calibration and `unsure`, which need so many
        fresh = task.fresh(split.train)
        if len(labels_of([sound.clip for sound in fresh])) < len(trained):
            split.notes.append("The --init model has seen some validation clips, so checkpoints may be chosen poorly.")
            fresh = split.train
        split_off_validation(split, share, task.seed, fresh)
        if not split.validation:
            split.notes.append("There are no validation clips, so each member is kept at its last epoch.")
    untested = unmeasured(split)
    if task.teacher and not split.test and task.recipe.test_share:
        untested = [NO_FIGURE]
    for note in (*split.notes, *untested):
        log.warning("%s", note)


def model_caveats(task: Task, names: Sequence[str]) -> list[str]:
    """What must stand beside every figure for a model with these members."""
    members = map(task.describe, names)
    fresh = [member.name for member in members if not member.start and member.network != "tiny"]  # not of the paper
    if not fresh:
        return []
    return [
        f"Not pretrained: {some(fresh)} started from random weights, so figures are not comparable with the paper's."
    ]
