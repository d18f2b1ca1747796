"""Notes and progress on stderr."""

import logging
import os
import shutil
import sys

from hearabouts.text import one_line

_QUIET_S = 15  # between lines of progress in a log file


def speaks() -> bool:
    """Under torchrun, the first process speaks for all."""
    return os.environ.get("RANK", "0") == "0"


class Console(logging.Handler):
    """On a terminal, progress rewrites one line. In a log, it gets a line now and then."""

    def __init__(self) -> None:
        super().__init__()
        self._live = sys.stderr.isatty()
        self._open_line, self._last = False, 0.0

    def emit(self, record: logging.LogRecord) -> None:
        text = one_line(record.getMessage())
        self._clear()
        if not hasattr(record, "progress"):
            prefix = {logging.ERROR: "Error: ", logging.WARNING: "Note: "}.get(record.levelno, "")
            print(prefix + text, file=sys.stderr, flush=True)
        elif self._live:
            # The cursor goes back to the start, so that results on stdout write over the line.
            print(text[: shutil.get_terminal_size().columns - 1], end="\r", file=sys.stderr, flush=True)
            self._open_line = True
        elif record.created - self._last >= _QUIET_S:
            self._last = record.created
            print(text, file=sys.stderr, flush=True)

    def close(self) -> None:
        self._clear()
        super().close()

    def _clear(self) -> None:
        if self._open_line:
            print("\x1b[K", end="", file=sys.stderr, flush=True)
        self._open_line = False
