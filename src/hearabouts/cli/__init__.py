"""The `hearabouts` command. It parses, calls the library and shows the answer."""

import io
import logging
import sys

import click

from hearabouts.cli import learning, research, using
from hearabouts.cli.console import Console, speaks
from hearabouts.errors import HearaboutsError, UsageError
from hearabouts.progress import log
from hearabouts.version import __version__


@click.group(
    commands=[*learning.COMMANDS, *using.COMMANDS, *research.COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__)
def hearabouts() -> None:
    """Turn labelled recordings into a sound or scene classifier, measure it honestly, and run it.

    DATA is a folder of class folders, a table (CSV, TSV, xlsx) with the columns file and label, or the root of TAU,
    ESC-50, UrbanSound8K or AudioSet. Start with `hearabouts demo`.
    """


def main(args: list[str] | None = None) -> None:
    """Exit status: 0 done, 1 failed or some files failed, 2 wrong call."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
    console, level = Console(), log.level
    log.addHandler(console)
    log.setLevel(logging.INFO if speaks() else logging.ERROR)
    try:
        hearabouts.main(args, "hearabouts")
    except HearaboutsError as error:
        log.error("%s", error)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except OSError as error:
        log.error("%s%s.", f"{error.filename}: " if error.filename else "", error.strerror or error)
        sys.exit(1)
    finally:
        console.close()
        log.removeHandler(console)
        log.setLevel(level)
