"""Measuring a model with its own engine, on clips that it has never seen."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from hearabouts.data.audio_cache import decode_clips
from hearabouts.data.clips import Classes, Clip
from hearabouts.data.formats.layouts import Columns, read_dataset
from hearabouts.data.problems import audio_problems
from hearabouts.data.sounds import Sound
from hearabouts.data.splits import NOTABLE_FRACTION, Caveat, SplitMethod, describe_grouping, own_test_clips
from hearabouts.errors import HearaboutsError, some
from hearabouts.evaluation.results import Evaluation, ScoredClips, measure
from hearabouts.evaluation.seen import SeenIndex
from hearabouts.inference.model import Model, as_model
from hearabouts.inference.recording import Recording
from hearabouts.model.results import LeftOut
from hearabouts.progress import Progress, log
from hearabouts.storage import PathLike

SELECTED_ON_TEST = Caveat(
    "The model was selected on these test clips, as in the paper, so the results are optimistic.", optimistic=True
)
_UNSEEN = SplitMethod("unseen", "all of the data that the model never saw")


def evaluate(
    model: Model | PathLike,
    data: PathLike | Sequence[PathLike],
    *,
    test_fold: int | str | None = None,
    keep_seen_groups: bool = False,
    columns: Columns = (),
) -> Evaluation:
    """Score the data's test part or `test_fold`, or else all of it, without the clips that the model has seen.

    Clips from a group or a recording that the model has seen are left out too, unless `keep_seen_groups` is set or
    the data has a split or folds of its own.
    """
    model = as_model(model)
    dataset = read_dataset(data, columns)
    if not model.multi_label:
        dataset = replace(dataset, clips=[_with_own_labels(clip) for clip in dataset.clips])
    own_test = own_test_clips(dataset, test_fold)
    test_clips, method = own_test or (set(dataset.clips), _UNSEEN)
    has_own_split = bool(own_test) or dataset.has_folds
    clips = [clip for clip in dataset.clips if clip in test_clips]
    _check_labels(model, clips)
    model.open()  # a damaged model should fail before the decoding, which takes long
    decoded = decode_clips(clips, model.sample_rate)
    for note in (*dataset.notes, *decoded.unreadable, *audio_problems(decoded)):
        log.warning("%s", note)

    index = SeenIndex(model.card.seen)
    unseen = index.unseen(decoded.sounds)
    unrelated = index.unrelated(unseen)
    sounds = unseen if has_own_split or keep_seen_groups else unrelated
    left_out: dict[LeftOut, int] = {
        "seen": len(decoded.sounds) - len(unseen),
        "seen_group": len(unseen) - len(sounds),
        "silent": len(decoded.silent),
        "unreadable": len(clips) - len(decoded.sounds) - len(decoded.silent),
    }
    if not sounds:
        raise HearaboutsError(f"There is nothing to evaluate in {dataset.name}: {_why_nothing(left_out)}")

    caveats = [Caveat(text) for text in model.card.caveats]
    if len(index.not_selected_on(sounds)) < len(sounds):
        caveats.append(SELECTED_ON_TEST)
    if (related := len(sounds) - len(unrelated)) > NOTABLE_FRACTION * len(sounds):
        text = f"{related} clips share a group or recording with training clips, so the result may be optimistic."
        caveats.append(Caveat(text, optimistic=True))
    if left_out["seen"] and not has_own_split:  # this is the training data, so its groups decide what is left
        caveats += describe_grouping(decoded.sounds)[1]
    scored = score(model, sounds)
    if lacking := [model.labels[column] for column in np.flatnonzero(~scored.truth.any(0))]:
        caveats.append(Caveat(f"Not measured, for lack of clips: {some(lacking, 10)}."))
    return measure(
        scored,
        method,
        caveats,
        trained_devices=model.card.devices,
        left_out=left_out,
        unreadable=decoded.unreadable,
        inputs=[model.path, *dataset.files],
    )


def score(model: Model, sounds: Sequence[Sound]) -> ScoredClips:
    """Run decoded clips through the path that `predict` takes."""
    scores = np.zeros((len(sounds), len(model.labels)))
    members = {member.name: scores.copy() for member in model.card.members}
    recordings = (Recording(sound.clip.name, sound.chunks()) for sound in sounds)
    with Progress("Scoring", len(sounds)) as progress:
        for row, prediction in enumerate(model.answer(recordings)):
            scores[row] = list(prediction.scores.values())
            for name, values in prediction.members.items():
                members[name][row] = list(values.values())
            progress.advance()
    return ScoredClips(_classes_of(model), sounds, scores, members)


def _with_own_labels(clip: Clip) -> Clip:
    """A single-label model is asked for a segment's own label, whatever other segments cover it."""
    if not clip.overlapping:
        return clip
    return replace(clip, labels=tuple(label for label in clip.labels if label not in clip.overlapping), overlapping=())


def _classes_of(model: Model) -> Classes:
    return Classes(tuple(model.labels), model.card.labelling)


def _check_labels(model: Model, clips: Sequence[Clip]) -> None:
    if not model.multi_label and (odd := next((clip for clip in clips if len(clip.labels) != 1), None)):
        raise HearaboutsError(f"{odd} has {len(odd.labels)} labels, but the model gives exactly one for a clip.")
    _classes_of(model).truth(clips)  # this raises on a label that the model lacks


def _why_nothing(left_out: Mapping[LeftOut, int]) -> str:
    if left_out["seen_group"]:
        return (
            f"the model was trained on {left_out['seen']} of its clips, and on the groups or recordings of the other "
            f"{left_out['seen_group']}. To score those all the same, pass --keep-seen-groups."
        )
    if left_out["seen"]:
        return (
            f"the model was trained or selected on all {left_out['seen']} clips. Give recordings that it has not seen."
        )
    return "its clips are all silent or unreadable."
