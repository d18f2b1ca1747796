"""Notes and progress. Both go to the `hearabouts` logger, which the command line shows on stderr."""

import logging
import time
from collections.abc import Callable
from typing import Self

from hearabouts.text import one_line


def _as_one_line(record: logging.LogRecord) -> bool:
    """Messages hold users' file names and labels, which must break no handler and forge no line in any log."""
    record.msg, record.args = one_line(record.getMessage()), ()
    return True


log = logging.getLogger("hearabouts")
log.addFilter(_as_one_line)

_QUIET_START_S = 2
_REPORT_EVERY_S = 0.5


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 5400:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


def fastest_time(work: Callable[[], object], runs: int) -> float:
    """The seconds that the fastest of some runs takes. The first runs are slower, as they set things up."""
    taken = []
    for _ in range(runs):
        started = time.monotonic()
        work()
        taken.append(time.monotonic() - started)
    return max(min(taken), 1e-9)


class Progress:
    """A context that logs how much of a job is done. A short job stays quiet.

    Each record carries this object as its `progress`, from which a terminal draws a bar.
    """

    def __init__(self, title: str, total: float, done: float = 0.0) -> None:
        self.title, self.total, self.done = title, total, done
        self.status = ""  # the time left, and the job's own detail
        self.has_ended = False
        self._done_at_start = done
        self._started = time.monotonic()
        self._next_report = self._started + _QUIET_START_S

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.has_ended = True
        if self.status:
            log.info("%s took %s.", self.title, duration(time.monotonic() - self._started), extra={"progress": self})

    def advance(self, amount: float = 1.0) -> None:
        self.update(self.done + amount)

    def update(self, done: float, detail: str = "") -> None:
        self.done = done
        now = time.monotonic()
        if now < self._next_report or not self._done_at_start < done < self.total:
            return
        self._next_report = now + _REPORT_EVERY_S
        left_s = (now - self._started) * (self.total - done) / (done - self._done_at_start)
        self.status = ", ".join(filter(None, [detail, f"{duration(left_s)} left"]))
        log.info("%s: %.0f %%, %s", self.title, 100 * done / self.total, self.status, extra={"progress": self})
