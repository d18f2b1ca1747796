"""Step 3, select: choose a checkpoint of each member, and calibrate their ensemble, on held-out clips."""

from collections.abc import Sequence
from typing import NamedTuple

from hearabouts.evaluation.calibration import calibrate
from hearabouts.evaluation.search import best_combination
from hearabouts.model.card import Ensemble
from hearabouts.training.experiment import Experiment
from hearabouts.training.fitted import FittedEnsemble
from hearabouts.training.fitting import Candidate, Candidates


class Selection(NamedTuple):
    chosen: FittedEnsemble
    each_best: FittedEnsemble | None  # the ensemble of each member's own best checkpoint, where that is another one


def select(experiment: Experiment, candidates: Candidates) -> Selection:
    recipe, held_out = experiment.recipe, candidates.held_out
    options = list(candidates.by_member.values())
    each_best = _ensemble_of(experiment, candidates, [own[0] for own in options])
    has_validation_clips = bool(held_out.sounds) and held_out.folds is None
    if recipe.checkpoints != "combination" or not has_validation_clips:
        return Selection(each_best, None)
    choice = best_combination(
        [[candidate.logits for candidate in own] for own in options],
        experiment.truth(held_out.sounds),
        recipe.rule,
        experiment.labelling,
        may_drop=recipe.choose_members,
    )
    if all(index == 0 for index in choice):
        return Selection(each_best, None)
    chosen = [own[index] for own, index in zip(options, choice, strict=True) if index is not None]
    return Selection(_ensemble_of(experiment, candidates, chosen), each_best)


def _ensemble_of(experiment: Experiment, candidates: Candidates, chosen: Sequence[Candidate]) -> FittedEnsemble:
    members, logits = [each.member for each in chosen], [each.logits for each in chosen]
    held_out = candidates.held_out
    ensemble = Ensemble([member.describe() for member in members], experiment.recipe.rule)
    if experiment.recipe.calibrate and held_out.is_enough:
        ensemble = calibrate(ensemble, logits, experiment.truth(held_out.sounds), experiment.labelling)
    return FittedEnsemble(experiment, members, ensemble, held_out, logits, candidates.epochs)
