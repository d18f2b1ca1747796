"""Fitting the out-of-distribution detector behind the status `unsure`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from hearabouts.data.clips import Classes
from hearabouts.data.sounds import Sound
from hearabouts.evaluation.calibration import with_unsure_threshold
from hearabouts.inference.out_of_distribution import Reference
from hearabouts.labelling import balanced_weights
from hearabouts.training.fitted import FittedEnsemble, FittedMember, HeldOut
from hearabouts.training.pca import feature_scale, principal_components

_COMPONENTS = 128
_THRESHOLD_CLIPS = 2000


def with_unsure(fitted: FittedEnsemble, train: Sequence[Sound]) -> FittedEnsemble:
    """Describe the training clips, and find how unlike them held-out clips of the known classes can be."""
    experiment, held_out = fitted.experiment, fitted.held_out
    if not experiment.recipe.unsure_share or not held_out.is_enough:
        return fitted
    references = {member.plan.name: fit_reference(member, train) for member in fitted.members}
    held_out = replace(held_out, sounds=held_out.sounds[:_THRESHOLD_CLIPS])
    ensemble = with_unsure_threshold(
        fitted.ensemble,
        [logits[:_THRESHOLD_CLIPS] for logits in fitted.held_out_logits],
        [_similarities(member, references[member.plan.name], held_out) for member in fitted.members],
        experiment.truth(held_out.sounds),
        experiment.labelling,
        experiment.recipe.unsure_share,
    )
    return replace(fitted, ensemble=ensemble, references=references)


def _similarities(member: FittedMember, reference: Reference, held_out: HeldOut) -> np.ndarray:
    embeddings = member.infer(held_out.sounds).embeddings
    if held_out.folds is None:
        return reference.similarities(embeddings)
    # These are training clips. Each is compared with the other folds, or it would find itself.
    similarities = np.zeros((len(embeddings), 2))
    own_folds = np.array([held_out.folds[sound] for sound in held_out.sounds])
    for fold in np.unique(own_folds):
        others = [sound for sound, its_fold in held_out.folds.items() if its_fold != fold]
        similarities[own_folds == fold] = fit_reference(member, others).similarities(embeddings[own_folds == fold])
    return similarities


def fit_reference(member: FittedMember, sounds: Sequence[Sound]) -> Reference:
    embeddings = torch.from_numpy(member.infer(member.reference_clips(sounds)).embeddings)
    centre, scale = embeddings.mean(0), feature_scale(embeddings.std(0, correction=0))
    standard = (embeddings - centre) / scale
    directions = principal_components(standard, _COMPONENTS).directions
    parts = (centre, scale, directions, standard @ directions.T, standard.norm(dim=1))
    return Reference(*(part.contiguous().numpy() for part in parts))


def balanced_sample(sounds: Sequence[Sound], classes: Classes, most: int) -> list[Sound]:
    """Up to `most` clips, with rare classes as well represented as they can be."""
    if len(sounds) <= most:
        return list(sounds)
    chances = balanced_weights(classes.truth([sound.clip for sound in sounds]))
    chosen = np.random.default_rng(0).choice(len(sounds), most, replace=False, p=chances)
    return [sounds[index] for index in np.sort(chosen)]
