"""Whether a run trains a detector, and what that changes in its data and its recipe. Needs no torch."""

from collections import Counter
from dataclasses import replace
from statistics import median
from typing import Any

import msgspec

from hearabouts.data.annotated import annotated_recordings
from hearabouts.data.clips import Clip, labels_of
from hearabouts.errors import UsageError
from hearabouts.text import counted
from hearabouts.training.detection.background import BackgroundSources
from hearabouts.training.recipes.schema import MemberRecipe, Recipe
from hearabouts.training.request import Request

WINDOW_S = 3.0
PENALTY = 3.0  # stronger than a classifier's, as the mixes of one example are nearly the same row
_EXAMPLES_TO_TEST = 20  # with fewer in the median class, a test would measure nothing, and cost much
WINDOW_KEYS = ("min_window_s", "max_window_s", "crop_s")


def with_background(request: Request, recordings: list[Clip], no_background: bool) -> Request:
    """The request for a detector, if there is background or nothing else to tell apart. Otherwise it stays as it is."""
    dataset = request.dataset
    if recordings and no_background:
        raise UsageError("--background and --no-background contradict each other. Give only one.")
    if recordings and request.is_pretraining:
        raise UsageError("--background needs labelled examples. Give audio for the teacher to label with --unlabelled.")
    if no_background and request.init and request.recipe.rule == "max":
        raise UsageError("--no-background trains a classifier, but the recipe is a detector's. Name one with --recipe.")
    if no_background or request.is_pretraining:
        return request
    sources = BackgroundSources(recordings, annotated_recordings(dataset), dataset.background)
    builds_on_detector = any(model.card.is_detector for model in request.prior_models)
    has_one_class = len(labels_of(dataset.clips)) == 1
    if not (recordings or sources.annotated or sources.checked or builds_on_detector or has_one_class):
        return request
    dataset = replace(dataset, multi_label=True)
    if sources.annotated:
        dataset = dataset.with_notes(
            f"The gaps between the labels of {counted(len(sources.annotated), 'recording')} are learnt as background, "
            "so the model is a detector. For a classifier of the labelled segments alone, give --no-background."
        )
    elif not (recordings or sources.checked):
        dataset = dataset.with_notes(
            "The model is a detector, but its only background is generated. It will give fewer false alarms if you "
            "add unlabelled recordings from the site with --background."
        )
    request = replace(request, dataset=dataset, background=sources)
    return replace(request, recipe=_detector_recipe(request))


def window_s_of(recipe: Recipe) -> float:
    return max(member.max_window_s for member in recipe.members.values())


def _detector_recipe(request: Request) -> Recipe:
    """The keys that the user wrote stay as they are, but for those that a detector cannot work with."""
    changes: dict[str, Any] = {"calibrate": True, "validation_share": 0.15}
    counts = Counter(label for clip in request.dataset.clips if request.may_test_on(clip) for label in clip.labels)
    if not counts or median(counts.values()) < _EXAMPLES_TO_TEST:
        changes["test_share"] = 0.0
    given = {key.key for key in request.given_keys}
    members = {name: _detector_member(request, name, member) for name, member in request.recipe.members.items()}
    changes = {key: value for key, value in changes.items() if key not in given}
    return msgspec.structs.replace(request.recipe, members=members, rule="max", unsure_share=0.0, **changes)


def _detector_member(request: Request, name: str, member: MemberRecipe) -> MemberRecipe:
    given = {key.key for key in request.given_keys if key.member in (None, name)}
    changes: dict[str, Any] = {"views": 0, "penalties": (PENALTY,)}
    if given.isdisjoint(WINDOW_KEYS):
        # A shorter clip is repeated up to the shortest window, which would multiply a small network's cost for it.
        changes |= {"min_window_s": min(member.min_window_s, WINDOW_S), "max_window_s": WINDOW_S, "crop_s": WINDOW_S}
    if request.recipe.rule != "max":  # or else this is a detector's recipe, which has been shortened already
        changes["epochs"] = max(1, member.epochs // 10)  # an epoch holds many mixes of each example
    return msgspec.structs.replace(member, **{key: value for key, value in changes.items() if key not in given})
