"""Embeddings of files, streamed into a file that numpy or pandas opens."""

import csv
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from hearabouts.audio.files import find_audio
from hearabouts.destinations.results import writing_result
from hearabouts.destinations.rules import check_results
from hearabouts.errors import UsageError
from hearabouts.inference.model import Model, check_settings
from hearabouts.inference.prediction import Prediction
from hearabouts.jobs.formats.base import CsvLines
from hearabouts.jobs.inputs import Failures, input_files
from hearabouts.jobs.request import PredictionRequest
from hearabouts.jobs.rows import job_rows
from hearabouts.progress import log
from hearabouts.storage import errors_naming, open_text
from hearabouts.text import cell, counted

_DTYPE = np.dtype("<f4")


class _Segment(NamedTuple):
    file: str
    start_s: float
    end_s: float


class _Table(NamedTuple):
    """The embeddings wait on the disk, because their number must be known before the first is written."""

    segments: list[_Segment]
    columns: list[str]
    values: IO[bytes]


def write_embeddings(
    model: Model,
    paths: Sequence[str],
    output: Path,
    every_s: float | None = None,
    cluster: str | None = None,
    overwrite: bool = False,
) -> list[str]:
    """Write .npz, .csv, or .npy with a .npy.csv that names its rows. Gives the errors of unreadable files."""
    suffix = output.suffix.lower()
    if suffix not in _WRITERS:
        raise UsageError(f"Name the output .npz, .npy or .csv, not '{output.name}'.")
    names = find_audio(paths)
    check_settings(every_s, None)
    writers = {output: _WRITERS[suffix]}
    if suffix == ".npy":
        writers[output.with_name(output.name + ".csv")] = _write_row_names
    inputs = input_files(model, names)
    check_results(writers, inputs, overwrite, model.path)

    failures = Failures()
    columns = [f"{member.name}_{index}" for member in model.card.members for index in range(member.embedding_size)]
    with errors_naming(output), tempfile.TemporaryFile(dir=output.absolute().parent) as values:
        with closing(job_rows(model, names, PredictionRequest(every_s, embed=True), failures, cluster)) as rows:
            segments = _spool(rows, values)
        if segments or not failures.by_file:  # earlier results stay if no file could be read
            values.seek(0)
            with ExitStack() as stack:
                for path, write in writers.items():
                    write(
                        _Table(segments, columns, values), stack.enter_context(writing_result(path, inputs, overwrite))
                    )
    return failures.messages


def _spool(rows: Iterable[Prediction], values: IO[bytes]) -> list[_Segment]:
    segments, silent = [], 0
    for row in rows:
        if row.embedding is None:
            silent += 1
        else:
            segments.append(_Segment(row.file or "", row.start_s, row.end_s))
            values.write(np.asarray(row.embedding, _DTYPE).tobytes())
    if silent:
        log.warning("Digital silence has no embedding: %s left out.", counted(silent, "row"))
    return segments


def _write_matrix(table: _Table, out: IO[bytes]) -> None:
    header = {"descr": _DTYPE.str, "fortran_order": False, "shape": (len(table.segments), len(table.columns))}
    np.lib.format.write_array_header_1_0(out, header)
    shutil.copyfileobj(table.values, out)


def _write_npy(table: _Table, path: Path) -> None:
    with path.open("wb") as out:
        _write_matrix(table, out)


def _write_npz(table: _Table, path: Path) -> None:
    with path.open("wb") as out, zipfile.ZipFile(out, "w") as archive:
        with archive.open("embeddings.npy", "w", force_zip64=True) as entry:
            _write_matrix(table, entry)
        for field, name in enumerate(("files", "start_s", "end_s")):
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.save(entry, np.array([segment[field] for segment in table.segments]))


def _write_csv(table: _Table, path: Path) -> None:
    lines = CsvLines(len(table.columns), "%.7g")
    with open_text(path) as out:
        csv.writer(out).writerow([*_Segment._fields, *table.columns])
        for file, start_s, end_s in table.segments:
            embedding = np.frombuffer(table.values.read(_DTYPE.itemsize * len(table.columns)), _DTYPE)
            out.write(lines.line([cell(file), start_s, end_s], tuple(embedding.tolist())))


def _write_row_names(table: _Table, path: Path) -> None:
    _write_csv(table._replace(columns=[]), path)


_WRITERS = {".npz": _write_npz, ".npy": _write_npy, ".csv": _write_csv}
