"""A job's rows, with progress: in the same order and with the same results wherever they are computed."""

from collections.abc import Generator, Mapping, Sequence
from pathlib import Path

from hearabouts.audio.decode import stated_seconds
from hearabouts.audio.files import is_pipe
from hearabouts.errors import UsageError, require
from hearabouts.inference.model import Model
from hearabouts.jobs.cluster import run_on_cluster
from hearabouts.jobs.inputs import Failures
from hearabouts.jobs.request import Request, Row, run_here
from hearabouts.progress import Progress

_LONG_S = 120  # within a recording that goes on beyond this, progress is counted by time


def job_rows(
    model: Model,
    names: Sequence[str],
    request: Request[Row],
    failures: Failures,
    cluster: str | None = None,
    skip: Mapping[str, int] | None = None,
) -> Generator[Row, None, None]:
    """`skip` gives, by file, the number of rows that are already done."""
    if not names:
        return
    if cluster is None:
        rows = run_here(model, names, request, failures.add, skip or {})
    elif any(map(is_pipe, names)):
        raise UsageError("A cluster's workers cannot read a pipe on this machine. Leave out --cluster.")
    else:
        require("distributed", "cluster", "--cluster")
        rows = run_on_cluster(cluster, model, names, request, failures.add, skip or {})
    positions = {name: position for position, name in enumerate(names)}
    measured, length_s = None, 0.0
    with Progress(request.title, len(names)) as progress:
        for row in rows:
            name = row.file or ""
            if name != measured and row.start_s >= _LONG_S:
                measured, length_s = name, stated_seconds(Path(name))
            fraction = min(1.0, row.end_s / length_s) if name == measured and length_s else 0.0
            progress.update(positions[name] + fraction)
            yield row
