"""From a split to a fitted team: train the members, choose among them, and calibrate."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from hearabouts.data.cache import Sound
from hearabouts.data.splits import Split, assign_folds, shuffled
from hearabouts.evaluation.calibration import FEWEST_CLIPS, calibrate, set_unsure_threshold
from hearabouts.evaluation.results import Scored
from hearabouts.evaluation.search import best_combination
from hearabouts.inference.familiarity import Reference
from hearabouts.inference.scores import member_scores, team_scores, to_logits
from hearabouts.model.card import Team
from hearabouts.progress import Progress, duration, log
from hearabouts.training.budget import REFERENCE_CLIPS, seconds_of, share_of
from hearabouts.training.checkpoints import Store
from hearabouts.training.embeddings import Embeddings, Work
from hearabouts.training.fitted import Fitted, Frozen, Trained
from hearabouts.training.generators import generator_of
from hearabouts.training.loop import train_member
from hearabouts.training.references import fit_reference, sample_clips
from hearabouts.training.task import Task

_FOLDS = 5
_FROZEN_REFERENCE_CLIPS = 1024
_THRESHOLD_CLIPS = 2000

Known = dict[tuple[str, int | None], np.ndarray]  # logits by member and epoch


@dataclass
class Fit:
    task: Task
    members: list[Fitted]
    held_out: list[np.ndarray]  # each member's logits of clips that it did not learn from; empty if there are none
    held_out_sounds: list[Sound]
    team: Team = field(init=False)
    references: dict[str, Reference] = field(default_factory=dict)
    folds: np.ndarray | None = None  # of the training clips, when `held_out` is out-of-fold
    each_best: "Fit | None" = None  # the team of each member's own best checkpoint, where that is another one
    epochs: list[dict[str, Any]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.team = Team([fitted.member for fitted in self.members], self.task.recipe.rule)
        if self.task.recipe.calibrate and self.has_held_out:
            calibrate(self.team, self.held_out, self.task.truth(self.held_out_sounds), self.task.multi_label)

    @property
    def has_held_out(self) -> bool:
        return len(self.held_out_sounds) >= FEWEST_CLIPS

    def score(self, sounds: Sequence[Sound], known: Known | None = None) -> Scored:
        """Scores without an export: from torch, from cached embeddings, or from logits that are `known`."""
        known, multi = known or {}, self.task.multi_label
        keys = [(fitted.member.name, fitted.member.epoch) for fitted in self.members]
        logits = [known[k] if k in known else m.hear(sounds).logits for k, m in zip(keys, self.members, strict=True)]
        scores = team_scores(self.team, logits, multi)
        return Scored(self.task.labels, multi, sounds, scores, member_scores(self.team, logits, multi))

    def known_logits(self, scored: Scored) -> Known:
        """The logits behind this team's scores, for another team that shares some of its checkpoints."""
        return {
            (m.name, m.epoch): (to_logits(scored.members[m.name], scored.multi_label) - m.offset) * m.temperature
            for m in self.team.members
        }


