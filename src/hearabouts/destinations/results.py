"""Writing a result file: checked by the rules, and with a receipt that lets a later run replace it."""

import io
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TextIO

from hearabouts.destinations.receipts import GrowingFile, record
from hearabouts.destinations.rules import check_results, is_stream
from hearabouts.storage import as_path, errors_naming, open_text, real_path, replacing


@contextmanager
def writing_result(path: Path, inputs: Iterable[Path] = (), overwrite: bool = False) -> Iterator[Path]:
    """Give a path to write, whose content replaces `path` all at once if the block succeeds."""
    path, inputs = as_path(path), list(inputs)
    check_results([path], inputs, overwrite)
    if is_stream(path):
        with errors_naming(path):
            yield path
        return
    with replacing(real_path(path)) as temporary:
        yield temporary
        if path.exists():  # it may have been made or edited during the work
            check_results([path], inputs, overwrite)
        record(path, temporary)


@contextmanager
def streaming_result(path: Path, inputs: Iterable[Path] = (), overwrite: bool = False) -> Iterator[TextIO]:
    """Give a text file whose lines appear in `path` as they are written.

    Unless `path` is a pipe or a device, the caller holds the locked work folder of `real_path(path)`.
    """
    check_results([path], inputs, overwrite)
    if is_stream(path):
        with errors_naming(path), open_text(path, buffering=1) as out:
            yield out
        return
    with closing(GrowingFile(path)) as file:
        with io.TextIOWrapper(io.BufferedWriter(file), "utf-8", "backslashreplace", "", line_buffering=True) as out:
            yield out
        file.finish()
