"""Commands that run a model on recordings."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

import hearabouts
from hearabouts.cli import options
from hearabouts.cli.console import without_progress
from hearabouts.cli.options import PATH
from hearabouts.jobs.formats import FORMATS
from hearabouts.progress import log

_every = click.option(
    "--every", "every_s", type=float, metavar="SECONDS", help="Give a row for each segment this long."
)
_cluster = click.option("--cluster", metavar="ADDRESS", help="Do the work on this Dask scheduler's workers.")


@click.command()
@options.model
@options.recordings
@_every
@click.option(
    "--format",
    "format_name",
    type=click.Choice(list(FORMATS)),
    help="Default: by the name of the output, else a table.",
)
@click.option("-o", "--output", type=PATH, metavar="FILE", help="Write here, not to stdout.")
@click.option("--min-score", type=float, help="Also mark as unsure what scores under this (0 to 1).")
@click.option("--smooth", type=int, default=1, metavar="N", help="Average scores over N neighbouring segments (odd).")
@click.option("--merge", is_flag=True, help="Join neighbouring segments with one label.")
@click.option("--summary", type=PATH, metavar="FILE.csv", help="Write the time of each class: in all, by day, by hour.")
@click.option("--clips", type=PATH, metavar="DIR", help="Save each class's best and most doubtful segments.")
@click.option("--clips-per-class", type=click.IntRange(1), default=10, show_default=True, help="How many of each kind.")
@click.option("--plot", type=PATH, metavar="FILE", help="Draw one recording's timeline (.png, .svg or .pdf).")
@click.option("--resume", is_flag=True, help="Finish an interrupted job with the same -o.")
@options.overwrite_results
@_cluster
def predict(
    model: Path,
    precision: str,
    engine: str | None,
    paths: list[str],
    every_s: float | None,
    min_score: float | None,
    smooth: int,
    merge: bool,
    resume: bool,
    cluster: str | None,
    **outputs: Any,
) -> None:
    """Classify files, and the recordings below folders."""
    from hearabouts.jobs.batch import run_prediction
    from hearabouts.jobs.outputs import OutputSettings
    from hearabouts.jobs.timeline import TimelineSettings

    timeline, settings = TimelineSettings(every_s, min_score, smooth, merge), OutputSettings(**outputs)
    if not settings.clips:
        options.note_no_effect("clips_per_class", "without --clips")
    if not (settings.output or settings.summary or settings.plot):
        options.note_no_effect("overwrite", "without -o, --summary or --plot")
    loaded = hearabouts.load(model, precision, engine)
    with without_progress() if _goes_to_terminal(settings.output) else nullcontext():
        errors = run_prediction(loaded, paths, timeline, settings, resume, cluster)
    _finish(errors)


@click.command()
@options.model
@options.recordings
@click.option("-o", "--output", type=PATH, required=True, metavar="FILE", help="A .npz, .npy or .csv file.")
@_every
@options.overwrite_results
@_cluster
def embed(model: Path, precision: str, engine: str | None, **arguments: Any) -> None:
    """Write the members' embeddings of files and folders, for numpy or pandas."""
    from hearabouts.jobs.embeddings import write_embeddings

    _finish(write_embeddings(hearabouts.load(model, precision, engine), **arguments))


def _goes_to_terminal(output: Path | None) -> bool:
    """Whether the rows show up on the terminal that a bar would be drawn on."""
    is_stdout = output is None or output in (Path("/dev/stdout"), Path("/dev/tty"))
    return is_stdout and sys.stdout.isatty() and sys.stderr.isatty()


def _finish(errors: list[str]) -> None:
    if len(errors) > 1:
        log.warning("%d files could not be read. All others are done.", len(errors))
    sys.exit(1 if errors else 0)


COMMANDS = [predict, embed]
