"""Commands that package models for others: one ONNX file, or a DCASE submission."""

from pathlib import Path
from typing import Any

import click

import hearabouts
from hearabouts.cli import options
from hearabouts.cli.options import PATH
from hearabouts.text import table


@click.command()
@click.argument("model", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, metavar="FILE.onnx", help="The file to write.")
@click.option(
    "--window",
    "window_s",
    type=float,
    metavar="SECONDS",
    help="Fix the input shape to one clip of this length, and write test vectors.",
)
@click.option(
    "--precision",
    type=click.Choice(["auto", "float32", "int8"]),
    default="auto",
    help="With auto (the default) or int8, members that were saved in int8 are exported in it.",
)
@options.overwrite("Replace an existing file of that name.")
def export(**arguments: Any) -> None:
    """Write MODEL as one ONNX file that maps a waveform to scores, and show its size and speed."""
    print(hearabouts.export(**arguments))


@click.command()
@click.argument("models", type=PATH, nargs=-1, metavar="MODEL...")
@click.argument("data", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, metavar="FILE.zip", help="The package to write.")
@click.option("--entry", type=PATH, required=True, metavar="FILE.toml", help="The entry file, described above.")
@click.option("--development", type=PATH, metavar="DIR", help="Measure the results on this development set.")
@click.option("--report", type=PATH, metavar="FILE.pdf", help="The technical report.")
@options.overwrite("Replace an existing package of that name.")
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
    if not arguments["models"]:
        raise click.UsageError("Give MODEL... and then DATA, the evaluation set.")
    rows = [["system", "development accuracy", "log loss"]]
    for label, result in hearabouts.submit(output=output, **arguments).items():
        rows.append([label, f"{result.overall.accuracy:.2f} %", f"{result.overall.logloss:.3f}"])
    print(f"{table(rows)}\nThe package is in {output}.")


COMMANDS = [export, submit]
