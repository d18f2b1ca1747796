"""Step 5, evaluate: the results on the test clips."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from hearabouts.data.splits import Caveat, untested_classes
from hearabouts.errors import some
from hearabouts.evaluation.evaluate import score
from hearabouts.evaluation.events import NothingToCountError, evaluate_events
from hearabouts.evaluation.results import Evaluation, ScoredClips, measure
from hearabouts.inference.model import Model
from hearabouts.model.results import Results
from hearabouts.training.fitted import FittedEnsemble
from hearabouts.training.member_plan import MemberPlan
from hearabouts.training.preparation import Prepared
from hearabouts.training.probe.embedding import Embedded
from hearabouts.training.request import Request
from hearabouts.training.selection import Selection

REFITTED = Caveat(
    "This result is from before the refit. The saved model then also learnt from the test clips, so it has none."
)


class Tested(NamedTuple):
    evaluation: Evaluation | None = None
    # For the card
    test: Results | None = None
    each_best: Results | None = None
    best_combination: Results | None = None


def evaluate_on_test(
    request: Request, prepared: Prepared, embedded: Embedded, selection: Selection, folder: Path
) -> Tested:
    """Score the model in `folder` as `predict` would run it. After a refit, the first fit stands in for it."""
    test, (chosen, each_best) = prepared.split.test, selection
    if not test:
        return Tested()
    if request.refit:
        evaluation = _measure(request, prepared, chosen, chosen.score(test))
    else:
        model = Model(folder)
        evaluation = _measure(request, prepared, chosen, score(model, test))
        evaluation = _with_events(evaluation, model, request, prepared)
    tested = Tested(evaluation, _for_card(evaluation, chosen))
    if each_best is None or len(each_best.members) < 2:
        return tested

    # The paper's two tables differ by about a point, so both are scored in one way, and neither in int8.
    embedded.add(test)
    logits = {member: member.infer(test).logits for member in dict.fromkeys([*each_best.members, *chosen.members])}

    def table(fitted: FittedEnsemble) -> Results:
        return _for_card(_measure(request, prepared, fitted, fitted.score(test, logits)), fitted)

    return tested._replace(each_best=table(each_best), best_combination=table(chosen))


def _with_events(evaluation: Evaluation, model: Model, request: Request, prepared: Prepared) -> Evaluation:
    """Add the event metrics of the annotated recordings whose events were all held back."""
    split = prepared.split
    held_back = {sound.clip.path for sound in split.test} - {sound.clip.path for sound in split.train}
    recordings = [own for own in request.background.annotated if own.path in held_back] if request.background else []
    if not recordings:
        return evaluation
    try:
        return evaluation.with_events(evaluate_events(model, recordings, keep_seen_groups=True), first=True)
    except NothingToCountError:
        return evaluation


def model_caveats(request: Request, plans: Sequence[MemberPlan]) -> list[Caveat]:
    """What must stand beside every result for a model with these members."""
    random = [plan.name for plan in plans if plan.architecture.pretrained_in_paper and not plan.describe().start]
    caveats = [
        Caveat(text) for model in request.prior_models if model.card.training.published for text in model.card.caveats
    ]
    if not random or request.is_pretraining:
        return caveats
    text = (
        f"Not pretrained: {some(random)} started from random weights, so results are not comparable with the paper's."
    )
    return [*caveats, Caveat(text)]


def _measure(request: Request, prepared: Prepared, fitted: FittedEnsemble, scored: ScoredClips) -> Evaluation:
    split = prepared.split
    caveats = [
        *model_caveats(request, [member.plan for member in fitted.members]),
        *split.caveats,
        *untested_classes(split),
    ]
    if request.refit:
        caveats.append(REFITTED)
    return measure(
        scored,
        split.method,
        caveats,
        trained_devices=sorted({sound.clip.device for sound in split.train} - {""}),
        left_out={"seen": split.seen_test_clips} if split.seen_test_clips else {},
        unreadable=prepared.decoded.unreadable,
        inputs=request.inputs,
    )


def _for_card(evaluation: Evaluation, fitted: FittedEnsemble) -> Results:
    return replace(evaluation.results(), epochs={member.name: member.epoch for member in fitted.ensemble.members})
