"""`train` and `crossval`. They check all that they can before torch is imported."""

import os
import time
from pathlib import Path

from hearabouts.audio.files import find_audio
from hearabouts.data.clips import Clip
from hearabouts.data.formats.layouts import read_dataset
from hearabouts.errors import UsageError, require
from hearabouts.evaluation.results import Evaluation
from hearabouts.inference.model import Model, Paths, as_model
from hearabouts.progress import log
from hearabouts.storage import PathLike
from hearabouts.training.recipe import DEFAULT, Recipe, Settings, load_recipe


def train(
    data: PathLike,
    output: PathLike,
    recipe: PathLike | None = None,
    *,
    settings: Settings = (),
    test_fold: int | str | None = None,
    minutes: float | None = None,
    init: Model | PathLike | None = None,
    teacher: Model | PathLike | None = None,
    unlabelled: Paths = (),
    seed: int = 0,
    device: str | None = None,
    resume: bool = False,
    refit: bool = False,
    overwrite: bool = False,
    report: bool = True,
) -> Model:
    """Train a model on `data`, write it to the folder `output`, and return it.

    The model's `evaluation` is its figure on test clips that nothing was selected on. The recipe is `quick`,
    or with `init` that model's own. Files that cannot be read are left out and logged as warnings.
    A `teacher` is distilled into the recipe, on `data` and on any `unlabelled` files and folders.
    `report` writes OUTPUT.report.html beside the model.
    """
    deadline, parent, resolved = _settle(recipe, settings, minutes, init, seed)
    extra = [unlabelled] if isinstance(unlabelled, str | os.PathLike) else list(unlabelled)
    if extra and teacher is None:
        raise UsageError("Unlabelled audio can only be learnt from with a teacher. Give one with --teacher.")
    master, path = None if teacher is None else as_model(teacher), Path(output).expanduser()
    if master and master.path.resolve() == path.resolve():
        raise UsageError(f"The student would replace its teacher {output}. Choose another name for it.")
    clips = (
        [Clip(Path(name), name, ()) for name in find_audio(Path(each).expanduser() for each in extra)] if extra else []
    )
    dataset = read_dataset(data)
    from hearabouts.training.run import Job, run

    evaluation = run(
        Job(dataset, path, resolved, test_fold, deadline, parent, seed, device, resume, refit, overwrite, master, clips)
    )
    model = Model(path)
    model.evaluation = evaluation
    if report and evaluation:
        from hearabouts.report import write_report

        beside = path.resolve().with_name(f"{path.resolve().name}.report.html")
        write_report(evaluation, beside, model)
        log.info("The report is in %s. It holds some of your audio, so it lies outside the model.", beside)
    return model


def crossval(
    data: PathLike,
    recipe: PathLike | None = None,
    *,
    settings: Settings = (),
    folds: int = 5,
    minutes: float | None = None,
    init: Model | PathLike | None = None,
    seed: int = 0,
    device: str | None = None,
) -> Evaluation:
    """Cross-validate a recipe on the data's own folds, or else on `folds` grouped ones. No model is written."""
    if folds < 2:
        raise UsageError(f"Cross-validation needs at least 2 folds, not {folds}.")
    deadline, parent, resolved = _settle(recipe, settings, minutes, init, seed)
    dataset = read_dataset(data)
    from hearabouts.training.crossval import run_crossval

    return run_crossval(dataset, resolved, folds, deadline, parent, seed, device)


def _settle(
    recipe: PathLike | None, settings: Settings, minutes: float | None, init: Model | PathLike | None, seed: int
) -> tuple[float | None, Model | None, Recipe]:
    require("torch", "train", "Training")
    if minutes is not None and not 0 < minutes < 1e7:
        raise UsageError(f"The minutes must be more than 0, not {minutes}.")
    if seed < 0:
        raise UsageError(f"The seed must be 0 or more, not {seed}.")
    deadline = None if minutes is None else time.monotonic() + 60 * minutes
    parent = None if init is None else as_model(init)
    if recipe is not None or parent is None:
        return deadline, parent, load_recipe(recipe or DEFAULT, settings)
    return deadline, parent, _recipe_of(parent, settings)


def _recipe_of(parent: Model, settings: Settings) -> Recipe:
    plain = parent.card.recipe
    if not plain:
        raise UsageError(
            f"{parent.path} is an ensemble of models, and has no recipe of its own. Give one with --recipe."
        )
    kept = {member.name for member in parent.card.members}
    members = {name: member for name, member in plain["members"].items() if name in kept}
    for name, member in members.items():
        if ":" in member["network"]:
            raise UsageError(
                f"The member '{name}' of {parent.path} is the class {member['network']}. A model folder never makes "
                "Hearabouts import code: if you trust that class, name it in a recipe and give that with --recipe."
            )
    return load_recipe({**plain, "members": members, "select_on": "validation"}, settings)
