"""The errors that a user can act on."""

import difflib
import re
from collections.abc import Iterable
from importlib.util import find_spec


class HearaboutsError(Exception):
    """Something is wrong with the input or the set-up. The message says what, and how to go on."""


class UsageError(HearaboutsError, ValueError):
    """The call itself is wrong: an unknown setting, or options that contradict each other."""


class AudioError(HearaboutsError):
    """One recording cannot be read. The others can."""


def require(module: str, extra: str, purpose: str) -> None:
    """Say which extra to install when `module` is missing."""
    if find_spec(module) is None:
        raise HearaboutsError(
            f"{purpose} needs {module}. Install Hearabouts with its [{extra}] extra: "
            f'pip install ".[{extra}]" in its source folder.'
        )


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the known names that hold the word, or the nearest one, or else all of them."""
    choices = list(known)
    if containing := [choice for choice in choices if re.search(rf"(?i)\b{re.escape(word)}\b", choice)]:
        return f"Did you mean {' or '.join(map(repr, containing[:3]))}?"
    nearest = difflib.get_close_matches(word, choices, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {some(choices, 30)}."


def some(items: Iterable[object], most: int = 5) -> str:
    """The first few items, and a count of the rest."""
    names = [str(item) for item in items]
    separator = "; " if any(", " in name for name in names[:most]) else ", "
    return separator.join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def first_line(error: BaseException) -> str:
    """The start of a library's error, whose further lines are a stack trace or advice for its developers."""
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__
