"""Commands that run a model on recordings."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import hearabouts
from hearabouts.cli import options
from hearabouts.cli.console import without_progress
from hearabouts.cli.options import PATH
from hearabouts.cli.stdout import flush_each_line
from hearabouts.jobs.formats import FORMATS
from hearabouts.progress import log

if TYPE_CHECKING:
    from hearabouts.jobs.outputs import OutputSettings

_every = click.option(
    "--every", "every_s", type=float, metavar="SECONDS", help="Give a row for each segment this long."
)
_cluster = click.option("--cluster", metavar="ADDRESS", help="Do the work on this Dask scheduler's workers.")
_rows = options.together(
    click.option(
        "--format",
        "format_name",
        type=click.Choice(list(FORMATS)),
        help="The output format. Default: chosen by the extension of -o, or else table.",
    ),
    click.option("-o", "--output", type=PATH, metavar="FILE", help="Write to this file instead of stdout."),
)


def _job_options(rows: str, summary: str) -> options.Decorator:
    return options.together(
        click.option(
            "--summary", type=PATH, metavar="FILE.csv", help=f"Write {summary}, in total and by day and hour."
        ),
        click.option(
            "--clips",
            type=PATH,
            metavar="DIR",
            help=f"Save each class's highest-scoring and most doubtful {rows} as WAV files.",
        ),
        click.option(
            "--clips-per-class",
            type=click.IntRange(1),
            default=10,
            show_default=True,
            help="How many high-scoring clips, and how many doubtful ones, --clips saves.",
        ),
        click.option("--plot", type=PATH, metavar="FILE", help=f"Draw one recording's {rows} (.png, .svg or .pdf)."),
        click.option("--resume", is_flag=True, help="Continue an interrupted job. Give the same -o."),
        options.overwrite_results,
        _cluster,
    )


@click.command()
@options.model
@options.recordings
@_every
@_rows
@click.option("--min-score", type=float, help="Also mark a result as unsure if its score is under this (0 to 1).")
@click.option(
    "--smooth",
    type=int,
    default=1,
    metavar="N",
    help="Average scores over N neighbouring segments (N is odd). This suits scenes, but erases short events.",
)
@click.option("--merge", is_flag=True, help="Join neighbouring segments that have the same label.")
@_job_options("segments", "the duration of each class")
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
    """Classify recordings, whole or segment by segment. Give - as PATH to read a stream from standard input."""
    from hearabouts.jobs.batch import run_prediction
    from hearabouts.jobs.timeline import TimelineSettings

    timeline, settings = TimelineSettings(every_s, min_score, smooth, merge), _output_settings(outputs)
    loaded = hearabouts.load(model, precision, engine)
    with _job_console(paths, settings.output):
        errors = run_prediction(loaded, paths, timeline, settings, resume, cluster)
    _finish(errors)


@click.command()
@options.model
@options.recordings
@options.only
@options.threshold
@_rows
@_job_options("events", "each class's count and duration")
def detect(
    model: Path,
    precision: str,
    engine: str | None,
    paths: list[str],
    only: tuple[str, ...],
    threshold: dict[str | None, float],
    resume: bool,
    cluster: str | None,
    **outputs: Any,
) -> None:
    """List the sound events in long recordings. Give - as PATH to read a stream from standard input."""
    from hearabouts.inference.thresholds import choose_thresholds
    from hearabouts.jobs.batch import run_detection

    settings = _output_settings(outputs)
    loaded = hearabouts.load(model, precision, engine)
    thresholds = choose_thresholds(loaded.card, only, threshold)
    with _job_console(paths, settings.output):
        errors = run_detection(loaded, paths, thresholds, settings, resume, cluster)
    _finish(errors)


@click.command()
@options.model
@options.recordings
@click.option("-o", "--output", type=PATH, required=True, metavar="FILE", help="A .npz, .npy or .csv file.")
@_every
@options.overwrite_results
@_cluster
def embed(model: Path, precision: str, engine: str | None, **arguments: Any) -> None:
    """Write an embedding of each recording or segment, for NumPy or pandas."""
    from hearabouts.jobs.embeddings import write_embeddings

    _finish(write_embeddings(hearabouts.load(model, precision, engine), **arguments))


def _output_settings(outputs: dict[str, Any]) -> "OutputSettings":
    from hearabouts.jobs.outputs import OutputSettings

    settings = OutputSettings(**outputs)
    if not settings.clips:
        options.note_no_effect("clips_per_class", "without --clips")
    if not (settings.output or settings.summary or settings.plot):
        options.note_no_effect("overwrite", "without -o, --summary or --plot")
    return settings


@contextmanager
def _job_console(paths: list[str], output: Path | None) -> Iterator[None]:
    """A stream's rows show at once, and Ctrl-C is its usual end."""
    from hearabouts.audio.files import is_pipe
    from hearabouts.audio.live import ending_at_ctrl_c

    with ExitStack() as stack:
        if _goes_to_terminal(output):
            stack.enter_context(without_progress())
        if any(map(is_pipe, paths)):
            flush_each_line()
            stack.enter_context(ending_at_ctrl_c())
        yield


def _goes_to_terminal(output: Path | None) -> bool:
    """Whether the rows show up on the terminal that a bar would be drawn on."""
    is_stdout = output is None or output in (Path("/dev/stdout"), Path("/dev/tty"))
    return is_stdout and sys.stdout.isatty() and sys.stderr.isatty()


def _finish(errors: list[str]) -> None:
    if len(errors) > 1:
        log.warning("%d files could not be read. All others are done.", len(errors))
    sys.exit(1 if errors else 0)


COMMANDS = [predict, detect, embed]
