"""Commands that run a trained model."""

import sys
from pathlib import Path
from typing import Any

import click

import hearabouts
from hearabouts.cli import options
from hearabouts.cli.options import PATH
from hearabouts.errors import require
from hearabouts.progress import log

_paths = click.argument("paths", nargs=-1, required=True, metavar="PATH...")


@click.command()
@options.model
@_paths
@options.every
@click.option(
    "--format",
    type=click.Choice(["table", "csv", "jsonl", "audacity", "raven"]),
    help="Default: by the name of the output, else a table.",
)
@click.option("-o", "--output", type=PATH, metavar="FILE", help="Write here, not to stdout.")
@click.option("--min-score", type=float, help="Also mark as unsure what scores under this (0 to 1).")
@click.option("--smooth", type=int, default=1, metavar="N", help="Average scores over N neighbouring stretches (odd).")
@click.option("--merge", is_flag=True, help="Join neighbouring stretches with one label.")
@click.option("--summary", type=PATH, metavar="FILE.csv", help="Write the time of each class: in all, by day, by hour.")
@click.option("--clips", type=PATH, metavar="DIR", help="Save each class's best and most doubtful stretches.")
@click.option("--clips-per-class", type=click.IntRange(1), default=10, show_default=True, help="How many of each kind.")
@click.option("--plot", type=PATH, metavar="FILE", help="Draw one recording's timeline (.png, .svg or .pdf).")
@click.option("--resume", is_flag=True, help="Finish an interrupted job with the same -o.")
@options.cluster
def predict(model: Path, precision: str, engine: str | None, **arguments: Any) -> None:
    """Classify files, and the recordings below folders."""
    from hearabouts.jobs.batch import PredictJob

    _finish(PredictJob(hearabouts.load(model, precision, engine), **arguments).run())


@click.command()
@options.model
@_paths
@click.option("-o", "--output", type=PATH, required=True, metavar="FILE", help="A .npz, .npy or .csv file.")
@options.every
@options.cluster
def embed(model: Path, precision: str, engine: str | None, **arguments: Any) -> None:
    """Write the members' embeddings of files and folders, for numpy or pandas."""
    from hearabouts.jobs.embeddings import write_embeddings

    _finish(write_embeddings(hearabouts.load(model, precision, engine), **arguments))


@click.command()
@options.model
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 takes a free one.")
@click.option("--host", default="127.0.0.1", show_default=True, help="Any address but loopback needs a token.")
@click.option("--token", envvar="HEARABOUTS_TOKEN", show_envvar=True, help="The secret that clients must send.")
@click.option(
    "--allow-host", "names", multiple=True, metavar="NAME", help="A further name that clients may call it by."
)
@click.option("--max-mb", type=click.IntRange(1), default=500, show_default=True, help="The largest upload.")
@click.option("--max-minutes", type=click.IntRange(1), default=120, show_default=True, help="The longest recording.")
def serve(model: Path, precision: str, engine: str | None, **arguments: Any) -> None:
    """Serve a web page and an HTTP API for MODEL."""
    for module in ("fastapi", "uvicorn", "python_multipart"):
        require(module, "web", "serve")
    from hearabouts.web.server import serve

    serve(hearabouts.load(model, precision, engine), **arguments)


@click.command()
@click.argument("model", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, metavar="FILE.onnx", help="The file to write.")
@click.option(
    "--window",
    "window_s",
    type=float,
    metavar="SECONDS",
    help="Fix the shape to one such clip, and write test vectors.",
)
@click.option(
    "--precision",
    type=click.Choice(["auto", "float32", "int8"]),
    default="auto",
    help="auto and int8 take int8 for the members that have that form.",
)
@click.option("--overwrite", is_flag=True, help="Replace an existing file of that name.")
def export(**arguments: Any) -> None:
    """Write MODEL as one ONNX file, from a 16 kHz waveform to scores, and show what it costs."""
    print(hearabouts.export(**arguments))


def _finish(errors: list[str]) -> None:
    if errors[1:]:
        log.warning("%d files could not be read. All others are done.", len(errors))
    sys.exit(bool(errors))


COMMANDS = [predict, embed, serve, export]
