"""Writing a package. All that can be checked is checked before the long prediction."""

import os
import zipfile
from collections.abc import Iterable
from pathlib import Path

from hearabouts.dcase import rules
from hearabouts.dcase.entry import read_entry
from hearabouts.dcase.figures import development_figures
from hearabouts.dcase.meta import meta_text
from hearabouts.dcase.output import evaluation_clips, output_text
from hearabouts.errors import HearaboutsError, UsageError, some
from hearabouts.inference.model import Model, as_model
from hearabouts.progress import log
from hearabouts.storage import PathLike, check_new, replacing


def submit(
    models: Model | PathLike | Iterable[Model | PathLike],
    data: PathLike,
    output: PathLike,
    entry: PathLike,
    *,
    development: PathLike | None = None,
    report: PathLike | None = None,
    overwrite: bool = False,
) -> dict[str, rules.Development]:
    """Write a DCASE 2020 Task 1a zip with the answers of up to four models for the evaluation set `data`.

    `entry` is a TOML file with the authors, and `report` the technical report's PDF. The figures are those that each
    model's training ended with, unless `development` names the set to measure them on. Returns them by label.
    """
    systems = [as_model(model) for model in ([models] if isinstance(models, Model | str | os.PathLike) else models)]
    _check_models(systems)
    path = Path(output).expanduser()
    _check_destination(path, overwrite)
    about = read_entry(Path(entry).expanduser(), len(systems))
    pdf = None if report is None else Path(report).expanduser().read_bytes()
    if pdf is not None and b"%PDF-" not in pdf[:1024]:
        raise UsageError(f"The technical report {report} is not a PDF file.")
    clips = evaluation_clips(Path(data).expanduser())

    results = {}
    with replacing(path, durable=True) as temporary:
        with zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED) as package:
            for number, model in enumerate(systems, 1):
                model.open()
                figures, notes = development_figures(model, development)
                for note in notes:
                    log.warning("%s: %s", model.path.name, note)
                results[rules.label_of(about.label, number)] = figures
                _, name = rules.files_of(about.label, number)
                package.writestr(name, meta_text(model, about, number, figures, notes))
            if pdf:
                package.writestr(rules.report_of(about.label), pdf)
            else:
                log.warning("The package has no technical report, which the challenge asks for. Add it with --report.")
            for number, model in enumerate(systems, 1):
                name, _ = rules.files_of(about.label, number)
                package.writestr(name, output_text(model, clips))
        rules.check_package(temporary)
        _check_destination(path, overwrite)
    return results


def _check_models(models: list[Model]) -> None:
    if not 1 <= len(models) <= rules.MOST_SYSTEMS:
        raise UsageError(f"A package holds 1 to {rules.MOST_SYSTEMS} systems, not {len(models)}.")
    for model in models:
        if model.multi_label or set(model.labels) != set(rules.SCENES):
            raise HearaboutsError(
                f"{model.path} must choose one of the ten scenes ({some(rules.SCENES, 10)}). "
                f"It has the labels {some(model.labels, 10)}{', several a clip' * model.multi_label}. Train it on TAU."
            )


def _check_destination(path: Path, overwrite: bool) -> None:
    if path.suffix.lower() != ".zip" or path.is_dir():
        raise UsageError(f"The package must be a file whose name ends in .zip, not {path}.")
    check_new(path, overwrite)
