"""The commands that open a web page: one to try a model, and one to review its detections."""

from pathlib import Path
from typing import Any

import click

import hearabouts
from hearabouts.cli import options
from hearabouts.cli.options import PATH
from hearabouts.errors import require

_access = options.together(
    click.option(
        "--port",
        type=click.IntRange(0, 65535),
        default=8000,
        show_default=True,
        help="The port to listen on. 0 takes a free one.",
    ),
    click.option(
        "--host",
        default="127.0.0.1",
        show_default=True,
        help="The address to listen on. Any but loopback needs a token.",
    ),
    click.option("--token", envvar="HEARABOUTS_TOKEN", show_envvar=True, help="The secret that clients must send."),
    click.option(
        "--allow-host",
        "names",
        multiple=True,
        metavar="NAME",
        help="A further host name that clients may use. Repeatable.",
    ),
)


def _require_web(command: str) -> None:
    for module in ("fastapi", "uvicorn", "python_multipart"):
        require(module, "web", command)


@click.command()
@options.model
@_access
@click.option("--max-mb", type=click.IntRange(1), default=500, show_default=True, help="The largest upload, in MB.")
@click.option(
    "--max-minutes", type=click.IntRange(1), default=120, show_default=True, help="The longest recording, in minutes."
)
def serve(model: Path, precision: str, engine: str | None, **arguments: Any) -> None:
    """Serve a web page and an HTTP API for MODEL."""
    _require_web("serve")
    from hearabouts.web import server

    server.serve(hearabouts.load(model, precision, engine), **arguments)


@click.command()
@options.model
@options.recordings
@click.option(
    "--labels", type=PATH, required=True, metavar="FILE.csv", help="The table of decisions to begin or to continue."
)
@click.option(
    "--data", type=PATH, multiple=True, metavar="DATA", help="Examples to retrain on, beside the table. Repeatable."
)
@click.option(
    "--background", type=PATH, multiple=True, metavar="PATH", help="Unlabelled background to retrain on. Repeatable."
)
@options.only
@_access
def review(
    model: Path,
    precision: str,
    engine: str | None,
    host: str,
    port: int,
    token: str | None,
    names: tuple[str, ...],
    **arguments: Any,
) -> None:
    """Confirm or reject MODEL's detections in a web page, and retrain it on your decisions."""
    _require_web("review")
    from hearabouts.review.session import Review
    from hearabouts.web import server
    from hearabouts.web.access import Access
    from hearabouts.web.review_app import create_review_app

    access = Access(host, port, token, names)
    with Review(hearabouts.load(model, precision, engine), **arguments) as session:
        server.run(create_review_app(session, access), access, f"the review of {model.name}")


COMMANDS = [serve, review]
