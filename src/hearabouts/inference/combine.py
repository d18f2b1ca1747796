"""Combining finished models into one."""

import copy
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from hearabouts.errors import HearaboutsError, UsageError, some
from hearabouts.inference.model import Model, as_model
from hearabouts.model.card import Card, Seen, files_of, verified, write_card
from hearabouts.model.folder import check_destination, workplace
from hearabouts.version import __version__


def ensemble(
    models: Iterable[Model | str | os.PathLike[str]], output: str | os.PathLike[str], *, overwrite: bool = False
) -> Model:
    """Write a model whose scores are the mean of those of `models`. It has seen all that any of them saw."""
    parents = [as_model(model) for model in models]
    if len(parents) < 2:
        raise UsageError("An ensemble needs at least two models.")
    first = parents[0]
    for other in parents[1:]:
        if (other.labels, other.multi_label) != (first.labels, first.multi_label):
            odd = sorted(set(first.labels) ^ set(other.labels))
            reason = (
                f"only one of them has {some(map(repr, odd))}" if odd else "they were trained on other kinds of data"
            )
            raise HearaboutsError(
                f"Cannot combine {first.path} and {other.path}: {reason}. Train both on one label list."
            )
    card = Card(
        first.labels,
        first.multi_label,
        [],
        caveats=list(dict.fromkeys(caveat for parent in parents for caveat in parent.card.caveats)),
        devices=sorted({device for parent in parents for device in parent.card.devices}),
        training={
            "parents": [parent.path.name for parent in parents],
            "clips": {"test": min(parent.card.training.get("clips", {}).get("test", 0) for parent in parents)},
            "teacher_starts": [start for parent in parents for start in parent.card.training.get("teacher_starts", [])],
        },
        versions={"hearabouts": __version__},
        seen=Seen.union(parent.card.seen for parent in parents),
    )
    with workplace(Path(output), overwrite) as place:
        check_destination(Path(output), overwrite)
        if place.has_progress:
            raise HearaboutsError(f"{place.root} holds an unfinished training run. Choose another name.")
        folder = place.stage()
        for number, parent in enumerate(parents, 1):
            teams = copy.deepcopy(parent.card.ensemble)
            card.ensemble += teams
            for member in (member for team in teams for member in team.members):
                for name in files_of(member):
                    shutil.copyfile(verified(parent.card, parent.path, name), folder / f"{number}-{name}")
                member.name = f"{number}-{member.name}"
                member.weights = member.weights and f"{number}-{member.weights}"
                member.reference = member.reference and f"{number}-{member.reference}"
                for form in member.precisions.values():
                    form.file = f"{number}-{form.file}"
        write_card(card, folder)
        place.publish()
    return Model(output)
