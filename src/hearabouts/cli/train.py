"""Commands that make models."""

import sys
from pathlib import Path
from typing import Any

import click

import hearabouts
from hearabouts.cli import options
from hearabouts.cli.console import is_first_process
from hearabouts.cli.inputs import files_read
from hearabouts.cli.options import PATH

_output = click.option("-o", "--output", type=PATH, required=True, metavar="MODEL", help="The model folder to write.")


@click.command()
@click.argument("folder", type=PATH, default="hearabouts-demo", metavar="[DIR]")
@click.option("--minutes", type=float, default=2.0, show_default=True, help="How many minutes to train for.")
@click.option("--recordings-only", is_flag=True, help="Only write the tutorials' recordings, to DIR/tutorial.")
def demo(folder: Path, minutes: float, recordings_only: bool) -> None:
    """Train the scene ensemble on generated sound, evaluate it, and predict. Needs no download."""
    if recordings_only:
        from hearabouts.demo.recordings import write_recordings

        options.note_no_effect("minutes", "with --recordings-only")
        write_recordings(folder, sys.stdout)
    else:
        from hearabouts.demo.run import run_demo

        run_demo(folder, minutes, sys.stdout)


@click.command()
@click.argument("name", required=False)
def recipe(name: str | None) -> None:
    """Print a training recipe as TOML, to copy and edit. Without NAME, list the recipes."""
    from hearabouts.training.recipes.loading import recipe_names, recipe_text

    print(recipe_text(name).rstrip() if name else "\n".join(recipe_names()))


@click.command()
@options.training
@_output
@click.option("--test-fold", metavar="K", help="Keep this fold out of training, and test on it.")
@click.option("--teacher", type=PATH, metavar="MODEL", help="Distil this model, and test on the same clips as it did.")
@click.option(
    "--unlabelled",
    type=PATH,
    multiple=True,
    metavar="PATH",
    help="A file or folder for the teacher to label. Repeatable.",
)
@click.option(
    "--background",
    type=PATH,
    multiple=True,
    metavar="PATH",
    help="Unlabelled recordings that are mostly background. The model becomes a detector. Repeatable.",
)
@click.option("--no-background", is_flag=True, help="Train a classifier, even on recordings annotated with events.")
@click.option("--refit", is_flag=True, help="After the test, train again on all labelled clips.")
@click.option("--resume", is_flag=True, help="Continue an interrupted run.")
@options.overwrite("Replace an existing model of that name, its report and the --per-clip file.")
@options.by_member
@options.per_clip
@click.option("--report/--no-report", default=True, help="Write MODEL.report.html beside the model. Default: yes.")
def train(output: Path, overwrite: bool, by_member: bool, per_clip: Path | None, **arguments: Any) -> None:
    """Train a classifier or a detector on DATA, and measure it on held-out test clips."""
    from hearabouts.destinations.rules import check_results
    from hearabouts.evaluation.summary import summary

    recordings = [*arguments["unlabelled"], *arguments["background"]]
    inputs = files_read(arguments["data"], arguments["columns"], arguments["recipe"], recordings)
    check_results([per_clip], inputs, overwrite, model_folder=output)
    model = hearabouts.train(output=output, overwrite=overwrite, **arguments)
    if not is_first_process():
        return
    print(f"{summary(model.card, by_member=by_member)}\nThe model is in {output}.", flush=True)
    if not model.card.training.clips.test:
        options.note_no_effect("per_clip", "without test clips")
    elif model.evaluation is None:
        options.note_no_effect("per_clip", "on a run that was already finished. Use `hearabouts evaluate`")
    elif per_clip:
        model.evaluation.write_clips(per_clip, overwrite=overwrite)
    sys.exit(1 if model.card.training.unreadable else 0)


@click.command()
@click.argument("models", type=PATH, nargs=-1, required=True, metavar="MODEL...")
@_output
@options.overwrite("Replace an existing model of that name.")
def ensemble(models: tuple[Path, ...], output: Path, overwrite: bool) -> None:
    """Combine models with the same labels into one that averages their scores."""
    from hearabouts.evaluation.summary import summary

    model = hearabouts.ensemble(models, output, overwrite=overwrite)
    print(f"{summary(model.card)}\nThe model is in {output}.")


COMMANDS = [demo, recipe, train, ensemble]
