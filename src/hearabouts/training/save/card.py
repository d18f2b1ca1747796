"""Step 4, save: the members' files, `epochs.csv` and the card."""

import csv
import platform
from collections import defaultdict
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from hearabouts.data import spans
from hearabouts.data.sounds import Sound
from hearabouts.evaluation.seen import record_seen
from hearabouts.model.card import Card, ClipCounts, Seen, TrainingRecord
from hearabouts.model.folder import EPOCHS, write_card
from hearabouts.storage import open_text, replacing
from hearabouts.training.fitted import FittedEnsemble
from hearabouts.training.preparation import Prepared
from hearabouts.training.request import Request
from hearabouts.training.save.members import write_members
from hearabouts.training.testing import Tested, model_caveats
from hearabouts.version import __version__


def save(
    request: Request, prepared: Prepared, fitted: FittedEnsemble, learnt: Sequence[Sound], identity: str, folder: Path
) -> Card:
    """Write a model that can be opened. `learnt` is what it was fitted on. Results are added after the test."""
    experiment, split, teacher = prepared.experiment, prepared.split, request.teacher
    members, export_gap = write_members(fitted, learnt or experiment.unlabelled, folder)
    if fitted.epochs:
        _write_epochs(fitted.epochs, folder / EPOCHS)
    training = TrainingRecord(
        ClipCounts(len(split.train), len(split.validation), len(split.test), len(experiment.unlabelled)),
        job=identity,
        layout=request.dataset.layout,
        silent=len(prepared.decoded.silent),
        unreadable=len(prepared.decoded.unreadable),
        refit=request.refit,
        calibrated=request.recipe.calibrate and fitted.held_out.is_enough,
        export_gap=export_gap,
        background_s=_background_seconds(prepared),
        teacher=teacher.path.name if teacher else None,
        teacher_starts=teacher.card.starts if teacher else [],
    )
    # A plan's options differ from the recipe's where its network had to be made narrower.
    recipe_as_run = replace(request.recipe, members={name: plan.recipe for name, plan in experiment.members.items()})
    libraries = {name: version(name) for name in ("torch", "onnx", "numpy")}
    card = Card(
        list(experiment.classes.labels),
        experiment.labelling.multi_label,
        [replace(fitted.ensemble, members=members)],
        training,
        sample_rate=request.recipe.sample_rate,
        is_detector=experiment.is_detector,
        detection=fitted.detection,
        caveats=[caveat.text for caveat in model_caveats(request, [member.plan for member in fitted.members])],
        devices=sorted({sound.clip.device for sound in prepared.learnt} - {""}),
        recipe=recipe_as_run.portable(),
        seed=request.seed,
        versions={"hearabouts": __version__, "python": platform.python_version(), **libraries},
        seen=Seen.union([_seen_in_run(request, prepared), request.prior_seen]),
    )
    return write_card(card, folder)


def add_results(card: Card, tested: Tested, folder: Path) -> None:
    training = replace(
        card.training, test=tested.test, each_best=tested.each_best, best_combination=tested.best_combination
    )
    write_card(replace(card, training=training), folder)


def _background_seconds(prepared: Prepared) -> float | None:
    if prepared.detector is None:
        return None
    by_recording = defaultdict(list)
    for window in prepared.detector.final_material.background:
        source = window.sources[0]
        by_recording[source.recording].append((source.start_s, source.start_s + window.seconds))
    return round(sum(map(spans.seconds, by_recording.values())), 1)


def _seen_in_run(request: Request, prepared: Prepared) -> Seen:
    if request.recipe.select_on == "test" and not request.refit:
        return record_seen(prepared.seen, selected_on_test=prepared.split.test)
    return record_seen([*prepared.seen, *prepared.split.validation])


def _write_epochs(rows: Sequence[Mapping[str, Any]], path: Path) -> None:
    with replacing(path) as temporary, open_text(temporary) as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
        writer.writeheader()
        writer.writerows(rows)
