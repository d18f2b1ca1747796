"""A job's rows from a Dask cluster whose workers see the same paths."""

import itertools
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Generic

from hearabouts.errors import AudioError, HearaboutsError
from hearabouts.inference.model import Model, OnError
from hearabouts.jobs.request import Request, Row, run_here

_TASK_FILES = 64
_TASK_BYTES = 32 << 20
_CONNECT_S = 15
_FIRST_WORKER_S = 600


@dataclass(frozen=True)
class _ModelReference:
    """How a worker opens the model, and what it must find."""

    path: str
    precision: str
    engine: str
    identity: str
    precisions: tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class _Task(Generic[Row]):
    model: _ModelReference
    request: Request[Row]
    names: dict[str, str]  # by absolute path, the name that the user gave
    skip: dict[str, int]  # by absolute path


@dataclass(frozen=True)
class _Failure:
    name: str
    message: str


def run_on_cluster(
    address: str, model: Model, names: Sequence[str], request: Request[Row], on_error: OnError, skip: Mapping[str, int]
) -> Iterator[Row]:
    from distributed import Client, KilledWorker

    try:
        client = Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise HearaboutsError(f"No Dask scheduler answers at {address}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_FIRST_WORKER_S)
            for result in _results(client, _tasks(model, names, request, skip)):
                if isinstance(result, _Failure):
                    on_error(result.name, AudioError(result.message))
                else:
                    yield result
        except (KilledWorker, OSError, ImportError) as error:
            raise HearaboutsError(f"The cluster at {address} could not do the work: {error}") from error


def _results(client: Any, tasks: Iterator[_Task[Row]]) -> Iterator[Row | _Failure]:
    """In the tasks' order, with only enough tasks under way to keep the workers busy."""
    pending = deque[Any]()
    while True:
        room = 2 * sum(client.nthreads().values()) + 1 - len(pending)  # workers may join at any time
        for task in itertools.islice(tasks, max(0, room)):
            pending.append(client.submit(_work, task, pure=False))
        if not pending:
            return
        yield from pending.popleft().result()


def _tasks(model: Model, names: Sequence[str], request: Request[Row], skip: Mapping[str, int]) -> Iterator[_Task[Row]]:
    precisions = tuple(model.precisions.items())
    reference = _ModelReference(str(model.path), model.precision, model.engine, model.identity, precisions)
    for batch in _batches(names):
        by_path = {str(Path(name).absolute()): name for name in batch}
        yield _Task(reference, request, by_path, {path: skip.get(name, 0) for path, name in by_path.items()})


def _batches(names: Sequence[str]) -> Iterator[list[str]]:
    batch: list[str] = []
    size = 0
    for name in names:
        batch.append(name)
        with suppress(OSError):  # the worker reports it
            size += Path(name).stat().st_size
        if len(batch) == _TASK_FILES or size >= _TASK_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


@lru_cache(maxsize=2)
def _open_model(reference: _ModelReference) -> Model:
    model = Model(reference.path, reference.precision, reference.engine)
    if model.identity != reference.identity:
        raise HearaboutsError(f"A worker finds another model at {reference.path} than this machine does.")
    if model.precisions != dict(reference.precisions):
        raise HearaboutsError("A worker's processor runs the model at another precision. Use --precision float32.")
    return model


def _work(task: _Task[Row]) -> list[Row | _Failure]:
    results: list[Row | _Failure] = []

    def on_error(path: str, error: AudioError) -> None:
        results.append(_Failure(task.names[path], str(error).replace(path, task.names[path], 1)))

    for row in run_here(_open_model(task.model), list(task.names), task.request, on_error, task.skip):
        results.append(task.request.renamed(row, task.names[row.file or ""]))
    return results
