"""Commands that fetch and describe data."""

import json
import sys
from dataclasses import asdict
from pathlib import Path

import click

import hearabouts
from hearabouts.cli import options
from hearabouts.cli.options import PATH


@click.command()
@options.data
@options.as_json
def inspect(data: Path | list[Path], columns: tuple[str, ...], as_json: bool) -> None:
    """Show the classes, hours, devices, groups and problems of DATA."""
    found = hearabouts.inspect(data, columns=columns)
    print(json.dumps(asdict(found), ensure_ascii=False) if as_json else found)
    sys.exit(1 if found.unreadable else 0)


@click.command()
@click.argument("name", required=False)
@click.argument("folder", type=PATH, default=".", metavar="[DIR]")
@click.option("--mirror", metavar="URL", help="Take the files from this web folder. Default: HEARABOUTS_MIRROR.")
def download(name: str | None, folder: Path, mirror: str | None) -> None:
    """Download a public data set, or the ready model `tagger`, into DIR/NAME. Without NAME, list them.

    After an interruption, the same command continues where it stopped.
    """
    from hearabouts.downloading import listing

    if name is None:
        options.note_no_effect("mirror", "without a NAME to download")
        print(listing())
    else:
        print(hearabouts.download(name, folder, mirror=mirror))


COMMANDS = [inspect, download]
