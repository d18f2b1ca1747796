"""Finding the recipe keys that the user wrote and that do nothing in this run."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import torch

from hearabouts.audio.check_signal import check_signal
from hearabouts.errors import some
from hearabouts.training.experiment import Experiment
from hearabouts.training.member_plan import MemberPlan
from hearabouts.training.recipes.loading import GivenKey
from hearabouts.training.request import Request

_TRAINING_KEYS = (
    *("crop_s", "epochs", "batch_size", "min_steps", "optimiser", "rate", "pretrained_rate_share", "schedule"),
    *("rate_decay", "warmup_share", "weight_decay", "dropout", "averaging_share", "label_smoothing", "time_share"),
    *("compile", "teacher_views", "teacher_hints", "mixup_alpha", "masks", "mask_share", "mixstyle_share"),
)
_VIEW_KEYS = ("view_weight", "gain_db", "noise_db", "speed", "device_share", "device_responses")
_TEACHER_KEYS = ("teacher_views", "teacher_share", "teacher_temperature", "teacher_hints")
_SEARCH_KEYS = ("validation_share", "checkpoints", "keep_checkpoints", "choose_members")


class Idle(NamedTuple):
    keys: tuple[str, ...]
    reason: str
    # A recipe file serves many runs, so a key in it is not remarked on when only this run has no use for it.
    in_this_run: bool = False


def idle_settings(request: Request, experiment: Experiment, saves_model: bool) -> list[str]:
    """A sentence for each such key. A key for all members counts only if it does nothing for any of them."""
    notes = []
    for given in request.given_keys:
        if hasattr(request.recipe, given.key):
            reasons = [_reason(given, _idle_in_recipe(request, experiment, saves_model))]
            name = given.key
        else:
            plans = [plan for plan in experiment.members.values() if given.member in (None, plan.name)]
            reasons = [_reason(given, _idle_in_member(request, experiment, plan, given.key)) for plan in plans]
            name = f"{given.member}.{given.key}" if given.member else given.key
        if reasons and all(reasons):
            notes.append(f"The setting {name} has no effect: {some(dict.fromkeys(reasons))}.")
    return list(dict.fromkeys(notes))


def _reason(given: GivenKey, idle: Iterable[Idle]) -> str | None:
    for keys, reason, in_this_run in idle:
        if given.key in keys and not (in_this_run and given.in_file):
            return reason
    return None


def _idle_in_recipe(request: Request, experiment: Experiment, saves_model: bool) -> Iterator[Idle]:
    recipe, dataset = request.recipe, request.dataset
    if not experiment.trained and recipe.select_on == "validation":
        yield Idle(_SEARCH_KEYS, "all members are frozen, so there are no checkpoints to choose from")
    if recipe.checkpoints != "combination":
        yield Idle(("keep_checkpoints", "choose_members"), "only checkpoints = 'combination' searches among them")
    if recipe.select_on == "test":
        yield Idle(("validation_share",), "the test clips are selected on")
    if any(clip.part == "validation" for clip in dataset.clips):
        yield Idle(("validation_share",), "the data has its own validation clips", in_this_run=True)
    has_test_clips = request.test_fold is not None or dataset.has_test_part or (dataset.has_folds and recipe.test_share)
    if has_test_clips:
        yield Idle(("test_share",), "the data has its own folds or test clips", in_this_run=True)
    if experiment.labelling.always_balanced:
        yield Idle(
            ("balance",),
            "it is for single-label data",
            in_this_run=True,
        )
    if experiment.is_detector:
        yield Idle(("rule", "unsure_share"), "the model is a detector", in_this_run=True)
    if not saves_model:
        yield Idle(("test_share", "unsure_share", "faster_forms"), "crossval saves no model", in_this_run=True)


def _idle_in_member(request: Request, experiment: Experiment, plan: MemberPlan, key: str) -> Iterator[Idle]:
    recipe = plan.recipe
    if recipe.frozen:
        yield Idle(_TRAINING_KEYS, "a frozen member is not trained, and only gets a linear classifier")
        if not recipe.views:
            yield Idle(_VIEW_KEYS, "a frozen member is augmented only through its views, and has none")
    else:
        yield Idle(("views", "view_weight", "penalties"), "it is for frozen members")
    if key == "gain_db" and _ignores_level(plan):
        yield Idle(("gain_db",), "every window is brought to one level")
    if recipe.schedule != "decay":
        yield Idle(("rate_decay",), "it is for schedule = 'decay'")
    if not recipe.masks:
        yield Idle(("mask_share",), "masks is 0")
    if not recipe.device_share:
        yield Idle(("device_responses",), "device_share is 0")
    if plan.architecture.loads_own_weights:
        yield Idle(("dropout", "masks", "mask_share", "mixstyle_share"), "it does not reach into your own class")
    if not plan.architecture.trainable:
        yield Idle(("normalise",), "an ONNX file gets the sound as it is")
    if not any(plan.initialisation):
        yield Idle(("pretrained_rate_share",), "no weights are pretrained", in_this_run=True)
    if request.teacher is None:
        yield Idle(_TEACHER_KEYS, "there is no --teacher", in_this_run=True)
    if request.deadline is None or len(experiment.trained) < 2:
        yield Idle(("time_share",), "it divides --minutes among several trained members", in_this_run=True)
    if experiment.hardware.device.type != "cuda":
        yield Idle(("compile",), "it is for CUDA cards", in_this_run=True)


def _ignores_level(plan: MemberPlan) -> bool:
    """A frozen member's views are normalised after their gain. Some front ends normalise by themselves."""
    if not plan.architecture.trainable:
        return False
    if plan.recipe.frozen and plan.recipe.normalise:
        return True
    if plan.architecture.needs_weights:
        return False  # these front ends are their makers', and keep the level
    front = getattr(plan.build().network.eval(), "front", None)
    if front is None:
        return False
    waveform = torch.from_numpy(check_signal(max(plan.window.shortest, plan.sample_rate)))
    with torch.no_grad():
        return torch.allclose(front(waveform), front(2 * waveform), atol=1e-3)
