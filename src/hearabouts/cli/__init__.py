"""The `hearabouts` command. It parses, calls the library and shows the answer.

Each command imports the library inside its function, so that the others start fast.
"""

import gc
import logging
import sys

import click

from hearabouts.cli import data, evaluate, export, predict, serve, train
from hearabouts.cli.console import Console, is_first_process
from hearabouts.cli.stdout import named_stdout
from hearabouts.errors import HearaboutsError, UsageError
from hearabouts.progress import log
from hearabouts.version import __version__

# With Python's default, the garbage collector runs dozens of times while the libraries are imported.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


@click.group(
    commands=[command for family in (data, evaluate, export, predict, serve, train) for command in family.COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__)
def hearabouts() -> None:
    """Turn labelled recordings into a scene classifier or a sound detector, measure it, and run it.

    DATA is a folder of class folders, a table (CSV, TSV, xlsx) with the columns file and label, recordings with
    Audacity or Raven labels, or a public data set such as TAU, ESC-50 or AudioSet. MODEL is a folder that `train`
    wrote. PATH is a recording, or a folder of recordings.

    Start with `hearabouts demo`.
    """


def main(args: list[str] | None = None) -> None:
    """Exit status: 0 done, 1 failed or some files failed, 2 wrong call."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    console, level = Console(sys.stderr), log.level
    log.addHandler(console)
    log.setLevel(logging.INFO if is_first_process() else logging.ERROR)
    try:
        with named_stdout():
            hearabouts.main(args, "hearabouts")
    except HearaboutsError as error:
        log.error("%s", error)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        sys.exit(1)
    except OSError as error:
        log.error("%s%s.", f"{error.filename}: " if error.filename else "", error.strerror or error)
        sys.exit(1)
    finally:
        console.close()
        log.removeHandler(console)
        log.setLevel(level)
