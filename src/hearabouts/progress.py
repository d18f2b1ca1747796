"""Notes and progress. Both go to the `hearabouts` logger; the command line shows them on stderr."""

import logging
import time
from collections.abc import Callable

log = logging.getLogger("hearabouts")


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 5400:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


def quickest(work: Callable[[], object], times: int) -> float:
    """The seconds of the quickest of some runs: the first ones pay for setting up."""
    taken = []
    for _ in range(times):
        started = time.monotonic()
        work()
        taken.append(time.monotonic() - started)
    return max(min(taken), 1e-9)


class Progress:
    """Reports the share done and the time left, at most once a second. A short job stays quiet."""

    def __init__(self, title: str, total: float, done: float = 0.0) -> None:
        self.title, self.total, self.done = title, total, done
        self._first = done
        self._started = self._shown = time.monotonic()

    def advance(self, amount: float = 1.0) -> None:
        self.update(self.done + amount)

    def update(self, done: float, detail: str = "") -> None:
        self.done = done
        now = time.monotonic()
        if now - self._shown < 1 or now - self._started < 3 or not self._first < done < self.total:
            return
        self._shown = now
        left = (now - self._started) * (self.total - done) / (done - self._first)
        share = f"{100 * done / self.total:.0f} %"
        log.info("%s: %s%s, %s left", self.title, share, detail, duration(left), extra={"progress": True})
