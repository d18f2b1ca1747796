"""Measuring a model with its own engine, on clips that it has never seen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from hearabouts.data.annotated import AnnotatedRecording, annotated_recordings, unlabelled_background
from hearabouts.data.audio_cache import decode_clips
from hearabouts.data.clips import Classes, Clip, Dataset, labels_of
from hearabouts.data.formats.layouts import Columns, read_dataset
from hearabouts.data.problems import audio_problems
from hearabouts.data.sounds import Sound
from hearabouts.data.splits import NOTABLE_FRACTION, Caveat, SplitMethod, describe_grouping, own_test_clips
from hearabouts.errors import HearaboutsError, some
from hearabouts.evaluation.event_task import EventTask
from hearabouts.evaluation.events import NothingToCountError, evaluate_events
from hearabouts.evaluation.results import Evaluation, ScoredClips, measure
from hearabouts.evaluation.seen import SeenIndex
from hearabouts.inference.model import Model, as_model
from hearabouts.inference.recording import Recording
from hearabouts.inference.thresholds import Labels, Thresholds
from hearabouts.model.results import LeftOut
from hearabouts.progress import Progress, log
from hearabouts.storage import PathLike
from hearabouts.text import label_key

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
    events: bool = False,
    only: Labels = (),
    threshold: Thresholds = None,
    iou: float | None = None,
) -> Evaluation:
    """Measure a model on the audio of `data` that it has not seen in training.

    It scores the data's test part or `test_fold`, or else all of the data. Recordings that are annotated with events
    also give event metrics.

    - `keep_seen_groups`: also score new clips from groups and recordings that the model has seen. They are always
      scored if the data has a split or folds of its own.
    - `columns`: as in `train`.
    - `events`: put the event metrics first, and raise an error if the data has no annotated events.
    - `only`, `threshold`: as in `Model.detect`.
    - `iou`: the intersection over union that a detection needs with its event. By default, it must overlap the event
      and be at most 10 s longer.
    """
    model = as_model(model)
    dataset = read_dataset(data, columns)
    annotated = annotated_recordings(dataset)
    task = EventTask.of(model.card, annotated, only, threshold, iou)
    test = _TestData.of(dataset, annotated, test_fold)
    if not test.recordings:
        if events:
            raise HearaboutsError(_why_no_events(dataset, annotated))
        if only or threshold or iou:
            log.warning("--only, --threshold and --iou have no effect, as no test recording is annotated with events.")
    evaluation = _evaluate_clips(model, dataset, test, keep_seen_groups)
    if not test.recordings:
        return evaluation
    try:
        detections = evaluate_events(
            model,
            test.recordings,
            task,
            keep_seen_groups=keep_seen_groups or test.has_own_split,
            ignored={event for own in test.recordings for event in own.events}.difference(test.clips),
        )
    except NothingToCountError as error:
        if events:
            raise
        return structs.replace(evaluation, caveats=[*evaluation.caveats, f"There are no event metrics. {error}"])
    with_clips = {clip.path for clip in test.clips}  # their errors have been reported
    unreadable = [error for path, error in detections.unreadable.items() if path not in with_clips]
    for error_text in unreadable:
        log.warning("%s", error_text)
    return structs.replace(evaluation.with_events(detections, events), unreadable=[*evaluation.unreadable, *unreadable])


@dataclass(frozen=True)
class _TestData:
    """The part of a data set that is evaluated."""

    clips: list[Clip]
    background: list[Clip]
    recordings: list[AnnotatedRecording]
    method: SplitMethod
    has_own_split: bool

    @classmethod
    def of(cls, dataset: Dataset, annotated: Sequence[AnnotatedRecording], test_fold: int | str | None) -> "_TestData":
        if not own_test_clips(dataset, test_fold):
            return cls(dataset.clips, dataset.background, list(annotated), _UNSEEN, dataset.has_folds)
        own_test = own_test_clips(
            replace(dataset, clips=[*dataset.all_clips, *(own.clip() for own in annotated)]), test_fold
        )
        assert own_test
        chosen, method = own_test
        return cls(
            [clip for clip in dataset.clips if clip in chosen],
            [clip for clip in dataset.background if clip in chosen],
            [own for own in annotated if not chosen.isdisjoint([own.clip(), *own.events])],
            method,
            has_own_split=True,
        )


def _why_no_events(dataset: Dataset, annotated: Sequence[AnnotatedRecording]) -> str:
    if annotated:
        return f"None of the recordings that are annotated with events is among the test clips of {dataset.name}."
    return (
        f"{dataset.name} is not annotated with events. That takes a start and an end for every event in a recording, "
        "and labels that cover at most half of the audio. Reviews and a model's answers list only some events. "
        "To measure its clips, leave out --events."
    )


def _clips_for(model: Model, test: _TestData) -> list[Clip]:
    """The test clips, as this model can be asked about them."""
    annotated = {event for own in test.recordings for event in own.events}
    known = set(map(label_key, model.labels))
    clips = []
    for clip in test.clips:
        # A single-label model is asked for a segment's own label, whatever other segments cover it.
        labels = clip.labels if model.multi_label else clip.own_labels
        if clip not in annotated:
            clips.append(clip if labels == clip.labels else replace(clip, labels=labels, overlapping=()))
        elif own := [label for label in clip.own_labels if label_key(label) in known]:
            # People annotate more than a model knows, and the event metrics name those labels.
            if model.multi_label:
                clips.append(replace(clip, labels=tuple(label for label in labels if label_key(label) in known)))
            else:
                clips += (replace(clip, labels=(label,), overlapping=()) for label in own)
    if not clips:
        raise HearaboutsError(
            f"The model has none of the labels {some(labels_of(test.clips), 12)}. It knows {some(model.labels, 12)}."
        )
    if not model.multi_label:
        return clips
    # The background of annotated recordings is measured by the event metrics.
    scanned = {own.path for own in test.recordings}
    return [*clips, *(clip for clip in unlabelled_background(test.background, test.clips) if clip.path not in scanned)]


def _evaluate_clips(model: Model, dataset: Dataset, test: _TestData, keep_seen_groups: bool) -> Evaluation:
    clips, has_own_split = _clips_for(model, test), test.has_own_split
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
    if model.multi_label and scored.truth.all():
        caveats.append(Caveat("There are no negative clips, so the mean average precision says nothing."))
    if test.background and not model.multi_label and not test.recordings:
        caveats.append(Caveat("The background is not scored, as the model gives every clip a class."))
    return measure(
        scored,
        test.method,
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
