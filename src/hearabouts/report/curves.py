"""Training curves, from a model's `epochs.csv`."""

import csv
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hearabouts.inference.model import Model
from hearabouts.model.folder import EPOCHS

_MOST_POINTS = 300

Points = list[tuple[float, float]]  # on axes from 0 to 1


@dataclass(frozen=True)
class Curves:
    member: str
    epochs: int
    kept_epoch: int | None
    loss: Points  # as a fraction of its highest value
    metric: Points  # on the clips that checkpoints were chosen on
    metric_name: str


def training_curves(model: Model) -> list[Curves]:
    if not (model.path / EPOCHS).is_file():
        return []
    table = csv.DictReader((model.path / EPOCHS).read_text(encoding="utf-8").splitlines())
    rows = list(table)
    candidates = [f"{clips}_{model.card.labelling.main_metric}" for clips in ("validation", "test")]
    column = next((name for name in candidates if name in (table.fieldnames or ())), "")
    kept_epochs = {member.name: member.epoch for member in model.card.members}
    curves = []
    for name in dict.fromkeys(row["member"] for row in rows):
        own = [row for row in rows if row["member"] == name]
        highest_loss = max(float(row["training_loss"]) for row in own) or 1
        curves.append(
            Curves(
                member=name,
                epochs=int(own[-1]["epoch"]),
                kept_epoch=kept_epochs.get(name),
                loss=_points(own, "training_loss", highest_loss),
                metric=_points(own, column, 1),
                metric_name=column.replace("_", " "),
            )
        )
    return curves


def _points(rows: Sequence[Mapping[str, str]], column: str, highest: float) -> Points:
    last_epoch = int(rows[-1]["epoch"])
    points = [(int(row["epoch"]) / last_epoch, float(row[column]) / highest) for row in rows if row.get(column)]
    return points[:: 1 + len(points) // _MOST_POINTS]
