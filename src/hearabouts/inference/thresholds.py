"""The classes that a detection looks for, and the score that each must reach."""

from collections.abc import Iterable, Mapping

from hearabouts.errors import UsageError, suggest
from hearabouts.model.card import Card
from hearabouts.text import label_key

Thresholds = float | Mapping[str | None, float] | None  # the key None stands for all classes that have no other
Labels = str | Iterable[str]


def parse_thresholds(texts: Iterable[str]) -> dict[str | None, float]:
    """From texts of the form X or LABEL=X."""
    thresholds = {}
    for text in texts:
        label, _, number = text.rpartition("=")  # a label may hold "=" itself
        try:
            thresholds[label or None] = float(number)
        except ValueError:
            raise UsageError(f"The threshold '{text}' is neither a number, as in 0.7, nor LABEL=0.7.") from None
    return thresholds


def choose_thresholds(card: Card, only: Labels = (), threshold: Thresholds = None) -> dict[str, float]:
    """The model's own thresholds with the user's in their place, for the classes in `only`, or else for all."""
    known = {label_key(label): label for label in card.labels}

    def spelt_as_model(label: str) -> str:
        if label_key(label) not in known:
            raise UsageError(f"The model has no label '{label}'. {suggest(label, card.labels)}")
        return known[label_key(label)]

    given: Mapping[str | None, float]
    given = threshold if isinstance(threshold, Mapping) else {} if threshold is None else {None: threshold}
    for value in given.values():
        if not 0 < value <= 1:
            raise UsageError(f"A threshold must be over 0 and at most 1, not {value}.")
    chosen = dict.fromkeys(card.labels, given[None]) if None in given else dict(card.thresholds)
    chosen |= {spelt_as_model(label): value for label, value in given.items() if label is not None}
    wanted = set(map(spelt_as_model, [only] if isinstance(only, str) else only))
    return {label: value for label, value in chosen.items() if label in wanted or not wanted}
