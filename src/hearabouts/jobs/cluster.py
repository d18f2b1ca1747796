"""Predictions for many files, here or on a Dask cluster whose workers see the same paths."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from hearabouts.errors import AudioError, HearaboutsError, require
from hearabouts.inference.model import Model, OnError
from hearabouts.inference.prediction import Prediction
from hearabouts.progress import Progress, log

_TASK_FILES = 64
_TASK_BYTES = 32 << 20

Result = Prediction | tuple[str, str]  # or a file and its error


def predictions(
    model: Model,
    names: Sequence[str],
    cluster: str | None,
    errors: list[str],
    skip: Mapping[str, int],
    on_failure: Callable[[str], None] | None = None,
    **options: Any,
) -> Iterator[Prediction]:
    """`Model.predict_files` with progress, in the same order and with the same results wherever it runs.

    What is wrong with a file is logged and added to `errors`, and `on_failure` gets its name.
    """

    def on_error(name: str, error: AudioError) -> None:
        log.error("%s", error)
        errors.append(str(error))
        if on_failure:
            on_failure(name)

    if not names:
        return
    if cluster is None:
        rows = model.predict_files(names, on_error=on_error, skip=skip, **options)
    else:
        require("distributed", "cluster", "--cluster")
        rows = _on_cluster(model, names, cluster, on_error, skip, options)
    progress, current = Progress("Embedding" if options.get("embed") else "Predicting", len(names)), None
    for row in rows:
        progress.advance(row.file != current)
        current = row.file
        yield row


def _on_cluster(
    model: Model,
    names: Sequence[str],
    address: str,
    on_error: OnError,
    skip: Mapping[str, int],
    options: dict[str, Any],
) -> Iterator[Prediction]:
    from distributed import Client, KilledWorker

    same = (str(model.path), model.identity, model.precision, model.engine, tuple(model.precisions.items()))
    try:
        client = Client(address, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise HearaboutsError(f"No Dask scheduler answers at {address}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=600)
            tasks, pending = _tasks(names), deque[Any]()
            while True:
                room = 2 * sum(client.nthreads().values()) + 1 - len(pending)  # workers may join at any time
                for task in itertools.islice(tasks, max(0, room)):
                    files = {str(Path(name).absolute()): (name, skip.get(name, 0)) for name in task}
                    pending.append(client.submit(_work, same, files, options, pure=False))
                if not pending:
                    return
                for result in pending.popleft().result():
                    if isinstance(result, Prediction):
                        yield result
                    else:
                        on_error(result[0], AudioError(result[1]))
        except (KilledWorker, OSError, ImportError) as error:
            raise HearaboutsError(f"The cluster at {address} could not do the work: {error}") from error


def _tasks(names: Sequence[str]) -> Iterator[list[str]]:
    task: list[str] = []
    size = 0
    for name in names:
        task.append(name)
        size += Path(name).stat().st_size if Path(name).exists() else 0
        if len(task) == _TASK_FILES or size >= _TASK_BYTES:
            yield task
            task, size = [], 0
    if task:
        yield task


@lru_cache(maxsize=2)
def _model(path: str, identity: str, precision: str, engine: str, precisions: tuple[tuple[str, str], ...]) -> Model:
    model = Model(path, precision, engine)
    if model.identity != identity:
        raise HearaboutsError(f"A worker finds another model at {path} than this machine does.")
    if model.precisions != dict(precisions):
        raise HearaboutsError("A worker's processor runs the model at another precision. Use --precision float32.")
    return model


def _work(same: tuple[Any, ...], files: dict[str, tuple[str, int]], options: dict[str, Any]) -> list[Result]:
    """`files` maps absolute paths to the names that the user gave, and to the stretches already done."""
    results: list[Result] = []

    def on_error(path: str, error: AudioError) -> None:
        results.append((files[path][0], str(error).replace(path, files[path][0], 1)))

    skip = {path: done for path, (_, done) in files.items()}
    for row in _model(*same).predict_files(list(files), on_error=on_error, skip=skip, **options):
        results.append(replace(row, file=files[row.file or ""][0]))
    return results
