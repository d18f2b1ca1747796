"""Notes and progress on stderr."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO

from hearabouts.progress import Progress, log

if TYPE_CHECKING:
    from hearabouts.cli.bars import Bars

_LOG_EVERY_S = 15
_PREFIXES = {logging.ERROR: "Error: ", logging.WARNING: "Note: "}


def is_first_process() -> bool:
    """Under torchrun, the first process prints for all."""
    return os.environ.get("RANK", "0") == "0"


class Console(logging.Handler):
    """On a terminal, progress is a bar. In a log, it gets a line now and then."""

    def __init__(self, stream: TextIO) -> None:
        super().__init__()
        self._stream = stream
        self._draws_bars = stream.isatty() and os.environ.get("TERM") != "dumb"
        self._bars: Bars | None = None
        self._last_line_at = 0.0

    def emit(self, record: logging.LogRecord) -> None:
        text = _PREFIXES.get(record.levelno, "") + record.getMessage()
        progress: Progress | None = getattr(record, "progress", None)
        if progress is None:
            self._print(text)
        elif progress.has_ended:
            if self._bars:
                self._bars.remove(progress)
            self._print(text)
        elif self._draws_bars:
            from hearabouts.cli import bars  # rich is slow to import, and a short job draws no bar

            self._bars = self._bars or bars.Bars(self._stream)
            self._bars.show(progress)
        elif record.created - self._last_line_at >= _LOG_EVERY_S:
            self._last_line_at = record.created
            self._print(text)

    def close(self) -> None:
        if self._bars:
            self._bars.close()
            self._bars = None
        super().close()

    def _print(self, text: str) -> None:
        if self._bars:
            self._bars.print_above(text)
        else:
            print(text, file=self._stream, flush=True)


@contextmanager
def without_progress() -> Iterator[None]:
    """For a job whose rows go to the terminal: they show its progress, and a bar would tear them."""

    def is_note(record: logging.LogRecord) -> bool:
        return not hasattr(record, "progress")

    log.addFilter(is_note)
    try:
        yield
    finally:
        log.removeFilter(is_note)
