"""Commands that measure and describe models."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

import hearabouts
from hearabouts.cli import options
from hearabouts.cli.inputs import files_read
from hearabouts.cli.options import PATH
from hearabouts.progress import log

if TYPE_CHECKING:
    from hearabouts import Evaluation, Model

_output_options = options.together(
    options.as_json,
    options.by_member,
    options.per_clip,
    click.option("--report", type=PATH, metavar="FILE.html", help="Write a report with spectrograms and audio."),
    options.overwrite_results,
)


class _Outputs(NamedTuple):
    """The values of `_output_options`."""

    as_json: bool
    by_member: bool
    per_clip: Path | None
    report: Path | None
    overwrite: bool

    @classmethod
    def take_from(cls, arguments: dict[str, Any]) -> "_Outputs":
        return cls(*(arguments.pop(name) for name in cls._fields))

    def check(self, inputs: Iterable[Path], model_folder: Path | None) -> None:
        from hearabouts.destinations.rules import check_results

        if not (self.per_clip or self.report):
            options.note_no_effect("overwrite", "without --per-clip or --report")
        if self.as_json:
            options.note_no_effect("by_member", "with --json, which always has the members' results")
        check_results([self.per_clip, self.report], inputs, self.overwrite, model_folder)

    def write(self, evaluation: "Evaluation", model: "Model | None") -> None:
        if self.as_json:
            print(json.dumps(evaluation.to_dict(), ensure_ascii=False), flush=True)
        else:
            print(evaluation.describe(by_member=self.by_member), flush=True)
        if self.per_clip:
            evaluation.write_clips(self.per_clip, overwrite=self.overwrite)
        if self.report:
            from hearabouts.report import write_report

            write_report(evaluation, self.report, model, overwrite=self.overwrite)
            log.info("The report is in %s.", self.report)


@click.command()
@options.model
@options.data
@click.option("--events", is_flag=True, help="Put the event metrics first. DATA must be annotated with events.")
@options.only
@options.threshold
@click.option(
    "--iou",
    type=float,
    metavar="X",
    help="The intersection over union that a detection needs with its event. DCASE uses 0.3.",
)
@click.option("--test-fold", metavar="K", help="Score only this fold.")
@click.option("--keep-seen-groups", is_flag=True, help="Also score new clips from groups that the model trained on.")
@_output_options
def evaluate(model: Path, precision: str, engine: str | None, **arguments: Any) -> None:
    """Measure MODEL on the clips and events of DATA that it has never seen."""
    outputs = _Outputs.take_from(arguments)
    outputs.check(files_read(arguments["data"], arguments["columns"]), model)
    loaded = hearabouts.load(model, precision, engine)
    evaluation = hearabouts.evaluate(loaded, **arguments)
    outputs.write(evaluation, loaded)
    sys.exit(1 if evaluation.unreadable else 0)


@click.command()
@options.training
@click.option("--folds", type=int, help="The number of folds, if the data has none of its own. Default: 5.")
@_output_options
def crossval(**arguments: Any) -> None:
    """Cross-validate a recipe on DATA's own folds, or else on folds that keep groups together."""
    outputs = _Outputs.take_from(arguments)
    outputs.check(files_read(arguments["data"], arguments["columns"], arguments["recipe"]), arguments["init"])
    evaluation = hearabouts.crossval(**arguments)
    outputs.write(evaluation, None)
    sys.exit(1 if evaluation.unreadable else 0)


@click.command()
@click.argument("model", type=PATH)
def info(model: Path) -> None:
    """Show MODEL's labels, its members, and the test result that its training ended with."""
    from hearabouts.evaluation.summary import summary

    print(summary(hearabouts.load(model).card, by_member=True))


COMMANDS = [evaluate, crossval, info]
