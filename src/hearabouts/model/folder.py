"""Making a model folder: all at once, by one run at a time, and never over something else."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hearabouts.errors import HearaboutsError, some
from hearabouts.model.card import CARD
from hearabouts.storage import flush, locked, partial_of

EPOCHS = "epochs.csv"


def check_destination(path: Path, overwrite: bool) -> None:
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    if not (path / CARD).is_file():
        raise HearaboutsError(f"{path} exists and is not a model folder, so it is never replaced. Choose another name.")
    if not overwrite:
        raise HearaboutsError(f"The model {path} already exists. Choose another name, or replace it with --overwrite.")
    # A search of the text, so that a damaged model can be replaced too.
    card = (path / CARD).read_text(encoding="utf-8", errors="replace")
    names = (entry.name for entry in path.iterdir() if entry.name not in (CARD, EPOCHS, ".DS_Store"))
    if foreign := [name for name in names if f'"{name}":' not in card]:
        raise HearaboutsError(
            f"{path} also holds {some(foreign)}, which replacing the model would delete. Move that away."
        )


class Workplace:
    """`MODEL.partial/`: `state/` holds what a resumed run needs, and `model/` becomes the model."""

    def __init__(self, destination: Path, overwrite: bool) -> None:
        self.destination, self._overwrite = destination.resolve(), overwrite
        self.root = partial_of(self.destination)
        self.state, self.staged, self._replaced = self.root / "state", self.root / "model", self.root / "replaced"

    @property
    def has_progress(self) -> bool:
        return any(self.state.glob("*/*.safetensors"))

    def stage(self) -> Path:
        shutil.rmtree(self.staged, ignore_errors=True)
        self.staged.mkdir()
        return self.staged

    def publish(self) -> None:
        for path in self.staged.iterdir():
            flush(path)
        check_destination(self.destination, self._overwrite)
        if self.destination.exists():
            self.destination.rename(self._replaced)
        self.staged.rename(self.destination)
        self.clear()

    def recover(self) -> None:
        """Put back a model that a killed run had moved aside, and drop what that run was writing."""
        if self._replaced.exists() and not self.destination.exists():
            self._replaced.rename(self.destination)
        for folder in (self._replaced, self.staged):
            shutil.rmtree(folder, ignore_errors=True)

    def clear(self) -> None:
        shutil.rmtree(self.state, ignore_errors=True)
        self.recover()


@contextmanager
def workplace(destination: Path, overwrite: bool) -> Iterator[Workplace]:
    """Lock the place where `destination` is made. It is removed at the end, unless a run could go on from it."""
    place = Workplace(destination, overwrite)
    with locked(place.root, destination):
        place.recover()
        try:
            yield place
        finally:
            place.recover()
            if not place.has_progress:
                place.clear()
