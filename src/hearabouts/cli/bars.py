"""Progress bars at the foot of a terminal."""

from typing import TextIO

import rich.console
import rich.progress

from hearabouts.progress import Progress
from hearabouts.text import one_line


class Bars:
    """A bar for each job that is under way. With none, the terminal is free for other output."""

    def __init__(self, stream: TextIO) -> None:
        self._console = rich.console.Console(file=stream)
        self._display: rich.progress.Progress | None = None
        self._tasks: dict[Progress, rich.progress.TaskID] = {}

    def show(self, progress: Progress) -> None:
        self._display = self._display or self._start()
        if progress not in self._tasks:
            self._tasks[progress] = self._display.add_task(one_line(progress.title), total=progress.total, status="")
        self._display.update(
            self._tasks[progress], completed=progress.done, status=one_line(progress.status), refresh=True
        )

    def remove(self, progress: Progress) -> None:
        if self._display and progress in self._tasks:
            self._display.remove_task(self._tasks.pop(progress))
        if not self._tasks:
            self.close()

    def print_above(self, text: str) -> None:
        self._console.out(text, highlight=False)

    def close(self) -> None:
        if self._display:
            self._display.stop()
        self._display, self._tasks = None, {}

    def _start(self) -> rich.progress.Progress:
        display = rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.TaskProgressColumn(),
            rich.progress.TextColumn("{task.fields[status]}", markup=False),
            console=self._console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,  # results stay on stdout
        )
        display.start()
        self._console.show_cursor()  # a killed job could not bring it back
        return display
