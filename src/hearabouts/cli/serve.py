"""The command that puts a model behind a web page and an HTTP API."""

from pathlib import Path
from typing import Any

import click

import hearabouts
from hearabouts.cli import options
from hearabouts.errors import require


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
    from hearabouts.web import server

    server.serve(hearabouts.load(model, precision, engine), **arguments)


COMMANDS = [serve]
