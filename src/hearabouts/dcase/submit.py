"""Writing a package. All that can be checked is checked before the long prediction."""

import os
import zipfile
from collections.abc import Iterable
from pathlib import Path

from hearabouts.dcase import rules
from hearabouts.dcase.development import development_results
from hearabouts.dcase.entry import Entry, read_entry
from hearabouts.dcase.meta import meta_text
from hearabouts.dcase.output import evaluation_clips, output_text
from hearabouts.destinations.rules import check_products
from hearabouts.errors import HearaboutsError, UsageError, some
from hearabouts.inference.model import Model, as_model
from hearabouts.progress import log
from hearabouts.storage import PathLike, as_path, real_path, replacing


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

    `entry` is a TOML file with the authors, and `report` the technical report's PDF. The results are those that each
    model's training ended with, unless `development` names the set to measure them on. Returns them by label.
    """
    systems = [as_model(model) for model in ([models] if isinstance(models, Model | str | os.PathLike) else models)]
    _check_models(systems)
    path = as_path(output)
    if path.suffix.lower() != ".zip":
        raise UsageError(f"The package must be a file whose name ends in .zip, not {path}.")
    inputs = [as_path(each) for each in (data, entry, development, report) if each is not None]
    inputs += [model.path for model in systems]
    check_products([path], inputs, overwrite)
    about = read_entry(as_path(entry), len(systems))
    pdf = None if report is None else _read_pdf(as_path(report))
    clips = evaluation_clips(as_path(data))

    with replacing(real_path(path), durable=True) as temporary:
        with zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED) as package:
            results = _write_meta_files(package, systems, about, development)
            if pdf:
                package.writestr(rules.report_of(about.label), pdf)
            else:
                log.warning("The package has no technical report, which the challenge asks for. Add it with --report.")
            for number, model in enumerate(systems, 1):
                output_name, _ = rules.files_of(about.label, number)
                package.writestr(output_name, output_text(model, clips))
        rules.check_package(temporary)
        check_products([path], [*inputs, *clips], overwrite)
    return results


def _write_meta_files(
    package: zipfile.ZipFile, models: list[Model], entry: Entry, development: PathLike | None
) -> dict[str, rules.Development]:
    by_label = {}
    for number, model in enumerate(models, 1):
        model.open()  # a damaged model should fail before the others have predicted
        results, notes = development_results(model, development)
        for note in notes:
            log.warning("%s: %s", model.path.name, note)
        _, meta_name = rules.files_of(entry.label, number)
        package.writestr(meta_name, meta_text(model, entry, number, results, notes))
        by_label[rules.label_of(entry.label, number)] = results
    return by_label


def _read_pdf(path: Path) -> bytes:
    content = path.read_bytes()
    if b"%PDF-" not in content[:1024]:
        raise UsageError(f"The technical report {path} is not a PDF file.")
    return content


def _check_models(models: list[Model]) -> None:
    if not 1 <= len(models) <= rules.MOST_SYSTEMS:
        raise UsageError(f"A package holds 1 to {rules.MOST_SYSTEMS} systems, not {len(models)}.")
    for model in models:
        if model.multi_label or set(model.labels) != set(rules.SCENES):
            raise HearaboutsError(
                f"{model.path} must choose one of the ten scenes ({some(rules.SCENES, 10)}). "
                f"It has the labels {some(model.labels, 10)}, and gives a clip {model.card.labelling.description}. "
                "Train it on TAU."
            )
