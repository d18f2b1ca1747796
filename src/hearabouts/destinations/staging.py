"""Making a model folder: all at once, by one run at a time, and never over something else."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from hearabouts.destinations.rules import check_folder, check_model
from hearabouts.errors import HearaboutsError
from hearabouts.model.folder import CARD
from hearabouts.storage import as_path, errors_naming, locked_work_folder, real_path, work_folder_of


def state_folder_of(destination: Path) -> Path:
    """Where a run keeps what resuming it needs."""
    return work_folder_of(real_path(as_path(destination))) / "state"


class StagingFolder:
    """`MODEL.partial/`: `state/` holds what a resumed run needs, and `model/` becomes the model."""

    def __init__(self, destination: Path, overwrite: bool, inputs: Iterable[Path]) -> None:
        self._destination, self._overwrite, self._inputs = destination, overwrite, list(inputs)
        self._target = real_path(destination)
        self.state = state_folder_of(destination)
        self.root = self.state.parent
        self._staged, self._replaced = self.root / "model", self.root / "replaced"

    @property
    def has_progress(self) -> bool:
        """Whether the state holds a member's checkpoint."""
        return any(self.state.glob("*/*.safetensors"))

    def check(self) -> None:
        """Refuse the destination if publishing would."""
        check_model(self._destination, self._inputs, self._overwrite)

    def stage(self) -> Path:
        """An empty folder to write the model in."""
        shutil.rmtree(self._staged, ignore_errors=True)
        self._staged.mkdir()
        return self._staged

    def publish(self) -> None:
        """Put the staged model at the destination, and drop the state."""
        for path in self._staged.iterdir():
            with errors_naming(path), path.open("rb+") as file:
                os.fsync(file.fileno())
        self.check()
        if self._target.exists():
            self._target.rename(self._replaced)
        self._staged.rename(self._target)
        self.clear()

    def recover(self) -> None:
        """Put back a model that a killed run had moved aside, and drop what that run was writing."""
        if self._replaced.exists() and not self._target.exists():
            self._replaced.rename(self._target)
        for folder in (self._replaced, self._staged):
            shutil.rmtree(folder, ignore_errors=True)

    def clear(self) -> None:
        shutil.rmtree(self.state, ignore_errors=True)
        self.recover()


@contextmanager
def staging_folder(
    destination: Path, overwrite: bool, inputs: Iterable[Path] = (), resume: bool = False
) -> Iterator[StagingFolder]:
    """Lock the folder in which `destination` is made. It is removed at the end, unless a run could go on from it.

    With `resume`, an existing model is let through, as it may be the finished run. `check` and `publish` refuse it.
    """
    destination, inputs = as_path(destination), list(inputs)
    check_folder(destination, inputs)
    staging = StagingFolder(destination, overwrite, inputs)
    with locked_work_folder(real_path(destination)), errors_naming(staging.root):
        staging.recover()
        may_be_finished = resume and not overwrite and (destination / CARD).is_file()
        if not may_be_finished:
            staging.check()
        if staging.has_progress and not (resume or overwrite):
            raise HearaboutsError(
                f"{staging.root} holds an unfinished run. Continue it with --resume, or start again with --overwrite."
            )
        if not resume:
            staging.clear()
        try:
            yield staging
        finally:
            staging.recover()
            if not staging.has_progress:
                staging.clear()
