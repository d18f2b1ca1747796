"""The files that a command is about to read, so that it can refuse an output before its long work."""

from collections.abc import Iterable, Iterator
from pathlib import Path


def files_read(
    data: Path | list[Path], columns: Iterable[str], recipe: str | None = None, others: Iterable[Path] = ()
) -> Iterator[Path]:
    """A generator, so that the data set is read only if an output exists and must be compared with it."""
    from hearabouts.data.formats.layouts import read_dataset
    from hearabouts.storage import as_path

    if recipe:
        yield as_path(recipe)
    yield from others
    yield from read_dataset(data, columns).files
