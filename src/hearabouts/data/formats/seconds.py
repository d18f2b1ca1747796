"""Times in a table: 12.5, 12,5, 1:02.5 or 0:01:02."""

import re
from collections.abc import Iterable

from hearabouts.errors import HearaboutsError

_EITHER = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")  # 1,234: a decimal mark or a thousands mark
_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?(\d+\.?\d*(?:[eE][+-]?\d{1,2})?|\.\d+)")


class Seconds:
    """Reads the times of one table. A value such as 1,234 is read the way the table's other values are written."""

    def __init__(self, texts: Iterable[str], delimiter: str) -> None:
        marks = {_decimal_mark(text) for text in map(_bare, texts) if not _EITHER.fullmatch(text)} - {""}
        usual = "," if delimiter == ";" else "."
        self._known = len(marks) == 1
        self._decimal = marks.pop() if self._known else usual

    def __call__(self, written: str, where: str) -> float:
        text = _bare(written)
        either = _EITHER.fullmatch(text)
        if either and not self._known and either[1] != self._decimal:
            raise HearaboutsError(
                f"{where}: '{written}' could be {text.replace(either[1], '')} or {text.replace(',', '.')} seconds. "
                "Write times without a thousands mark, and with other than three decimals."
            )
        decimal = self._decimal if either else _decimal_mark(text)
        thousands = "[.,]" if not decimal else re.escape("." if decimal == "," else ",")
        match = _TIME.fullmatch(re.sub(rf"(?<=\d){thousands}(?=\d{{3}}(?!\d))", "", text).replace(",", "."))
        if not match:
            raise HearaboutsError(f"{where}: '{written}' is not a time. Write seconds, such as 12.5, or 1:02.5.")
        return 3600 * int(match[1] or 0) + 60 * int(match[2] or 0) + float(match[3])

    def span(self, start: str, end: str, where: str) -> tuple[float, float]:
        """An empty start or end is the start or end of the file."""
        first = self(start, where) if start.strip() else 0.0
        last = self(end, where) if end.strip() else float("inf")
        if last <= first:
            raise HearaboutsError(f"{where}: the end ({end}) is not after the start ({start}).")
        return first, last


def _bare(text: str) -> str:
    return re.sub(r"[\s']", "", text).removesuffix("s").removeprefix("+")


def _decimal_mark(text: str) -> str:
    last = re.search(r"([.,])[^.,]*$", text)
    return last[1] if last and text.count(last[1]) == 1 else ""
