"""A second linear head for a classifier, which tells for each class on its own whether it is there at all.

Softmax scores cannot tell, as they sum to 1 whatever the input is. The head learns from the clips, from mixes of them
over generated background, and from that background alone. It serves `detect` and the status `unsure`.
"""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np

from hearabouts.data.clips import Classes
from hearabouts.data.sounds import Sound
from hearabouts.inference.scores import Head
from hearabouts.labelling import MULTI_LABEL
from hearabouts.model.card import Detection, Gate
from hearabouts.training.detection.mixes import Mix
from hearabouts.training.detection.recipe import PENALTY
from hearabouts.training.detection.thresholds import Levels, threshold_positions
from hearabouts.training.detection.windows import Material, example_groups, in_group, training_windows
from hearabouts.training.fitted import FittedEnsemble, Presence
from hearabouts.training.probe.cache import View
from hearabouts.training.probe.linear_probe import LinearProbe, fit_probe, out_of_fold_clips
from hearabouts.training.unsure import balanced_sample

_WINDOW_S, _HOP_S = 2.5, 1.0
_CLIPS, _CLIPS_A_CLASS = 320, 8
_MIXES = 320
_MARGIN = 10.0  # the head's logits are scaled so that each class's `Levels` lie this far apart, around 0
_DOUBTFUL, _CERTAIN = 0.35, 0.8  # positions between the levels
_LOW_QUANTILE = 0.05


def with_presence(fitted: FittedEnsemble, sounds: Sequence[Sound]) -> FittedEnsemble:
    """The head goes on the first frozen member. A trained one knows its clips too well to give held-out scores."""
    probe = next((member for member in fitted.members if isinstance(member, LinearProbe)), None)
    if probe is None or not fitted.experiment.labelling.classes_compete or not sounds:
        return fitted
    labels, recipe = fitted.experiment.classes.labels, fitted.experiment.recipe
    experiment = replace(fitted.experiment, classes=Classes(labels, MULTI_LABEL), teacher=None, unlabelled=())
    examples = balanced_sample(sounds, experiment.classes, max(_CLIPS, _CLIPS_A_CLASS * len(labels)))
    windows = _windows(examples, probe)
    probe.cache.compute(probe.cache.missing(map(View, windows)))
    held_out = out_of_fold_clips(experiment, windows)
    refitted, logits = fit_probe(experiment, probe.cache, windows, 0, held_out, [PENALTY])

    truth = experiment.truth(held_out.sounds)
    levels = Levels.of(logits, truth)
    scale, centre = _MARGIN / levels.margin, levels.at(0.5)
    head = Head(refitted.head.centre, refitted.head.weight * scale[:, None], (refitted.head.bias - centre) * scale)
    thresholds = MULTI_LABEL.to_scores(_logit_at(threshold_positions(labels, examples, has_real_background=False)))
    is_clip = np.array([not isinstance(window, Mix) for window in held_out.sounds])
    gate = _gate(((logits - centre) * scale)[is_clip], truth[is_clip]) if recipe.unsure_share else None
    return replace(
        fitted,
        ensemble=msgspec.structs.replace(fitted.ensemble, gate=gate),
        presence=Presence(probe.plan.name, head),
        detection=Detection(_WINDOW_S, _HOP_S, thresholds.tolist()),
    )


def _windows(examples: Sequence[Sound], probe: LinearProbe) -> list[Sound]:
    """One window of each clip, and mixes of the length that `detect` uses and of that which `predict` uses."""
    size, groups = probe.window.longest, example_groups(examples)
    clips = [in_group(replace(sound, size=min(sound.size, size)), groups[sound.clip]) for sound in examples]
    sizes = [round(_WINDOW_S * probe.plan.sample_rate), size]
    return [*clips, *training_windows(Material(examples), sizes, probe.plan.seed, most_mixes=_MIXES)]


def _logit_at(position: np.ndarray | float) -> np.ndarray:
    return np.asarray(_MARGIN * (position - 0.5))


def _gate(logits: np.ndarray, truth: np.ndarray) -> Gate:
    """A class's floor lies under nearly all of its own held-out clips, even if they do sound like noise."""
    floors = []
    for own, is_there in zip(logits.T, truth.T, strict=True):
        low = np.quantile(own[is_there], _LOW_QUANTILE) - 1 if is_there.any() else np.inf
        floors.append(float(min(low, _logit_at(_DOUBTFUL))))
    return Gate(floors, float(_logit_at(_CERTAIN)))
