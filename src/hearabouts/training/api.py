"""`train` and `crossval`. They check all that they can before torch is imported."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from hearabouts.data.formats.layouts import Columns, read_dataset
from hearabouts.destinations.rules import check_results
from hearabouts.errors import UsageError, require
from hearabouts.evaluation.results import Evaluation
from hearabouts.inference.model import Model, Paths, as_model
from hearabouts.progress import log
from hearabouts.storage import PathLike, as_path
from hearabouts.training.detection.recipe import with_background
from hearabouts.training.distil.pretraining import read_training_data, unlabelled_clips
from hearabouts.training.recipes.choosing import choose_recipe
from hearabouts.training.recipes.loading import DEFAULT, FALLBACK, Settings, load_recipe
from hearabouts.training.request import Output, Request


def train(
    data: PathLike | Sequence[PathLike],
    output: PathLike,
    recipe: PathLike | None = None,
    *,
    settings: Settings = (),
    columns: Columns = (),
    test_fold: int | str | None = None,
    minutes: float | None = None,
    init: Model | PathLike | None = None,
    teacher: Model | PathLike | None = None,
    unlabelled: Paths = (),
    background: Paths = (),
    no_background: bool = False,
    seed: int = 0,
    device: str | None = None,
    resume: bool = False,
    refit: bool = False,
    overwrite: bool = False,
    report: bool = True,
) -> Model:
    """Train a model on `data`, write it to the folder `output`, and return it.

    The model's `evaluation` holds its results on test clips that nothing was selected on. Files that cannot be read are
    left out and logged as warnings.

    - `data`: one or several folders, tables or label files.
    - `recipe`: a built-in name or a TOML file. The default is `quick` (`broad` if its weights cannot be downloaded), or
      with `init` that model's own.
    - `settings`: changes to the recipe, as `{"epochs": 50}` or `["epochs=50"]`.
    - `columns`: which column of a table has which role, as `{"label": "species"}` or `["label=species"]`.
    - `test_fold`: the fold to keep out of training and to test on.
    - `minutes`: the wall time that the training schedules are fitted to, saving included.
    - `init`: a model whose members are fine-tuned under new classifiers.
    - `teacher`: a model to distil, on `data` and on any `unlabelled` files and folders. If `data` has no labels, the
      student learns the teacher's classes, and can serve as a later run's `init`.
    - `background`: unlabelled recordings that are mostly background. With them, or with data that is annotated with
      events, the model is a detector: it scores each class on its own, and can tell that none is there.
    - `no_background`: train a classifier in any case.
    - `seed`: the seed of the splits and the training.
    - `device`: "cpu", "cuda", "cuda:N" or "mps". The default is a GPU if there is one.
    - `resume`: continue an interrupted run.
    - `refit`: after the test, train again on all labelled clips.
    - `overwrite`: replace an existing model and its report.
    - `report`: write `OUTPUT.report.html` beside the model.
    """
    deadline = _check_and_start_clock(minutes, seed)
    init_model = None if init is None else as_model(init)
    settings = settings if isinstance(settings, Mapping) else list(settings)  # they may be read twice
    loaded = choose_recipe(recipe, settings, init_model)
    if unlabelled and teacher is None:
        raise UsageError("Unlabelled audio can only be learnt from with a teacher. Give one with --teacher.")
    teacher_model = None if teacher is None else as_model(teacher)
    dataset, is_pretraining = read_training_data(data, columns, teacher_model)
    request = Request(
        dataset=dataset,
        teacher=teacher_model,
        unlabelled=unlabelled_clips(unlabelled),
        is_pretraining=is_pretraining,
        recipe=loaded.recipe,
        seed=seed,
        device=device,
        deadline=deadline,
        init=init_model,
        test_fold=test_fold,
        refit=refit,
        given_keys=loaded.given,
        recipe_file=loaded.file,
    )
    folder = as_path(output)
    report_path = folder.resolve().with_name(f"{folder.resolve().name}.report.html")
    recordings = unlabelled_clips(background)
    if report and report_path.exists():
        check_results([report_path], [*request.inputs, *(clip.path for clip in recordings)], overwrite)
    request = _with_available_default(request, settings, is_default=recipe is None and init is None and not resume)
    request = with_background(request, recordings, no_background)
    from hearabouts.training.pipeline import run_pipeline

    evaluation = run_pipeline(request, Output(folder, resume, overwrite))
    model = Model(folder, evaluation=evaluation)
    if report and evaluation:
        from hearabouts.report import write_report

        write_report(evaluation, report_path, model, overwrite)
        log.info("The report is in %s. It holds some of your audio, so it lies outside the model.", report_path)
    return model


def crossval(
    data: PathLike | Sequence[PathLike],
    recipe: PathLike | None = None,
    *,
    settings: Settings = (),
    columns: Columns = (),
    folds: int | None = None,
    minutes: float | None = None,
    init: Model | PathLike | None = None,
    seed: int = 0,
    device: str | None = None,
) -> Evaluation:
    """Cross-validate a recipe, so that every clip is scored once. No model is written.

    It uses the data's own folds, or else makes `folds` grouped ones (5 by default). `minutes` is the time for all
    folds. The other arguments are those of `train`.
    """
    if folds is not None and folds < 2:
        raise UsageError(f"Cross-validation needs at least 2 folds, not {folds}.")
    deadline = _check_and_start_clock(minutes, seed)
    init_model = None if init is None else as_model(init)
    settings = settings if isinstance(settings, Mapping) else list(settings)  # they may be read twice
    loaded = choose_recipe(recipe, settings, init_model)
    request = Request(
        dataset=read_dataset(data, columns),
        recipe=loaded.recipe,
        seed=seed,
        device=device,
        deadline=deadline,
        init=init_model,
        given_keys=loaded.given,
        recipe_file=loaded.file,
    )
    from hearabouts.training.crossval import run_crossval

    return run_crossval(_with_available_default(request, settings, is_default=recipe is None and init is None), folds)


def _with_available_default(request: Request, settings: Settings, is_default: bool) -> Request:
    """The request with the fallback recipe, if the user named none and the default's weights cannot be had."""
    if not is_default:
        return request
    from hearabouts.networks.registry import fetch_weights
    from hearabouts.networks.releases import WeightsUnavailable

    try:
        for name, member in load_recipe(DEFAULT).recipe.members.items():
            if request.recipe.members[name].start == member.start:  # weights that the user set are not ours to swap
                fetch_weights(member.network, member.start)
    except WeightsUnavailable as error:
        log.warning("The recipe %s is used, since the weights of %s are not available: %s", FALLBACK, DEFAULT, error)
        loaded = load_recipe(FALLBACK, settings)
        return replace(request, recipe=loaded.recipe, given_keys=loaded.given)
    return request


def _check_and_start_clock(minutes: float | None, seed: int) -> float | None:
    """Gives the deadline, if there is one."""
    require("torch", "train", "Training")
    if minutes is not None and not 0 < minutes < 1e7:
        raise UsageError(f"The minutes must be more than 0, not {minutes}.")
    if seed < 0:
        raise UsageError(f"The seed must be 0 or more, not {seed}.")
    return None if minutes is None else time.monotonic() + 60 * minutes
