"""Results on stdout: UTF-8 on every system, and named in the error when a write fails."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Any, TextIO, cast

_NAME = "standard output"


class _NamedStream:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            return self._stream.write(text)
        except OSError as error:
            error.filename = _NAME
            raise

    def flush(self) -> None:
        try:
            self._stream.flush()
        except OSError as error:
            error.filename = _NAME
            raise


def flush_each_line() -> None:
    """Into a pipe or a file, Python holds output back until it has several kilobytes."""
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(line_buffering=True)


@contextmanager
def named_stdout() -> Iterator[None]:
    """Flushes at the end, so that a full disk is an error of the command and not a remark of Python's at exit."""
    stream = sys.stdout
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
    named = _NamedStream(stream)
    try:
        with redirect_stdout(cast(TextIO, named)):
            yield
    finally:
        try:
            named.flush()
        except OSError:
            with suppress(OSError):
                stream.close()  # or else Python tries again at exit
            raise
