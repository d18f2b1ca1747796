"""A training run from top to bottom: prepare, fit, select, save, evaluate.

Under `torchrun` every process prepares and fits. Only the leader holds the staging folder and does the rest.
"""

from contextlib import nullcontext
from pathlib import Path

from hearabouts.data.splits import Split
from hearabouts.destinations.staging import StagingFolder, staging_folder, state_folder_of
from hearabouts.evaluation.results import Evaluation
from hearabouts.progress import log
from hearabouts.text import counted
from hearabouts.training.budget import fraction_of, plan_time
from hearabouts.training.detection.material import window_split
from hearabouts.training.detection.presence import with_presence
from hearabouts.training.detection.screening import screened
from hearabouts.training.detection.thresholds import with_thresholds
from hearabouts.training.experiment import Experiment
from hearabouts.training.fitting import fit, refit
from hearabouts.training.hardware import open_hardware
from hearabouts.training.preparation import Prepared, prepare
from hearabouts.training.probe.embedding import Embedded, embed
from hearabouts.training.request import Output, Request
from hearabouts.training.resuming import claim, identity_of, is_finished
from hearabouts.training.save.card import add_results, save
from hearabouts.training.selection import Selection, select
from hearabouts.training.testing import evaluate_on_test
from hearabouts.training.unsure import with_unsure


def run_pipeline(request: Request, output: Output) -> Evaluation | None:
    """Train and publish the model. Gives its evaluation on the test clips, if this process made one."""
    with open_hardware(request.device, request.recipe.bfloat16) as hardware:
        staged = staging_folder(output.path, output.overwrite, request.inputs, output.resume)
        with staged if hardware.leads else nullcontext() as staging:
            prepared = prepare(request, hardware)
            identity = identity_of(request, prepared)
            if hardware.agree(staging is not None and is_finished(output, staging, identity)):
                log.info("%s is already finished.", output.path)
                return None
            if staging:
                claim(staging, identity)
            evaluation = _run(request, prepared, identity, state_folder_of(output.path), staging)
            hardware.wait()
            return evaluation


def _run(
    request: Request, prepared: Prepared, identity: str, state: Path, staging: StagingFolder | None
) -> Evaluation | None:
    experiment, split, detector = prepared.experiment, prepared.split, prepared.detector
    log.info("%s: %s; %s.", request.dataset.layout, counted(len(experiment.classes), "class"), _sizes(prepared))
    learnt = prepared.learnt
    if detector:
        split, learnt = window_split(request, split, detector.windows), detector.final_windows
    deadline = plan_time(experiment, split, request.deadline, request.refit)

    embedding_deadline = fraction_of(deadline, 1, 1) if experiment.trained else deadline
    to_embed = list(dict.fromkeys([*learnt, *split.train, *experiment.unlabelled]))
    embedded = embed(experiment, to_embed, split.validation, embedding_deadline)
    if detector:
        learnt = screened(experiment, embedded, detector.material, detector.windows)
        split = window_split(request, prepared.split, learnt)
    first_deadline = fraction_of(deadline, 1, 1) if request.refit else deadline
    selection = fit_and_select(experiment, split, embedded, state, first_deadline)
    final = with_unsure(selection.chosen, split.train) if selection else None
    if request.refit:
        if detector and detector.final_material is not detector.material:
            learnt = screened(experiment, embedded, detector.final_material, detector.final_windows)
        final = refit(experiment, final, learnt, state / "all.refit", deadline)
    if staging is None or selection is None or final is None:
        return None

    final = with_thresholds(final, detector.material) if detector else with_presence(final, learnt)
    folder = staging.stage()
    card = save(request, prepared, final, learnt, identity, folder)
    tested = evaluate_on_test(request, prepared, embedded, selection, folder)
    add_results(card, tested, folder)
    staging.publish()
    return tested.evaluation


def fit_and_select(
    experiment: Experiment, split: Split, embedded: Embedded, state: Path, deadline: float | None
) -> Selection | None:
    """The steps that `crossval` repeats for each fold."""
    candidates = fit(experiment, split, embedded, state, deadline)
    return select(experiment, candidates) if candidates else None


def _sizes(prepared: Prepared) -> str:
    split = prepared.split
    if not split.train:
        return counted(len(prepared.experiment.unlabelled), "unlabelled recording")
    if prepared.detector:
        examples = counted(len(split.train), "example")
        tested = sum(bool(sound.clip.labels) for sound in split.test)
        if not split.test:
            return examples
        return f"{examples}, and {tested:,} more with some background for the test ({split.method.text})"
    counts = f"{len(split.train):,} training, {len(split.validation):,} validation and {len(split.test):,} test clips"
    return f"{counts} ({split.method.text})"
