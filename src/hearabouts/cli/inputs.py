"""The files that a command is about to read, so that it can refuse an output before its long work."""

from collections.abc import Iterable, Iterator
from pathlib import Path


def files_read(
    data: Path | list[Path], columns: Iterable[str], recipe: str | None = None, others: Iterable[Path] = ()
) -> Iterator[Path]:
    """A generator, so that the data set is read only if an output exists and must be compared with it."""
    from hearabouts.audio.files import find_audio
    from hearabouts.data.formats.folders import NoLabelsError
    from hearabouts.data.formats.layouts import read_dataset
    from hearabouts.storage import as_path, listed

    if recipe:
        yield as_path(recipe)
    yield from others
    try:
        yield from read_dataset(data, columns).files
    except NoLabelsError:  # a teacher may label them; if not, the command itself says so
        yield from map(Path, find_audio(listed(data)))
