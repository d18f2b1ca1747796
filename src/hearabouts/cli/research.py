"""Commands for public data sets and the DCASE challenge."""

from pathlib import Path
from typing import Any

import click

import hearabouts
from hearabouts.cli.options import PATH
from hearabouts.text import table


@click.command()
@click.argument("name", required=False)
@click.argument("folder", type=PATH, default=".", metavar="[DIR]")
@click.option("--mirror", metavar="URL", help="Take the archives from this web folder. Default: HEARABOUTS_MIRROR.")
def download(name: str | None, folder: Path, mirror: str | None) -> None:
    """Download a public data set into DIR/NAME. Without NAME, list them.

    After an interruption, the same command goes on where it stopped.
    """
    from hearabouts.data.download.sources import listing

    print(listing() if name is None else hearabouts.download(name, folder, mirror=mirror))


@click.command()
@click.argument("models", type=PATH, nargs=-1, metavar="MODEL...")
@click.argument("data", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, metavar="FILE.zip", help="The package to write.")
@click.option("--entry", type=PATH, required=True, metavar="FILE.toml", help="The authors, as above.")
@click.option("--development", type=PATH, metavar="DIR", help="Measure the figures on this development set.")
@click.option("--report", type=PATH, metavar="FILE.pdf", help="The technical report.")
@click.option("--overwrite", is_flag=True, help="Replace an existing package of that name.")
def submit(output: Path, **arguments: Any) -> None:
    """Write a DCASE 2020 Task 1a package for up to four models. DATA is TAU 2020's evaluation set.

    The entry file has a table like this for each author:

    \b
      [[authors]]
      lastname = "Lastname"
      firstname = "Firstname"
      email = "name@example.org"
      affiliation = { institute = "Name of the institute", abbreviation = "INST" }
    """
    from hearabouts.jobs.targets import check_outputs

    if not arguments["models"]:
        raise click.UsageError("Give MODEL... and then DATA, the evaluation set.")
    check_outputs([output])
    results = hearabouts.submit(output=output, **arguments)
    rows = ([label, f"{r.overall.accuracy:.2f} %", f"{r.overall.logloss:.3f}"] for label, r in results.items())
    print(table([["system", "development accuracy", "log loss"], *rows]))
    print(f"The package is in {output}.")


COMMANDS = [download, submit]
