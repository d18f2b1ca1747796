"""The table that `review` writes. Users may edit it, so a row's label counts, and its decision fills an empty one."""

from hearabouts.data import BACKGROUND
from hearabouts.data.formats.sheets import Sheet
from hearabouts.text import label_key


def is_review(sheet: Sheet) -> bool:
    return sheet.has("decision")


def is_skipped(decision: str, label: str) -> bool:
    return decision.strip().casefold() == "skipped" and not label.strip()


def is_contradictory(decision: str, label: str, proposed: str) -> bool:
    """Whether a row rejects the label that it has. Nothing tells which of the two cells the user changed."""
    return _is_rejected(decision) and bool(label.strip()) and label_key(label) == label_key(proposed)


def reviewed_label(decision: str, label: str) -> str:
    return BACKGROUND if _is_rejected(decision) and not label.strip() else label


def _is_rejected(decision: str) -> bool:
    return decision.strip().casefold() == "rejected"
