"""One HTML file that shows, offline, how a model does and where it fails."""

import csv
import os
from pathlib import Path

import jinja2

from hearabouts.evaluation.results import Evaluation, remarks
from hearabouts.inference.model import Model
from hearabouts.jobs.targets import check_outputs
from hearabouts.model.folder import EPOCHS
from hearabouts.report import findings
from hearabouts.report.media import picture_and_sound
from hearabouts.storage import replacing
from hearabouts.text import one_line, percent
from hearabouts.version import __version__

__all__ = ["write_report"]


def write_report(evaluation: Evaluation, path: str | os.PathLike[str], model: Model | None = None) -> None:
    """Write the report. It holds some of the evaluated audio, so it may not lie in the model's folder."""
    path, scored = Path(path), evaluation.scored
    check_outputs([path], [], model.path if model else None)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": lambda share: percent(share).replace(" ", "\xa0"),
        "text": one_line,
        "media": picture_and_sound,
    }
    epochs = []
    if model and (model.path / EPOCHS).is_file():
        epochs = list(csv.DictReader((model.path / EPOCHS).read_text(encoding="utf-8").splitlines()))
    suspects, mistakes = findings.mistakes(scored)
    page = environment.get_template("report.html").render(
        title=model.path.name if model else "Cross-validation",
        version=__version__,
        e=evaluation,
        main="mean_average_precision" if scored.multi_label else "accuracy",
        remarks=remarks(evaluation.to_dict()),
        confusion=findings.confusion(scored),
        disagreement=findings.disagreement(scored),
        calibration=findings.calibration(scored),
        curves=findings.curves(epochs, {m.name: m.epoch for m in model.card.members} if model else {}),
        suspects=suspects,
        mistakes=mistakes,
    )
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="backslashreplace")
