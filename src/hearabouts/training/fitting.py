"""Step 2, fit: train the networks and the linear probes. Under `torchrun` only the leader gets the result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from hearabouts.data.sounds import Sound, shuffled
from hearabouts.data.splits import Split
from hearabouts.progress import log
from hearabouts.training.budget import fraction_of
from hearabouts.training.experiment import Experiment
from hearabouts.training.fitted import FittedEnsemble, FittedMember, HeldOut
from hearabouts.training.loop.checkpoints import CheckpointStore
from hearabouts.training.loop.trainer import train_member
from hearabouts.training.probe.embedding import Embedded
from hearabouts.training.probe.linear_probe import LinearProbe, fit_probe, out_of_fold_clips, refit_probe
from hearabouts.training.trained_network import TrainedNetwork
from hearabouts.training.unsure import fit_reference


class Candidate(NamedTuple):
    member: FittedMember
    logits: np.ndarray  # (clips, classes), of the held-out clips


@dataclass(frozen=True)
class Candidates:
    by_member: Mapping[str, Sequence[Candidate]]  # a network's kept checkpoints, best first, or the one probe
    held_out: HeldOut
    epochs: Sequence[Mapping[str, Any]]


def fit(
    experiment: Experiment, split: Split, embedded: Embedded, folder: Path, deadline: float | None
) -> Candidates | None:
    """Checkpoints go below `folder`, and a later call goes on from them."""
    validation = shuffled(split.validation)
    whole_schedules = {plan.name: 1.0 for plan in experiment.trained}
    stores = _train_networks(experiment, whole_schedules, split.train, validation, folder, deadline)
    if not experiment.hardware.leads:
        return None

    # Probes alone need no validation clips: all training clips serve, out-of-fold.
    out_of_fold = out_of_fold_clips(experiment, split.train) if experiment.frozen else HeldOut([])
    held_out = HeldOut(validation) if stores or validation else out_of_fold
    candidates: dict[str, list[Candidate]] = {}
    for name, plan in experiment.members.items():
        if store := stores.get(name):
            candidates[name] = [
                Candidate(TrainedNetwork(experiment, plan, store, checkpoint), store.logits(checkpoint))
                for checkpoint in store.history.kept
            ]
        else:
            probe, logits = fit_probe(experiment, embedded.caches[name], split.train, embedded.views(name), out_of_fold)
            candidates[name] = [Candidate(probe, probe.infer(validation).logits if validation else logits)]
    return Candidates(candidates, held_out, [row for store in stores.values() for row in store.history.rows])


def refit(
    experiment: Experiment, chosen: FittedEnsemble | None, sounds: Sequence[Sound], folder: Path, deadline: float | None
) -> FittedEnsemble | None:
    """Fit the chosen members again on `sounds`, as far as their chosen checkpoints. The calibration stays."""
    networks = [member for member in chosen.members if isinstance(member, TrainedNetwork)] if chosen else []
    # A checkpoint from a timed run's set-up steps has no progress yet, and the refit must still take a step.
    stops = {member.plan.name: max(member.checkpoint.progress, 1e-9) for member in networks}
    stops = experiment.hardware.agree(stops)
    stores = _train_networks(experiment, stops, sounds, [], folder, deadline)
    if chosen is None:
        return None
    members: list[FittedMember] = []
    for old in chosen.members:
        if isinstance(old, LinearProbe):
            members.append(refit_probe(old, sounds))
        else:
            store = stores[old.plan.name]
            members.append(TrainedNetwork(experiment, old.plan, store, store.history.kept[0]))
    entries = [
        msgspec.structs.replace(entry, epoch=member.describe().epoch)
        for entry, member in zip(chosen.ensemble.members, members, strict=True)
    ]
    references = {member.plan.name: fit_reference(member, sounds) for member in members} if chosen.references else {}
    ensemble = msgspec.structs.replace(chosen.ensemble, members=entries)
    return replace(chosen, members=members, ensemble=ensemble, references=references)


def _train_networks(
    experiment: Experiment,
    stops: Mapping[str, float],
    train: Sequence[Sound],
    validation: Sequence[Sound],
    folder: Path,
    deadline: float | None,
) -> dict[str, CheckpointStore]:
    """Train each member of `stops` to that fraction of its schedule, one after another."""
    stores = {name: CheckpointStore(folder / name, experiment.recipe.keep_checkpoints) for name in stops}
    experiment.hardware.wait()
    work_left = {
        name: experiment.members[name].recipe.time_share * (1 - stores[name].history.progress / stop)
        for name, stop in stops.items()
    }
    for name, store in stores.items():
        own_work = work_left.pop(name)
        if not own_work:
            continue
        if store.history.epoch:
            log.info("%s resumes after epoch %d.", name, store.history.epoch)
        own_deadline = fraction_of(deadline, own_work, sum(work_left.values()))
        train_member(experiment, experiment.members[name], store, train, validation, own_deadline, stops[name])
    return stores
