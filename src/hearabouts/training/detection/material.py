"""A detector's part of the preparation: from its decoded audio to the windows of its training and its test."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from hearabouts.data.audio_cache import Decoded
from hearabouts.data.groups import hold_out
from hearabouts.data.sounds import Sound, coverage_of
from hearabouts.data.splits import Caveat, Split, split_off_validation, without_audio_of
from hearabouts.errors import HearaboutsError
from hearabouts.progress import log
from hearabouts.training.detection.background import DetectorClips
from hearabouts.training.detection.recipe import window_s_of
from hearabouts.training.detection.windows import Material, training_windows
from hearabouts.training.request import Request

_FEW_WINDOWS = 20
_NETWORK_AMOUNT = 2.5  # a network that is trained needs more mixes than a linear probe
_CLIPS_ONLY = Caveat("Results on single clips say little about false alarms. Event metrics on annotated recordings do.")


@dataclass(frozen=True)
class DetectorData:
    material: Material  # without what is tested on
    windows: Sequence[Sound]
    final_material: Material  # what the saved model learns from: after a refit, all
    final_windows: Sequence[Sound]


def detector_data(
    request: Request, split: Split, labelled: Sequence[Sound], clips: DetectorClips, decoded: Decoded
) -> tuple[Split, DetectorData]:
    """Also gives the split with background among its test clips."""
    assert request.background
    by_clip = {sound.clip: sound for sound in decoded.sounds}
    # Labels win over background, and what the user has checked wins over what nobody has.
    checked = without_audio_of(labelled, [by_clip[clip] for clip in clips.checked if clip in by_clip])
    unchecked = without_audio_of([*labelled, *checked], [by_clip[clip] for clip in clips.unchecked if clip in by_clip])
    if request.background.recordings and not (unchecked or checked):
        raise HearaboutsError("None of the background can be used: it is unreadable, silent, or labelled in the data.")
    if 0 < len(unchecked) + len(checked) < _FEW_WINDOWS:
        log.warning(
            "There is very little background, so expect many false alarms. Give some minutes with --background."
        )
    in_context = {by_clip[window]: example for window, example in clips.in_context.items() if window in by_clip}
    everything = Material(labelled, in_context, unchecked, checked)

    if split.test:
        tested = _test_background(request, split, everything)
        split = replace(split, test=[*split.test, *tested]).with_caveat(_CLIPS_ONLY)
        if split.validation:  # these are the test clips
            split = replace(split, validation=split.test)
    material = _part_of(everything, split.train, split.test)
    windows = _windows_of(request, material)
    if not request.refit or len(split.train) == len(labelled):
        return split, DetectorData(material, windows, material, windows)
    final = _part_of(everything, labelled, [])
    return split, DetectorData(material, windows, final, _windows_of(request, final))


def window_split(request: Request, split: Split, windows: Sequence[Sound]) -> Split:
    """The split that members are fitted on. Networks get validation windows, of examples that they do not learn."""
    split = replace(split, train=windows)
    if split.validation or not request.recipe.trains_networks:
        return split
    fraction, seed = request.recipe.validation_share, request.seed
    events = split_off_validation(replace(split, train=[w for w in windows if w.clip.labels]), fraction, seed)
    background, held_out = hold_out([window for window in windows if not window.clip.labels], fraction, seed)
    return replace(split, train=[*events.train, *background], validation=[*events.validation, *held_out])


def _test_background(request: Request, split: Split, material: Material) -> list[Sound]:
    """That of the test clips' recordings or, if they have none, the last part of the unchecked background."""
    background, unchecked = material.background, material.unchecked
    theirs, trained = coverage_of(split.test), coverage_of(split.train)
    own = [
        window
        for window in background
        if window.clip.part == "test"
        or (theirs.shares_recording(window.excerpts) and not trained.shares_recording(window.excerpts))
    ]
    new = request.seen_before.unseen(own or unchecked[round((1 - request.recipe.test_share) * len(unchecked)) :])
    return new if len(new) < len(background) else new[len(new) // 2 :]


def _part_of(everything: Material, examples: Sequence[Sound], test: Sequence[Sound]) -> Material:
    own = {sound.clip for sound in examples}
    in_context = without_audio_of(test, [window for window, clip in everything.in_context.items() if clip in own])
    return Material(
        examples,
        {window: everything.in_context[window] for window in in_context},
        without_audio_of(test, everything.unchecked),
        without_audio_of(test, everything.checked),
    )


def _windows_of(request: Request, material: Material) -> list[Sound]:
    size = round(window_s_of(request.recipe) * request.recipe.sample_rate)
    amount = _NETWORK_AMOUNT if request.recipe.trains_networks else 1.0
    return training_windows(material, [size], request.seed, amount)
