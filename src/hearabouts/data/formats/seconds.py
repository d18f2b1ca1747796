"""Times in a table: 12.5, 12,5, 1:02.5 or 0:01:02."""

import re
from collections.abc import Iterable

from hearabouts.errors import HearaboutsError

_EITHER = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")  # 1,234: a decimal mark or a thousands mark
_PLAIN = re.compile(r"\d{1,15}(\.\d*)?")
_TIME = re.compile(r"(-?)(?:(?:(\d{1,9}):)?(\d{1,9}):)?(\d{1,15}\.?\d*(?:[eE][+-]?\d{1,2})?|\.\d+)")


class Seconds:
    """Reads the times of one table. A value such as 1,234 is read the way the table's other values are written."""

    def __init__(self, texts: Iterable[str], delimiter: str) -> None:
        shapes = {re.sub("[2-9]", "1", text) for text in texts}
        marks = {_decimal_mark(text) for text in map(_bare, shapes) if not _EITHER.fullmatch(text)} - {""}
        usual = "," if delimiter == ";" else "."
        self._known = len(marks) == 1
        self._decimal = marks.pop() if self._known else usual

    def __call__(self, written: str, where: str, unit_s: float = 1.0) -> float:
        """`unit_s` is what a plain number counts in. A time with colons has its own units."""
        if self._decimal == "." and _PLAIN.fullmatch(written):
            return _scaled(float(written), unit_s)
        text = _bare(written)
        either = _EITHER.fullmatch(text)
        if either and not self._known and either[1] != self._decimal:
            raise HearaboutsError(
                f"{where}: '{written}' could be {text.replace(either[1], '')} or {text.replace(',', '.')}. "
                "Write times without a thousands mark, and with other than three decimals."
            )
        decimal = self._decimal if either else _decimal_mark(text)
        thousands = "[.,]" if not decimal else re.escape("." if decimal == "," else ",")
        match = _TIME.fullmatch(re.sub(rf"(?<=\d){thousands}(?=\d{{3}}(?!\d))", "", text).replace(",", "."))
        if not match:
            raise HearaboutsError(f"{where}: '{written}' is not a time. Write seconds, such as 12.5, or 1:02.5.")
        minus, hours, minutes, number = match.groups()
        time = 3600 * int(hours or 0) + 60 * int(minutes) + float(number) if minutes else _scaled(float(number), unit_s)
        return -time if minus else time


def _scaled(number: float, unit_s: float) -> float:
    return number if unit_s == 1 else round(number * unit_s, 9)


def _bare(text: str) -> str:
    return re.sub(r"[\s']", "", text).removesuffix("s").removeprefix("+").replace("\N{MINUS SIGN}", "-")


def _decimal_mark(text: str) -> str:
    last = re.search(r"([.,])[^.,]*$", text)
    return last[1] if last and text.count(last[1]) == 1 else ""
