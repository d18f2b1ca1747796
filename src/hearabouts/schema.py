"""Typed values from parsed JSON or TOML, with errors in the user's words. msgspec does the checking."""

import re
from typing import Any, TypeVar

import msgspec

from hearabouts.errors import suggest

T = TypeVar("T")
_TYPE_NAMES = {
    "int": "a whole number",
    "float": "a number",
    "str": "text",
    "bool": "true or false",
    "array": "a list",
    "object": "a table",
}


def parse(kind: type[T], value: Any, where: str = "") -> T:
    """Build `kind` from plain values. Raises a ValueError that names the key at fault, below `where`."""
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        raise ValueError(_explain(kind, problem, where + path.removesuffix("`"))) from error


def to_plain(value: Any) -> Any:
    """The opposite of `parse`. numpy's numbers become Python's."""
    return msgspec.to_builtins(value, enc_hook=lambda number: number.item())


def _explain(kind: Any, problem: str, path: str) -> str:
    if match := re.fullmatch(r"Object missing required field `(.*)`", problem):
        return f"the key '{f'{path}.{match[1]}'.lstrip('.')}' is missing."
    if match := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        return f"there is no key '{f'{path}.{match[1]}'.lstrip('.')}'. {suggest(match[1], _keys(kind))}"
    key = path.lstrip(".")
    rules = _keys(kind).get(key.rpartition(".")[2], {})
    if match := re.fullmatch(r"Invalid enum value '(.*)'", problem, re.DOTALL):
        return f"'{key}' cannot be '{match[1]}'. {suggest(match[1], rules.get('enum', []))}"
    if match := re.match(r"Expected `(\w+)", problem):
        expected = _TYPE_NAMES.get(match[1], match[1])
        if "minimum" in rules and "maximum" in rules:
            return f"'{key}' must be {expected} between {rules['minimum']:g} and {rules['maximum']:g}."
        if ", got" in problem:
            return f"'{key}' must be {expected}."
    return f"'{key}' is wrong ({problem})."


def _keys(kind: Any) -> dict[str, dict[str, Any]]:
    """The JSON Schema of each key that `kind` has, at any depth."""
    tables = msgspec.json.schema(kind).get("$defs", {}).values()
    return {key: rules for table in tables for key, rules in table.get("properties", {}).items()}
