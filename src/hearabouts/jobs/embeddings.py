"""Embeddings of files, streamed into a file that numpy or pandas opens."""

import csv
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np

from hearabouts.audio.files import find_audio
from hearabouts.errors import UsageError
from hearabouts.inference.model import Model, check_settings
from hearabouts.inference.prediction import Prediction
from hearabouts.jobs.cluster import predictions
from hearabouts.jobs.targets import check_outputs
from hearabouts.progress import log
from hearabouts.storage import replacing
from hearabouts.text import cell, counted

Place = tuple[str, float, float]


def write_embeddings(
    model: Model, paths: Sequence[str], output: Path, every_s: float | None = None, cluster: str | None = None
) -> list[str]:
    """Write .npz, .csv, or .npy with a .npy.csv that names its rows. Gives the errors of unreadable files."""
    kind = output.suffix.lower()
    if kind not in (".npz", ".npy", ".csv"):
        raise UsageError(f"Name the output .npz, .npy or .csv, not '{output.name}'.")
    names = find_audio(paths)
    check_settings(every_s, None)
    check_outputs([output], names, model.path)
    errors: list[str] = []
    places: list[Place] = []
    size = sum(member.embedding_size for member in model.card.members)

    with tempfile.TemporaryFile(dir=output.absolute().parent) as raw:
        for row in _audible(predictions(model, names, cluster, errors, {}, every_s=every_s, embed=True)):
            places.append((row.file or "", row.start_s, row.end_s))
            raw.write(np.asarray(row.embedding, "<f4").tobytes())
        if errors and not places:
            return errors
        raw.seek(0)
        if kind == ".csv":
            head = [f"{member.name}_{index}" for member in model.card.members for index in range(member.embedding_size)]
            _write_csv(output, places, head, (np.frombuffer(raw.read(4 * size), "<f4") for _ in places))
        elif kind == ".npy":
            with replacing(output) as temporary, temporary.open("wb") as out:
                _write_matrix(out, raw, len(places), size)
            _write_csv(output.with_name(output.name + ".csv"), places, [], (np.zeros(0) for _ in places))
        else:
            with replacing(output) as temporary, zipfile.ZipFile(temporary, "w") as archive:
                with archive.open("embeddings.npy", "w", force_zip64=True) as entry:
                    _write_matrix(entry, raw, len(places), size)
                for column, name in enumerate(("files", "start_s", "end_s")):
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                        np.save(entry, np.array([place[column] for place in places]))
    return errors


def _audible(rows: Iterable[Prediction]) -> Iterator[Prediction]:
    silent = 0
    for row in rows:
        silent += row.embedding is None
        if row.embedding is not None:
            yield row
    if silent:
        log.warning("Digital silence has no embedding: %s left out.", counted(silent, "row"))


def _write_matrix(out: IO[bytes], raw: IO[bytes], rows: int, size: int) -> None:
    np.lib.format.write_array_header_1_0(out, {"descr": "<f4", "fortran_order": False, "shape": (rows, size)})
    shutil.copyfileobj(raw, out)


def _write_csv(path: Path, places: list[Place], head: list[str], vectors: Iterable[np.ndarray]) -> None:
    with (
        replacing(path) as temporary,
        temporary.open("w", newline="", encoding="utf-8", errors="backslashreplace") as out,
    ):
        writer = csv.writer(out)
        writer.writerow(["file", "start_s", "end_s", *head])
        for (file, start, end), vector in zip(places, vectors, strict=True):
            writer.writerow([cell(file), start, end, *(f"{value:.7g}" for value in vector.tolist())])
