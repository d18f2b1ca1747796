"""An honest figure for a model: its own engine, on clips that it has never met."""

import os
from collections.abc import Sequence

import numpy as np

from hearabouts.data.cache import Sound, decode_clips
from hearabouts.data.clips import targets
from hearabouts.data.formats.layouts import read_dataset
from hearabouts.data.splits import BY_FILE, count_ungrouped, own_test_clips
from hearabouts.errors import HearaboutsError, some
from hearabouts.evaluation.results import Evaluation, Scored, measure
from hearabouts.evaluation.seen import without_clips, without_groups
from hearabouts.inference.model import Model, as_model
from hearabouts.inference.recording import Recording
from hearabouts.progress import Progress, log

SELECTED_ON_TEST = "The model was selected on these test clips, as in the paper, so the figures are optimistic."


def evaluate(
    model: Model | str | os.PathLike[str],
    data: str | os.PathLike[str],
    *,
    test_fold: int | str | None = None,
    keep_seen_groups: bool = False,
) -> Evaluation:
    """Score the data's test part or `test_fold`, or else all of it, without the clips that the model has seen.

    Clips from a group that the model has seen are left out too, unless `keep_seen_groups` is set or the data has
    a split or folds of its own.
    """
    model = as_model(model)
    dataset = read_dataset(data)
    own = own_test_clips(dataset, test_fold)
    clips = [clip for clip in dataset.clips if own is None or clip in own[0]]
    if not model.multi_label and (odd := next((clip for clip in clips if len(clip.labels) != 1), None)):
        raise HearaboutsError(f"{odd} has {len(odd.labels)} labels, but the model gives exactly one for a clip.")
    targets(clips, model.labels)
    model.open()
    decoded = decode_clips(clips)
    for note in (*dataset.notes, *decoded.unreadable):
        log.warning("%s", note)

    seen = model.card.seen
    unseen = without_clips(decoded.sounds, seen.clips)
    strangers = without_groups(unseen, seen.groups)
    sounds = unseen if own or dataset.has_folds or keep_seen_groups else strangers
    left_out = {
        "seen": len(decoded.sounds) - len(unseen),
        "seen_group": len(unseen) - len(sounds),
        "silent": len(decoded.silent),
        "unreadable": len(clips) - len(decoded.sounds) - len(decoded.silent),
    }
    if not sounds:
        raise HearaboutsError(f"There is nothing to evaluate in {dataset.source}: {_why_nothing(left_out)}")

    caveats = list(model.card.caveats)
    if not set(seen.selected_on_test.split()).isdisjoint(sound.fingerprint for sound in sounds):
        caveats.append(SELECTED_ON_TEST)
    if (related := len(sounds) - len(strangers)) > len(sounds) / 10:
        caveats.append(f"{related} clips share a group with training clips, so the figure may be optimistic.")
    if left_out["seen"] and not (own or dataset.has_folds) and 2 * count_ungrouped(sounds) > len(sounds):
        caveats.append(BY_FILE)
    split = own[1] if own else "all of the data that the model never saw"
    evaluation = measure(score(model, sounds), split, caveats, model.card.devices)
    if lacking := [label for label in model.labels if label not in evaluation.by_class]:
        evaluation.caveats.append(f"Not measured, for lack of clips: {some(lacking, 10)}.")
    evaluation.left_out, evaluation.unreadable = left_out, decoded.unreadable
    return evaluation


def score(model: Model, sounds: Sequence[Sound]) -> Scored:
    """Run decoded clips through the path that `predict` takes."""
    progress = Progress("Scoring", len(sounds))
    scores = np.zeros((len(sounds), len(model.labels)))
    members = {member.name: scores.copy() for member in model.card.members}
    for row, prediction in enumerate(model.answer(Recording(sound.clip.name, sound.pieces()) for sound in sounds)):
        scores[row] = list(prediction.scores.values())
        for name, values in prediction.members.items():
            members[name][row] = list(values.values())
        progress.advance()
    return Scored(model.labels, model.multi_label, sounds, scores, members)


def _why_nothing(left_out: dict[str, int]) -> str:
    if left_out["seen_group"]:
        return (
            f"the model was trained on {left_out['seen']} of its clips, and on the groups of the other "
            f"{left_out['seen_group']}. If those groups only share their names, pass --keep-seen-groups."
        )
    if left_out["seen"]:
        return (
            f"the model was trained or selected on all {left_out['seen']} clips. Give recordings that it has not seen."
        )
    return "its clips are all silent or unreadable."
