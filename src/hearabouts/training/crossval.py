"""Cross-validation: every clip is scored once, by an ensemble that was fitted without its fold."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hearabouts.caches import cache_folder
from hearabouts.data.groups import assign_folds
from hearabouts.data.sounds import Sound, labels_in
from hearabouts.data.splits import Caveat, Split, SplitMethod, describe_grouping, fold_names, split_with_test
from hearabouts.errors import HearaboutsError, UsageError, some
from hearabouts.evaluation.results import Evaluation, ScoredClips, measure
from hearabouts.progress import log
from hearabouts.training.budget import fraction_of, rehearse
from hearabouts.training.experiment import Experiment
from hearabouts.training.hardware import open_hardware
from hearabouts.training.idle_settings import idle_settings
from hearabouts.training.pipeline import fit_and_select
from hearabouts.training.preparation import build_experiment, check_request, classes_of, decode
from hearabouts.training.probe.embedding import embed
from hearabouts.training.request import Request
from hearabouts.training.splitting import complete_split
from hearabouts.training.testing import model_caveats

_FOLDS = 5


def run_crossval(request: Request, fold_count: int | None) -> Evaluation:
    dataset = request.dataset
    with open_hardware(request.device, request.recipe.bfloat16) as hardware:
        if hardware.processes > 1:
            raise UsageError("crossval runs in one process. Under torchrun, call train with each --test-fold.")
        initialisations = check_request(request)
        if fold_count and dataset.has_folds:
            log.warning("--folds has no effect: the data has its own folds.")
        # A test part outside the data's own folds is never trained on.
        clips = [
            c for c in dataset.clips if c.part != "unused" and (c.fold or c.part != "test" or not dataset.has_folds)
        ]
        decoded = decode(clips, request, hardware)
        classes = classes_of(request, [sound.clip for sound in decoded.sounds])
        sounds = (
            decoded.sounds if dataset.has_folds else _with_folds(decoded.sounds, fold_count or _FOLDS, request.seed)
        )
        splits = _splits(request, sounds)
        experiment = build_experiment(request, hardware, initialisations, classes, sounds)
        for note in idle_settings(request, experiment, saves_model=False):
            log.warning("%s", note)
        folds = _score_folds(experiment, sounds, splits, request.deadline)

    scored = _joined(list(folds.values()))
    origin, caveats = "the data's own folds", model_caveats(request, list(experiment.members.values()))
    if not dataset.has_folds:
        unit, grouping_caveats = describe_grouping(sounds)
        origin, caveats = f"folds split by {unit}", [*caveats, *grouping_caveats]
    caveats += [caveat for split in splits.values() for caveat in split.caveats]
    if unscored := sorted(set(classes.labels) - set(labels_in(scored.sounds))):
        caveats.append(Caveat(f"Not measured, for lack of clips in any fold: {some(unscored, 10)}."))
    return measure(
        scored,
        SplitMethod("cross_validation", f"{len(folds)}-fold cross-validation, {origin}"),
        caveats,
        left_out={"silent": len(decoded.silent), "seen": sum(split.seen_test_clips for split in splits.values())},
        unreadable=decoded.unreadable,
        inputs=request.inputs,
        folds=folds,
    )


def _with_folds(sounds: Sequence[Sound], count: int, seed: int) -> list[Sound]:
    numbers = assign_folds(sounds, count, seed).tolist()
    return [replace(s, clip=replace(s.clip, fold=str(n + 1))) for s, n in zip(sounds, numbers, strict=True)]


def _splits(request: Request, sounds: Sequence[Sound]) -> dict[str, Split]:
    names = fold_names(replace(request.dataset, clips=[sound.clip for sound in sounds]))
    if len(names) < 2:
        raise HearaboutsError(f"{request.dataset.name} has only one fold or group, so it cannot be cross-validated.")
    splits = {}
    for name in names:
        method = SplitMethod("fold" if request.dataset.has_folds else "held_back", f"fold {name}")
        test = [sound for sound in sounds if sound.clip.fold == name]
        splits[name] = complete_split(request, split_with_test(sounds, test, method))
        if not splits[name].test:
            raise HearaboutsError("The --init model has seen all of a fold's clips, so that fold cannot be measured.")
    for note in dict.fromkeys(note for split in splits.values() for note in split.notes):
        log.warning("%s", note)
    return splits


def _score_folds(
    experiment: Experiment, sounds: Sequence[Sound], splits: Mapping[str, Split], deadline: float | None
) -> dict[str, ScoredClips]:
    first = next(iter(splits.values()))
    # A fold is scored but not saved, which takes about half of a whole run's last steps.
    scoring_s = sum(rehearse(experiment, plan, first).finishing_s for plan in experiment.trained) / 2
    embedded = embed(experiment, sounds, [], deadline)
    folds = {}
    for done, (name, split) in enumerate(splits.items(), 1):
        log.info("Fold %s (%d of %d).", name, done, len(splits))
        end = fraction_of(deadline, 1, len(splits) - done)
        with tempfile.TemporaryDirectory(dir=cache_folder("runs")) as state:
            selection = fit_and_select(
                experiment, split, embedded, Path(state), None if end is None else end - scoring_s
            )
            assert selection  # this is the only process, so it leads
            folds[name] = selection.chosen.score(split.test)
    return folds


def _joined(folds: Sequence[ScoredClips]) -> ScoredClips:
    """All folds as one set of clips, with the members that every fold kept."""
    names = [name for name in folds[0].members if all(name in fold.members for fold in folds)]
    return ScoredClips(
        folds[0].classes,
        [sound for fold in folds for sound in fold.sounds],
        np.concatenate([fold.scores for fold in folds]),
        {name: np.concatenate([fold.members[name] for fold in folds]) for name in names},
    )