class Fitter:
    """Fits a task's members on splits. Under `torchrun` every process calls it, and the leader gets the result."""

    def __init__(self, task: Task) -> None:
        self.task = task
        frozen = task.frozen if task.hardware.leads else {}
        self._embeddings = {name: Embeddings(generator_of(task, name)) for name in frozen}

    def embed(self, train: Sequence[Sound], others: Sequence[Sound], deadline: float | None = None) -> None:
        """Fill the cache of embeddings. Augmented views are dropped if they would not be done by the `deadline`."""
        works = [Work(embeddings, train, others) for embeddings in self._embeddings.values()]
        clean, views = sum(work.seconds(work.clean) for work in works), sum(work.seconds(work.views) for work in works)
        # A teacher then hears the clips once, and each member's views.
        once = self.task.teacher.pace * seconds_of(train) if self.task.teacher and works else 0.0
        teaching = once * sum(spec.views for spec in self.task.frozen.values())
        limit = math.inf if deadline is None else deadline - once - teaching
        in_time = not views + teaching or time.monotonic() + clean + views < limit
        progress = Progress("Embedding", clean + views * in_time)
        if progress.total:
            expected = duration(progress.total + once + teaching * in_time)
            log.info("Embedding clips. Expected duration: about %s. The next run finds them cached.", expected)
        for work in works:
            work.run(work.clean, progress)
        if not (in_time and all(work.run(work.views, progress, limit) for work in works)):
            log.warning("There is no time for augmented views, so they are left out.")
            for spec in self.task.frozen.values():
                spec.views = 0

    def fit(self, split: Split, folder: Path, deadline: float | None = None) -> Fit | None:
        """Checkpoints go below `folder`, and a later call goes on from them."""
        task, recipe = self.task, self.task.recipe
        validation = shuffled(split.validation)
        stores = self._train(dict.fromkeys(task.trained, 1.0), split.train, validation, folder, deadline)
        if not task.hardware.leads:
            return None
        folds = assign_folds(split.train, _FOLDS, task.seed) if task.frozen else np.zeros(len(split.train), int)
        measured = _measurable(split.train, folds)
        frozen = {
            name: Frozen(task, embeddings, split.train, folds, measured)
            for name, embeddings in self._embeddings.items()
        }
        if not stores and not validation:
            held_out = [member.held_out for member in frozen.values()]
            return Fit(task, list(frozen.values()), held_out, [split.train[index] for index in measured], folds=folds)

        names = list(recipe.members)
        logits = {name: [store.logits(kept) for kept in store.history.kept] for name, store in stores.items()}
        logits |= {
            name: [member.hear(validation).logits if validation else np.zeros(0)] for name, member in frozen.items()
        }

        def team_of(choice: Sequence[int | None]) -> Fit:
            chosen = [(name, index) for name, index in zip(names, choice, strict=True) if index is not None]
            members: list[Fitted] = [
                frozen[name].copy()
                if name in frozen
                else Trained(task, name, stores[name], stores[name].history.kept[index])
                for name, index in chosen
            ]
            return Fit(task, members, [logits[name][index] for name, index in chosen], validation)

        each: list[int | None] = [0] * len(names)
        choice = each
        if validation and recipe.checkpoints == "combination":
            candidates, truth = [logits[name] for name in names], task.truth(validation)
            choice = best_combination(candidates, truth, recipe.rule, task.multi_label, recipe.choose_members)
        fit = team_of(choice)
        fit.each_best = team_of(each) if choice != each else None
        fit.epochs = [row for store in stores.values() for row in store.history.rows]
        return fit

    def refit(self, first: Fit | None, sounds: Sequence[Sound], folder: Path, deadline: float | None) -> Fit | None:
        """Train the chosen members again on `sounds`, as far as their chosen checkpoints. The calibration stays."""
        task = self.task
        stops = {m.member.name: m.checkpoint.progress for m in first.members if isinstance(m, Trained)} if first else {}
        stores = self._train(task.hardware.agree(stops), sounds, [], folder, deadline)
        if first is None:
            return None
        members: list[Fitted] = []
        for old in first.members:
            name, nothing = old.member.name, np.zeros(0, int)
            if isinstance(old, Frozen):
                members.append(Frozen(task, old.embeddings, sounds, nothing, nothing, old.penalty))
            else:
                members.append(Trained(task, name, stores[name], stores[name].history.kept[0]))
            members[-1].member = replace(old.member, epoch=members[-1].member.epoch)
        fit = Fit(task, members, [np.zeros(0)] * len(members), [], epochs=first.epochs)
        fit.team = replace(first.team, members=fit.team.members)
        if first.references:
            fit.references = _references(fit, sounds)
        if first.folds is not None:
            fit.held_out = first.held_out
        return fit

    def _train(
        self,
        stops: dict[str, float],
        train: Sequence[Sound],
        validation: Sequence[Sound],
        folder: Path,
        deadline: float | None,
    ) -> dict[str, Store]:
        task = self.task
        stores = {name: Store(folder / name, task.recipe.keep_checkpoints) for name in stops}
        task.hardware.wait()
        shares = {
            name: task.trained[name].time_share * (1 - stores[name].history.progress / stops[name]) for name in stops
        }
        for name, store in stores.items():
            if share := shares.pop(name):
                if store.history.epoch:
                    log.info("%s goes on after epoch %d.", name, store.history.epoch)
                train_member(
                    task, name, store, train, validation, share_of(deadline, share, sum(shares.values())), stops[name]
                )
        return stores


def learn_unsure(fit: Fit, train: Sequence[Sound]) -> None:
    """Describe the training clips, and find how unlike them held-out clips of the known classes get."""
    task = fit.task
    if not task.recipe.unsure_share or not fit.has_held_out:
        return
    fit.references = _references(fit, train)
    sounds = fit.held_out_sounds[:_THRESHOLD_CLIPS]
    embeddings = [fitted.hear(sounds).embeddings for fitted in fit.members]
    if fit.folds is None:
        nearness = [
            reference.nearness(rows) for reference, rows in zip(fit.references.values(), embeddings, strict=True)
        ]
    else:
        nearness = [np.zeros((len(sounds), 2)) for _ in embeddings]
        fold_of = dict(zip((sound.fingerprint for sound in train), fit.folds, strict=True))
        own = np.array([fold_of[sound.fingerprint] for sound in sounds])
        for fold in np.unique(own):
            references = _references(fit, [sound for sound in train if fold_of[sound.fingerprint] != fold])
            for near, reference, rows in zip(nearness, references.values(), embeddings, strict=True):
                near[own == fold] = reference.nearness(rows[own == fold])
    logits = [values[: len(sounds)] for values in fit.held_out]
    set_unsure_threshold(fit.team, logits, nearness, task.truth(sounds), task.multi_label, task.recipe.unsure_share)


def _references(fit: Fit, sounds: Sequence[Sound]) -> dict[str, Reference]:
    truth, references = fit.task.truth(sounds), {}
    for fitted in fit.members:
        if isinstance(fitted, Frozen):
            sample = [sounds[index] for index in sample_clips(truth, _FROZEN_REFERENCE_CLIPS)]
        else:  # a network has to run again for these, so it hears one window of each
            window = fitted.member.window[1]
            sample = [
                replace(sounds[i], size=min(sounds[i].size, window)) for i in sample_clips(truth, REFERENCE_CLIPS)
            ]
        references[fitted.member.name] = fit_reference(fitted.hear(sample).embeddings)
    return references


def _measurable(sounds: Sequence[Sound], folds: np.ndarray) -> np.ndarray:
    """Clips whose classes also occur in other folds, in a shuffled order. Other out-of-fold scores mean nothing."""
    places = Counter(
        label for label, _ in {(label, f) for s, f in zip(sounds, folds, strict=True) for label in s.clip.labels}
    )
    order = sorted(range(len(sounds)), key=lambda index: sounds[index].fingerprint)
    return np.array(
        [i for i in order if folds.any() and all(places[label] > 1 for label in sounds[i].clip.labels)], int
    )
