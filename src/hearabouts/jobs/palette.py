"""Colours for classes: Okabe and Ito's set for colour-blind readers, then more. A colour never stands alone."""

_COLOURS = [
    "#56b4e9",
    "#e69f00",
    "#3fbf97",
    "#cc79a7",
    "#f0e442",
    "#f08050",
    "#9aa5f5",
    "#a6d854",
    "#d9b38c",
    "#7fd8dc",
]


def colour(index: int) -> str:
    """All are light enough to carry black text."""
    return _COLOURS[index % len(_COLOURS)]
