"""A member that is a frozen encoder with a ridge classifier. Its penalty is chosen on out-of-fold scores."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import onnx
import torch
from torch import Tensor

from hearabouts.data.groups import assign_folds
from hearabouts.data.sounds import Sound, shuffled
from hearabouts.evaluation.calibration import FEWEST_CLIPS, calibrated_loss
from hearabouts.inference.scores import Head, WindowPool
from hearabouts.model.card import Member
from hearabouts.model.graphs import add_head
from hearabouts.networks.network import NormalisedNetwork
from hearabouts.training.experiment import Experiment
from hearabouts.training.fitted import FittedMember, HeldOut
from hearabouts.training.probe.cache import EmbeddingCache, View
from hearabouts.training.probe.ridge import Ridge
from hearabouts.training.probe.rows import ProbeRows
from hearabouts.training.torch_inference import ClipOutputs
from hearabouts.training.unsure import balanced_sample

_FOLDS = 5
_REFERENCE_CLIPS = 1024
_MOST_SCORES = 10_000_000  # windows times classes that are scored out-of-fold, which bounds the fit's memory


class LinearProbe(FittedMember):
    def __init__(self, experiment: Experiment, cache: EmbeddingCache, head: Head, penalty: float, views: int) -> None:
        self.experiment, self.cache, self.head, self.penalty, self.views = experiment, cache, head, penalty, views
        self.plan = cache.encoder.plan

    @property
    def network(self) -> NormalisedNetwork | None:
        return self.cache.encoder.network

    def describe(self) -> Member:
        return self.cache.encoder.member

    def infer(self, sounds: Sequence[Sound]) -> ClipOutputs:
        windows = (self.cache.read(View(sound)) for sound in sounds)
        return ClipOutputs.of(_pooled(self.experiment, weights, rows, self.head(rows)) for weights, rows in windows)

    def reference_clips(self, sounds: Sequence[Sound]) -> list[Sound]:
        return balanced_sample(sounds, self.plan.classes, _REFERENCE_CLIPS)

    def export(self) -> onnx.ModelProto:
        model = onnx.load_from_string(self.cache.encoder.graph())
        add_head(model, *self.head)
        return model

    def exact_logits(self, windows: np.ndarray) -> np.ndarray:
        return self.head(self.cache.encoder.exact_embeddings(windows).astype(np.float64))

    def logits_from(self, outputs: Sequence[np.ndarray]) -> np.ndarray:
        embeddings, _ = outputs
        return self.head(embeddings)

    def tensors(self) -> Mapping[str, Tensor]:
        """The head alone: the encoder is its pretrained weights, unchanged."""
        return {f"head.{name}": torch.from_numpy(values) for name, values in self.head._asdict().items()}

    def count_parameters(self, graph: onnx.ModelProto) -> int:
        return sum(math.prod(tensor.dims) for tensor in graph.graph.initializer)


def out_of_fold_clips(experiment: Experiment, train: Sequence[Sound]) -> HeldOut:
    """Folds of the training clips, and a fair sample of those whose classes also occur in other folds."""
    folds = dict(zip(train, assign_folds(train, _FOLDS, experiment.seed).tolist(), strict=True))
    if len(set(folds.values())) < 2:
        return HeldOut([], folds)
    folds_of_class = defaultdict(set)
    for sound, fold in folds.items():
        for label in sound.clip.labels:
            folds_of_class[label].add(fold)
    window = min(plan.window.longest for plan in experiment.frozen)
    sample: list[Sound] = []
    scores = 0
    for sound in shuffled(list(folds)):
        if all(len(folds_of_class[label]) > 1 for label in sound.clip.labels):
            scores += math.ceil(sound.size / window) * len(experiment.classes)
            if scores > _MOST_SCORES and len(sample) >= FEWEST_CLIPS:
                break
            sample.append(sound)
    return HeldOut(sample if len(sample) >= FEWEST_CLIPS else [], folds)


def fit_probe(
    experiment: Experiment,
    cache: EmbeddingCache,
    train: Sequence[Sound],
    views: int,
    out_of_fold: HeldOut,
    penalties: Sequence[float] = (),
) -> tuple[LinearProbe, np.ndarray]:
    """The probe, and its (clips, classes) logits for the `out_of_fold` clips.

    `penalties` replace those of the recipe.
    """
    rows = ProbeRows(experiment, cache, train, views, out_of_fold)
    ridge, penalties = Ridge(rows.__iter__), penalties or cache.encoder.plan.recipe.penalties
    penalty, logits = sorted(penalties)[len(penalties) // 2], np.zeros((0, len(experiment.classes)))
    if out_of_fold.sounds and out_of_fold.folds:
        by_window = ridge.out_of_fold(sorted(set(out_of_fold.folds.values())), penalties)
        by_clip = _by_clip(experiment, cache, rows.scored_sounds(), by_window)
        options = np.stack([by_clip[sound] for sound in out_of_fold.sounds], axis=1)
        truth = experiment.truth(out_of_fold.sounds)
        best = int(np.argmin([calibrated_loss(option, truth, experiment.labelling) for option in options]))
        penalty, logits = penalties[best], options[best]
    return LinearProbe(experiment, cache, ridge.head(penalty), penalty, views), logits


def refit_probe(probe: LinearProbe, sounds: Sequence[Sound]) -> LinearProbe:
    """The same probe with the same penalty, on other clips."""
    rows = ProbeRows(probe.experiment, probe.cache, sounds, probe.views, HeldOut([]))
    head = Ridge(rows.__iter__).head(probe.penalty)
    return LinearProbe(probe.experiment, probe.cache, head, probe.penalty, probe.views)


def _by_clip(
    experiment: Experiment, cache: EmbeddingCache, sounds: Sequence[Sound], by_window: np.ndarray
) -> dict[Sound, np.ndarray]:
    """Pool (penalties, windows, classes) logits into (penalties, classes) for each clip."""
    by_clip, start = {}, 0
    for sound in sounds:
        weights = cache.read(View(sound)).weights
        own, no_embeddings = by_window[:, start : start + len(weights)], np.zeros((len(weights), 0))
        by_clip[sound] = np.stack([_pooled(experiment, weights, no_embeddings, logits).logits for logits in own])
        start += len(weights)
    return by_clip


def _pooled(experiment: Experiment, weights: np.ndarray, embeddings: np.ndarray, logits: np.ndarray) -> WindowPool:
    pool = WindowPool(experiment.recipe.rule, experiment.labelling)
    pool.add(weights, embeddings, logits)
    return pool
