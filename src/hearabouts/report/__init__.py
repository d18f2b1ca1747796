"""One HTML file that shows, offline, how a model does and where it fails."""

from pathlib import Path

import jinja2

from hearabouts.destinations.results import writing_result
from hearabouts.evaluation.describe import member_rows, remarks
from hearabouts.evaluation.results import Evaluation
from hearabouts.inference.model import Model
from hearabouts.report import findings
from hearabouts.report.curves import training_curves
from hearabouts.report.events import event_findings
from hearabouts.report.media import spectrogram_and_audio
from hearabouts.storage import PathLike, as_path, open_text
from hearabouts.text import counted, kilohertz, one_line, percent
from hearabouts.version import __version__

__all__ = ["write_report"]


def write_report(evaluation: Evaluation, path: PathLike, model: Model | None = None, overwrite: bool = False) -> None:
    """Write the HTML report of an evaluation. With `model`, it also has the model's name and training curves.

    The report holds some of the evaluated audio, so it may not lie in a model's folder.
    """
    with writing_result(as_path(path), evaluation.inputs, overwrite) as temporary, open_text(temporary) as file:
        file.write(_render(evaluation, model))


def _render(evaluation: Evaluation, model: Model | None) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": lambda fraction: percent(fraction).replace(" ", "\xa0"),
        "text": one_line,
        "counted": counted,
        "number": "{:,}".format,
        "media": spectrogram_and_audio,
    }
    scored = evaluation.scored
    return environment.get_template("report.html").render(
        title=model.path.name if model else "Cross-validation",
        version=__version__,
        results=evaluation,
        class_count=len(scored.classes),
        main=scored.classes.labelling.main_metric,
        highest_frequency=kilohertz(scored.sounds[0].sample_rate / 2),
        remarks=remarks(evaluation),
        members=member_rows(evaluation),
        confusion=findings.confusion(scored),
        disagreement=findings.disagreement(scored),
        calibration=findings.calibration(scored),
        curves=training_curves(model) if model else [],
        mistakes=findings.mistakes(scored),
        events=evaluation.detections and event_findings(evaluation.detections, scored.sounds[0].sample_rate),
        suspect_score=findings.SUSPECT_SCORE,
    )
