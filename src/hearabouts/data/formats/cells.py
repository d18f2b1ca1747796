"""Several labels in one cell. The same rules hold in a table, a label file and a folder's name."""

import ast
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from hearabouts.errors import HearaboutsError, some
from hearabouts.text import label_key

_QUOTED = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
_QUOTED_ITEMS = re.compile(rf"\s*(?:{_QUOTED}\s*,?\s*)+")
_BRACKETS = re.compile(r"\[(.*)\]|c?\((.*)\)|\{(.*)\}", re.DOTALL)
_EMPTY_LISTS = ("set()", "list()", "character(0)")
_MISSING_VALUES = ("NA", "<NA>", "N/A", "#N/A", "nan", "NaN", "NULL", "None")
_NO_ANSWER = re.compile(r"\s*(\(silent\)|\(unsure: .*\))\s*")


@dataclass(frozen=True)
class LabelCells:
    labels: Mapping[str, tuple[str, ...]]  # for each different cell
    are_lists: bool  # if so, an empty cell says that a clip has none of the labels
    notes: tuple[str, ...]

    def labels_in(self, cells: Sequence[str]) -> tuple[str, ...]:
        if len(cells) == 1:
            return self.labels[cells[0]]
        return tuple(dict.fromkeys(label for cell in cells for label in self.labels[cell]))


def is_no_answer(cell: str) -> bool:
    """Whether this is what `predict` writes in place of a label."""
    return _NO_ANSWER.fullmatch(cell) is not None


def read_cells(origins: Mapping[str, str], plural: bool = False) -> LabelCells:
    """Read all the cells of a source together. `origins` tells where each is first found.

    A comma can be part of a label ("Male speech, man speaking"). It separates under a `plural` heading that has no
    other separator, or where the parts also stand alone in other cells.
    """
    lists = {cell: items for cell, where in origins.items() if (items := _list_items(cell.strip(), where)) is not None}
    parts = {cell: re.split("[;|]", cell) for cell in origins if cell not in lists}
    alone = {label_key(label) for own in (*parts.values(), *lists.values()) for label in own} | {""}
    parts = {cell: [line for label in own for line in _lines_of(label, alone)] for cell, own in parts.items()}
    has_separator = any(len(own) > 1 for own in parts.values())
    with_comma = sorted({label for own in parts.values() for label in own if "," in label})
    commas_separate = any(_stand_alone(label.split(","), alone) for label in with_comma)
    maybe_names: list[str] = []
    if commas_separate or (plural and not has_separator):
        parts = {cell: [part for label in own for part in label.split(",")] for cell, own in parts.items()}
        # Names are written with a space after their comma, and the parts of a name are no classes elsewhere.
        maybe_names = [label for label in with_comma if ", " in label and not _stand_alone(label.split(","), alone)]
        with_comma = []
    are_lists = bool(lists) or has_separator or commas_separate or plural
    labels = {
        cell: tuple(dict.fromkeys(label.strip() if are_lists else label for label in own if label.strip()))
        for cell, own in (parts | lists).items()
    }
    notes = []
    if with_comma:
        names = some(map(repr, with_comma))
        notes.append(f"Despite its comma, each of these is one class: {names}. Write several labels as a;b.")
    if maybe_names:
        notes.append(
            f"Commas are taken to separate labels, as in {some(map(repr, maybe_names), 3)}. "
            "To keep a comma in a class's name, write the cell as a list: ['a, b']."
        )
    if missing := [label for label in _MISSING_VALUES if any(label in own for own in labels.values())]:
        notes.append(
            f"Each of these is a class, though programs write it for a missing value: {some(map(repr, missing))}. "
            "If it means no label, leave those cells empty."
        )
    return LabelCells(labels, are_lists, tuple(notes))


def _lines_of(label: str, alone: set[str]) -> list[str]:
    """A spreadsheet's cell may hold a label on each line, or one name that was wrapped by hand."""
    lines = label.strip().splitlines()
    return lines if len(lines) > 1 and _stand_alone(lines, alone) else [label]


def _stand_alone(parts: Iterable[str], alone: set[str]) -> bool:
    return all(label_key(part) in alone for part in parts)


def _list_items(cell: str, where: str) -> list[str] | None:
    """The items of a list as Python, NumPy, R or JSON write it. None for any other text."""
    if cell in _EMPTY_LISTS:
        return []
    brackets = _BRACKETS.fullmatch(cell)
    if brackets is None:
        return None
    inside = brackets[brackets.lastindex or 0]
    inside = re.sub(rf"np\.\w+\(({_QUOTED}|\d+)\)", r"\1", inside)  # how NumPy's scalars print within a list
    if _QUOTED_ITEMS.fullmatch(inside):
        return [_unquote(item) for item in re.findall(_QUOTED, inside)]
    if not inside.strip():
        return []
    if re.match(r"""\s*([\[{("']|\d+\s*:)""", inside) and not cell.startswith("("):
        raise HearaboutsError(f"{where}: {cell[:60]} is not a plain list of labels. Write several labels as a;b.")
    is_bare_list = not cell.endswith(")") and not re.search(r"[\[\]{}]", inside)
    return re.split("[,;|]", inside) if is_bare_list else None


def _unquote(item: str) -> str:
    if "\\" not in item:
        return item[1:-1]
    try:
        return json.loads(item) if item.startswith('"') else ast.literal_eval(item)
    except (ValueError, SyntaxError):  # a backslash that escapes nothing
        return item[1:-1]
