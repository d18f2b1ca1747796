"""Cross-validation: every clip is scored once, by a team that was fitted without its fold."""

import tempfile
from pathlib import Path

import numpy as np

from hearabouts.data.clips import Dataset
from hearabouts.data.splits import Split, assign_folds, by_group, fold_names, with_test
from hearabouts.errors import HearaboutsError, UsageError
from hearabouts.evaluation.metrics import figures
from hearabouts.evaluation.results import Evaluation, Scored, measure
from hearabouts.inference.model import Model
from hearabouts.machine import cache_dir
from hearabouts.progress import log
from hearabouts.training.budget import rehearse, share_of
from hearabouts.training.fit import Fitter
from hearabouts.training.hardware import hardware
from hearabouts.training.limits import keep_within_limits
from hearabouts.training.prepare import decode_data, finish_split, label_list, model_caveats
from hearabouts.training.recipe import Recipe
from hearabouts.training.task import Task


def run_crossval(
    dataset: Dataset,
    recipe: Recipe,
    count: int,
    deadline: float | None,
    parent: Model | None,
    seed: int,
    device: str | None,
) -> Evaluation:
    labels = label_list(dataset, dataset.clips)
    with hardware(device, recipe.bfloat16) as machine:
        if machine.processes > 1:
            raise UsageError("crossval runs in one process. Under torchrun, call train with each --test-fold.")
        task = Task(recipe, labels, dataset.multi_label, seed, machine, parent)
        fitter = Fitter(task)
        decoded = decode_data(dataset, machine)
        sounds = decoded.sounds
        if dataset.has_folds:  # a test part outside the folds is never trained on
            sounds = [sound for sound in sounds if sound.clip.fold or sound.clip.part != "test"]
        task.labels = label_list(dataset, [sound.clip for sound in sounds])
        whole = Split([], [], [], "the data's own folds" if dataset.has_folds else "folds split")
        if dataset.has_folds:
            folds = [sound.clip.fold for sound in sounds]
            names = [name for name in fold_names(dataset) if name in folds]
        else:
            folds = [str(fold + 1) for fold in assign_folds(sounds, count, seed)]
            names = sorted(set(folds), key=int)
            by_group(whole, sounds)
        if len(names) < 2:
            raise HearaboutsError(f"{dataset.source} has only one fold or group, so it cannot be cross-validated.")
        splits = {
            name: with_test(sounds, [s for s, f in zip(sounds, folds, strict=True) if f == name], "") for name in names
        }
        for split in splits.values():
            finish_split(task, dataset, split, dataset.has_folds)
            if not split.test:
                raise HearaboutsError(
                    "The --init model has seen all of a fold's clips, so nothing honest can be measured."
                )
        keep_within_limits(task, sounds)
        scoring = sum(rehearse(task, name, splits[names[0]]).finishing_s for name in task.trained) / 2
        fitter.embed(sounds, [], deadline)
        parts = {}
        for done, (name, split) in enumerate(splits.items()):
            log.info("Fold %s (%d of %d).", name, done + 1, len(splits))
            end = share_of(deadline, 1, len(splits) - done - 1)
            with tempfile.TemporaryDirectory(dir=cache_dir("runs")) as folder:
                fit = fitter.fit(split, Path(folder), end and end - scoring)
            assert fit
            parts[name] = fit.score(split.test)
            whole.caveats += split.caveats

    in_all = [name for name in recipe.members if all(name in part.members for part in parts.values())]
    scored = Scored(
        task.labels,
        task.multi_label,
        [sound for part in parts.values() for sound in part.sounds],
        np.concatenate([part.scores for part in parts.values()]),
        {name: np.concatenate([part.members[name] for part in parts.values()]) for name in in_all},
    )
    caveats = [*model_caveats(task, list(recipe.members)), *whole.caveats]
    evaluation = measure(scored, f"{len(parts)}-fold cross-validation, {whole.method}", caveats)
    evaluation.folds = {name: figures(p.truth, p.scores, p.multi_label, p.groups) for name, p in parts.items()}
    evaluation.left_out, evaluation.unreadable = {"silent": len(decoded.silent)}, decoded.unreadable
    return evaluation
