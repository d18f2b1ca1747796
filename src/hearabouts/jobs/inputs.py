"""The files that a job reads: which they are, and which of them failed."""

from collections.abc import Iterable
from pathlib import Path

from hearabouts.errors import AudioError
from hearabouts.inference.model import Model
from hearabouts.model.folder import CARD
from hearabouts.progress import log


class Failures:
    """The recordings that could not be read. Each is named once, and the job goes on without it."""

    def __init__(self) -> None:
        self.by_file: dict[str, str] = {}

    def add(self, name: str, error: AudioError) -> None:
        if name not in self.by_file:
            log.error("%s", error)
            self.by_file[name] = str(error)

    @property
    def messages(self) -> list[str]:
        return list(self.by_file.values())


def input_files(model: Model, names: Iterable[str]) -> list[Path]:
    """All that no output of the job may replace."""
    return [model.path / CARD, *(model.path / name for name in model.card.files), *map(Path, names)]
