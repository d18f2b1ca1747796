"""Training a new model on the decisions, in another process, so that the review goes on meanwhile."""

import itertools
import os
import re
import shlex
import shutil
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from hearabouts.errors import HearaboutsError
from hearabouts.inference.model import Model
from hearabouts.model.card import is_users_class
from hearabouts.storage import work_folder_of
from hearabouts.training.detection.recipe import WINDOW_KEYS, WINDOW_S

Status = Literal["running", "done", "failed", "cancelled"]

_KEPT_LINES = 40


@dataclass(frozen=True)
class TrainingCommand:
    arguments: Sequence[str]  # after `hearabouts`
    output: Path

    def __str__(self) -> str:
        return shell_command(self.arguments)


def shell_command(arguments: Sequence[str]) -> str:
    """`hearabouts` with its arguments, as they are typed into this system's shell."""
    words = ["hearabouts", *arguments]
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def training_command(model: Model, table: Path, data: Sequence[Path], background: Sequence[Path]) -> TrainingCommand:
    """Its paths are absolute, so that it runs from any folder."""
    output = _free_folder(model, table)
    arguments = ["train", *(str(path.absolute()) for path in (*data, table))]
    for path in background:
        arguments += ["--background", str(path.absolute())]
    return TrainingCommand([*arguments, *_recipe_options(model), "-o", str(output)], output)


def _recipe_options(model: Model) -> list[str]:
    """`--init` brings the model's recipe, sample rate and weights. The tagger and ensembles get the default recipe."""
    card = model.card
    if not card.recipe or card.training.published or any(is_users_class(member.network) for member in card.members):
        return []
    options = ["--init", str(model.path)]
    if card.is_detector and card.search.window_s != WINDOW_S:
        for key in WINDOW_KEYS:
            options += ["--set", f"{key}={card.search.window_s:g}"]
    return options


def _free_folder(model: Model, table: Path) -> Path:
    own = Path(os.path.normpath(model.path))
    parent = own.parent if os.access(own.parent, os.W_OK) else table.absolute().parent
    stem = re.sub(r"-reviewed-\d+$", "", own.name)
    folders = (parent / f"{stem}-reviewed-{number}" for number in itertools.count(1))
    return next(folder for folder in folders if not _is_taken(folder))


def _is_taken(folder: Path) -> bool:
    return any(os.path.lexists(path) for path in (folder, work_folder_of(folder), Path(f"{folder}.report.html")))


class Retraining:
    """One run of `train`. `on_model` receives the new folder, in another thread."""

    def __init__(self, command: TrainingCommand, on_model: Callable[[Path], None]) -> None:
        self.command = command
        self.status: Status = "running"
        self.lines: deque[str] = deque(maxlen=_KEPT_LINES)  # the latest that it printed
        self._started = time.monotonic()
        self._is_cancelled = False
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "hearabouts", *command.arguments],  # -P: no module from the working folder
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            env=os.environ | {"PYTHONIOENCODING": "utf-8"},
        )
        self._thread = threading.Thread(target=self._watch, args=(on_model,), name="retraining", daemon=True)
        self._thread.start()

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self._started

    def cancel(self) -> None:
        self._is_cancelled = True
        self._process.terminate()

    def join(self) -> None:
        self._thread.join()

    def _watch(self, on_model: Callable[[Path], None]) -> None:
        with self._process as process:
            assert process.stdout
            for line in process.stdout:
                if line.strip():
                    self.lines.append(line.rstrip())
        if self._is_cancelled:
            shutil.rmtree(work_folder_of(self.command.output), ignore_errors=True)
            self.status = "cancelled"
        elif not self.command.output.is_dir():  # the exit status is also 1 for a model that left out unreadable files
            self.lines.append(f"The training ended with status {process.returncode}.")
            self.status = "failed"
        else:
            try:
                on_model(self.command.output)
                self.status = "done"
            except (HearaboutsError, OSError) as error:
                self.lines.append(f"Error: {error}")
                self.status = "failed"
