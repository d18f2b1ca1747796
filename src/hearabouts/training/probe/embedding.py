"""Embedding a run's clips with all of its frozen encoders, within its time."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hearabouts.data.sounds import Sound
from hearabouts.progress import Progress, duration, log
from hearabouts.training.budget import seconds_of
from hearabouts.training.experiment import Experiment
from hearabouts.training.member_plan import MemberPlan
from hearabouts.training.probe.cache import EmbeddingCache, View
from hearabouts.training.probe.encoders import Encoder, NetworkEncoder
from hearabouts.training.probe.onnx_encoder import OnnxEncoder

_WORTH_SAYING_S = 10


@dataclass(frozen=True)
class Embedded:
    """The frozen members' caches, once they are filled."""

    caches: Mapping[str, EmbeddingCache]
    has_views: bool  # false if there was no time for augmented views

    def views(self, name: str) -> int:
        """How many augmented views of each training clip a member has."""
        return self.caches[name].encoder.plan.recipe.views if self.has_views else 0

    def add(self, sounds: Sequence[Sound]) -> None:
        """Embed further clips as they are."""
        for cache in self.caches.values():
            cache.compute(cache.missing(map(View, sounds)))


def embed(experiment: Experiment, train: Sequence[Sound], others: Sequence[Sound], deadline: float | None) -> Embedded:
    """Embed all clips, and augmented views of the training clips if these would be done by the deadline."""
    plans = experiment.frozen if experiment.hardware.leads else []
    caches = {plan.name: EmbeddingCache(_encoder_of(experiment, plan)) for plan in plans}
    clean = {cache: cache.missing(map(View, [*train, *others])) for cache in caches.values()}
    augmented = {cache: cache.missing(_augmented_views(cache, train)) for cache in caches.values()}
    clean_s = sum(cache.seconds_for(views) for cache, views in clean.items())
    augmented_s = sum(cache.seconds_for(views) for cache, views in augmented.items())

    teaching_s = 0.0  # afterwards, a teacher scores every view for each member
    if experiment.teacher and plans:
        passes = sum(1 + plan.recipe.views for plan in plans)
        teaching_s = passes * seconds_of(train) * experiment.teacher.seconds_per_second
    limit = math.inf if deadline is None else deadline - teaching_s
    views_cost_time = augmented_s > 0 or (teaching_s > 0 and any(plan.recipe.views for plan in plans))
    has_views = not views_cost_time or time.monotonic() + clean_s + augmented_s < limit
    total_s = clean_s + augmented_s if has_views else clean_s
    if total_s > _WORTH_SAYING_S:
        log.info("Embedding clips. Expected duration: about %s. The next run finds them cached.", duration(total_s))

    with Progress("Embedding", total_s) as progress:
        for cache, views in clean.items():
            cache.compute(views, progress)
        has_views = has_views and all(cache.compute(views, progress, limit) for cache, views in augmented.items())
    if not has_views:
        log.warning("There is no time for augmented views, so they are left out.")
    return Embedded(caches, has_views)


def _encoder_of(experiment: Experiment, plan: MemberPlan) -> Encoder:
    return NetworkEncoder(experiment, plan) if plan.architecture.trainable else OnnxEncoder(plan)


def _augmented_views(cache: EmbeddingCache, sounds: Sequence[Sound]) -> list[View]:
    return [View(sound, number) for number in range(1, 1 + cache.encoder.plan.recipe.views) for sound in sounds]
