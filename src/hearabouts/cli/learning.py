"""Commands that make and measure models. The library is imported inside each, so that the others start fast."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

import hearabouts
from hearabouts.cli import options
from hearabouts.cli.console import speaks
from hearabouts.cli.options import PATH
from hearabouts.progress import log


@click.command()
@click.argument("folder", type=PATH, default="hearabouts-demo", metavar="[DIR]")
@click.option("--minutes", type=float, default=2.0, show_default=True, help="How long to train.")
def demo(folder: Path, minutes: float) -> None:
    """Train, evaluate and predict on generated scenes. Needs no download."""
    from hearabouts.demo.run import run_demo

    run_demo(folder, minutes, sys.stdout)


@click.command()
@click.argument("data", type=PATH)
@options.as_json
def inspect(data: Path, as_json: bool) -> None:
    """Show the classes, hours, devices, groups and problems of DATA."""
    found = hearabouts.inspect(data)
    print(json.dumps(asdict(found), ensure_ascii=False) if as_json else found)
    sys.exit(bool(found.unreadable))


@click.command()
@click.argument("name", required=False)
def recipe(name: str | None) -> None:
    """Print a recipe as TOML, to copy and edit. Without NAME, list them."""
    from hearabouts.training.recipe import recipe_names, recipe_text

    print(recipe_text(name).rstrip() if name else "\n".join(recipe_names()))


@click.command()
@options.fitting
@click.option("-o", "--output", type=PATH, required=True, metavar="MODEL", help="The model folder to write.")
@click.option("--test-fold", metavar="K", help="Keep this fold out of training, and test on it.")
@click.option("--teacher", type=PATH, metavar="MODEL", help="Learn from this model too, and keep its test clips.")
@click.option(
    "--unlabelled",
    type=PATH,
    multiple=True,
    metavar="PATH",
    help="A file or folder for the teacher to label. Repeatable.",
)
@click.option("--refit", is_flag=True, help="After the figure is taken, train again on all labelled clips.")
@click.option("--resume", is_flag=True, help="Go on with an interrupted run.")
@options.overwrite
@options.per_clip
@click.option("--report/--no-report", default=True, help="Write MODEL.report.html beside the model. Default: yes.")
def train(per_clip: Path | None, **arguments: Any) -> None:
    """Train a model on DATA, and measure it on clips that nothing was selected on."""
    from hearabouts.evaluation.summary import summary
    from hearabouts.jobs.targets import check_outputs

    check_outputs([per_clip], [arguments["data"]], arguments["output"])
    model = hearabouts.train(**arguments)
    if not speaks():
        return
    print(f"{summary(model.card)}\nThe model is in {arguments['output']}.")
    if per_clip and model.evaluation:
        model.evaluation.write_clips(per_clip)
    sys.exit(bool(model.card.training.get("unreadable")))


@click.command()
@options.model
@click.argument("data", type=PATH)
@click.option("--test-fold", metavar="K", help="Score only this fold.")
@click.option("--keep-seen-groups", is_flag=True, help="Also score new clips from groups that the model trained on.")
@options.as_json
@options.per_clip
@options.report
def evaluate(
    model: Path,
    precision: str,
    engine: str | None,
    data: Path,
    as_json: bool,
    per_clip: Path | None,
    report: Path | None,
    **rest: Any,
) -> None:
    """Measure MODEL on the clips of DATA that it has never seen."""
    from hearabouts.jobs.targets import check_outputs

    check_outputs([per_clip, report], [data], model)
    loaded = hearabouts.load(model, precision, engine)
    _show(hearabouts.evaluate(loaded, data, **rest), as_json, per_clip, report, loaded)


@click.command()
@options.fitting
@click.option("--folds", type=int, default=5, show_default=True, help="How many, if the data has none of its own.")
@options.as_json
@options.per_clip
@options.report
def crossval(as_json: bool, per_clip: Path | None, report: Path | None, **arguments: Any) -> None:
    """Cross-validate a recipe on DATA: its own folds, else grouped ones."""
    from hearabouts.jobs.targets import check_outputs

    check_outputs([per_clip, report], [arguments["data"]])
    _show(hearabouts.crossval(**arguments), as_json, per_clip, report)


@click.command()
@click.argument("models", type=PATH, nargs=-1, required=True, metavar="MODEL...")
@click.option("-o", "--output", type=PATH, required=True, metavar="MODEL", help="The model folder to write.")
@options.overwrite
def ensemble(models: tuple[Path, ...], output: Path, overwrite: bool) -> None:
    """Combine models with the same labels into one that averages their scores."""
    from hearabouts.evaluation.summary import summary

    print(f"{summary(hearabouts.ensemble(models, output, overwrite=overwrite).card)}\nThe model is in {output}.")


@click.command()
@click.argument("model", type=PATH)
def info(model: Path) -> None:
    """Show MODEL's labels, its members, and the figure that its training ended with."""
    from hearabouts.evaluation.summary import summary

    print(summary(hearabouts.load(model).card))


def _show(evaluation: Any, as_json: bool, per_clip: Path | None, report: Path | None, model: Any = None) -> None:
    print(json.dumps(evaluation.to_dict(), ensure_ascii=False) if as_json else evaluation)
    if per_clip:
        evaluation.write_clips(per_clip)
    if report:
        from hearabouts.report import write_report

        write_report(evaluation, report, model)
        log.info("The report is in %s.", report)
    sys.exit(bool(evaluation.unreadable))


COMMANDS = [demo, inspect, recipe, train, evaluate, crossval, ensemble, info]
