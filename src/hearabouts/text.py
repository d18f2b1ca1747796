"""Users' text in our output: it stays text in a terminal, a table and a spreadsheet."""

import re
import unicodedata
from collections.abc import Sequence

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def one_line(text: str) -> str:
    """Spell out tabs, line breaks and terminal escapes."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def cell(text: str) -> str:
    """A spreadsheet cell that is not run as a formula."""
    return "'" + text if text.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r")) else text


def uncell(text: str) -> str:
    """Undo `cell`, so that our own tables can be trained on."""
    return text[1:] if text.startswith("'") and cell(text[1:]) == text else text


def label_key(label: str) -> str:
    """What two spellings of one label have in common: letter case, spacing and Unicode form do not count."""
    return " ".join(unicodedata.normalize("NFC", label).casefold().split())


def counted(number: int, noun: str) -> str:
    """A number with its noun: 1 class, 2 classes."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {noun}{'es' if noun.endswith(('s', 'ch')) else 's'}"


def percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{100 * fraction:.1f} %"


def table(rows: Sequence[Sequence[object]]) -> str:
    """Aligned columns: the first to the left, the others to the right."""
    texts = [[one_line(str(value)) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    lines = (
        "  ".join([row[0].ljust(widths[0]), *(text.rjust(w) for text, w in zip(row[1:], widths[1:], strict=True))])
        for row in texts
    )
    return "\n".join(line.rstrip() for line in lines)


def kilohertz(hertz: float) -> str:
    return f"{hertz / 1000:g} kHz"
