"""From parsed JSON or TOML to dataclasses, with every key and type checked."""

import dataclasses
import math
import types
from typing import Any, Literal, TypeVar, get_args, get_origin

from hearabouts.errors import suggest

T = TypeVar("T")
_WORDS = {int: "a whole number", float: "a number", str: "text", bool: "true or false", list: "a list", dict: "a table"}


def parse(kind: type[T], value: Any, where: str = "") -> T:
    """Build `kind` from plain values. Raises ValueError with the key that is wrong."""
    return _parse(kind, value, where)


def _parse(kind: Any, value: Any, where: str) -> Any:
    origin, args = get_origin(kind), get_args(kind)
    if kind is Any:
        return value
    if origin is types.UnionType:  # only `X | None` is used
        return None if value is None else _parse(args[0], value, where)
    if origin is Literal:
        if value not in args:
            raise ValueError(f"'{where}' cannot be {value!r}. {suggest(str(value), args)}")
        return value
    plain: Any = dict if dataclasses.is_dataclass(kind) else origin or kind
    if plain is float and type(value) is int:
        value = float(value)
    if type(value) is not plain or (plain is float and not math.isfinite(value)):
        raise ValueError(f"'{where}' must be {_WORDS[plain]}, not {value!r:.60}.")
    prefix = f"{where}." if where else ""
    if origin is list:
        return [_parse(args[0], item, where) for item in value]
    if origin is dict:
        return {_parse(args[0], key, where): _parse(args[1], item, prefix + key) for key, item in value.items()}
    if plain is not dict:
        return value
    fields = {field.name: field for field in dataclasses.fields(kind)}
    for key in value.keys() - fields.keys():
        raise ValueError(f"there is no key '{prefix}{key}'. {suggest(key, fields)}")
    for key, field in fields.items():
        if key not in value and field.default is field.default_factory is dataclasses.MISSING:
            raise ValueError(f"the key '{prefix}{key}' is missing.")
    return kind(**{key: _parse(fields[key].type, item, prefix + key) for key, item in value.items()})
