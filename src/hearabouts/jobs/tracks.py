"""A folder with a label file for each recording, laid out like the recordings' own folders."""

import io
import itertools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TextIO

from hearabouts.data import PREDICTED
from hearabouts.destinations.results import writing_result
from hearabouts.jobs.names import safe_name
from hearabouts.jobs.request import Row
from hearabouts.storage import open_text, real_path


def track_paths(names: Sequence[str], folder: Path) -> dict[str, Path]:
    """Each recording's label file. Its suffix keeps it apart from the user's own labels, NAME.txt."""
    files = {name: real_path(Path(name)) for name in names}
    root = os.path.commonpath([file.parent for file in files.values()])
    return {
        name: folder / file.parent.relative_to(root) / f"{safe_name(file.name)}{PREDICTED}txt"
        for name, file in files.items()
    }


def write_tracks(
    rows: Iterable[Row], write: Callable[[Iterable[Row], TextIO], None], paths: Mapping[str, Path], overwrite: bool
) -> None:
    written = set()
    for path, track in itertools.groupby(rows, lambda row: paths[row.file or ""]):
        text = io.StringIO()
        if path in written:  # the rest of a recording that failed halfway, before the job was resumed
            text.write(path.read_text(encoding="utf-8"))
        write(track, text)
        path.parent.mkdir(parents=True, exist_ok=True)
        with writing_result(path, overwrite=overwrite) as temporary, open_text(temporary) as out:
            out.write(text.getvalue())
        written.add(path)
