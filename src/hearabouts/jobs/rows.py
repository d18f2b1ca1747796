"""A job's predictions, with progress: in the same order and with the same results wherever they are computed."""

from collections.abc import Generator, Mapping, Sequence
from pathlib import Path

from hearabouts.audio.decode import stated_seconds
from hearabouts.errors import require
from hearabouts.inference.model import Model
from hearabouts.inference.prediction import Prediction
from hearabouts.jobs.cluster import predict_on_cluster
from hearabouts.jobs.inputs import Failures
from hearabouts.jobs.request import Request, predict_here
from hearabouts.progress import Progress

_LONG_S = 120  # within a recording that goes on beyond this, progress is counted by time


def predict_rows(
    model: Model,
    names: Sequence[str],
    request: Request,
    failures: Failures,
    cluster: str | None = None,
    skip: Mapping[str, int] | None = None,
) -> Generator[Prediction, None, None]:
    """`skip` gives, by file, the number of segments that are already done."""
    if not names:
        return
    if cluster is None:
        rows = predict_here(model, names, request, failures.add, skip or {})
    else:
        require("distributed", "cluster", "--cluster")
        rows = predict_on_cluster(cluster, model, names, request, failures.add, skip or {})
    positions = {name: position for position, name in enumerate(names)}
    measured, length_s = None, 0.0
    with Progress("Embedding" if request.embed else "Predicting", len(names)) as progress:
        for row in rows:
            name = row.file or ""
            if name != measured and row.start_s >= _LONG_S:
                measured, length_s = name, stated_seconds(Path(name))
            fraction = min(1.0, row.end_s / length_s) if name == measured and length_s else 0.0
            progress.update(positions[name] + fraction)
            yield row
