"""From a built-in recipe or a TOML file, and `--set`, to a checked recipe."""

import math
import os
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from hearabouts.audio import DEFAULT_RATE
from hearabouts.errors import UsageError, suggest
from hearabouts.model.card import PLAIN_NAME
from hearabouts.schema import parse
from hearabouts.storage import PathLike, as_path
from hearabouts.training.recipes.schema import PATH_KEYS, MemberRecipe, Recipe

DEFAULT = "quick"
FALLBACK = "broad"  # for machines that reach the model hub, but not the default's weights
_FOLDER = Path(__file__).parent
_MEMBER_KEYS = MemberRecipe.__struct_fields__
_RECIPE_KEYS = Recipe.__struct_fields__

Settings = Mapping[str, Any] | Iterable[str]


class GivenKey(NamedTuple):
    """A key that the user wrote."""

    key: str
    member: str | None  # None if it is the recipe's own, or for all members
    in_file: bool


class LoadedRecipe(NamedTuple):
    recipe: Recipe
    given: tuple[GivenKey, ...] = ()
    file: Path | None = None  # None for a built-in recipe


def recipe_names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.toml"))


def recipe_text(recipe: PathLike) -> str:
    path = _FOLDER / f"{recipe}.toml" if recipe in recipe_names() else as_path(recipe)
    if not path.is_file():
        raise UsageError(f"There is no recipe or file '{recipe}'. {suggest(str(recipe), recipe_names())}")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(f"{recipe} is not UTF-8 text.") from error


def load_recipe(
    recipe: PathLike | Mapping[str, Any], settings: Settings = (), default_rate: int = DEFAULT_RATE
) -> LoadedRecipe:
    """Read a built-in recipe, a TOML file or a resolved recipe, and apply `settings` (a map, or KEY=VALUE texts)."""
    name = recipe.get("name", "") if isinstance(recipe, Mapping) else os.fspath(recipe)
    file = None if isinstance(recipe, Mapping) or name in recipe_names() else as_path(name)
    try:
        plain: dict[str, Any] = dict(recipe) if isinstance(recipe, Mapping) else tomllib.loads(recipe_text(name))
        given = _keys_in(plain) if file else []
        members = _resolve_members(plain)
        if file:
            _anchor_paths(members, file.absolute().parent)
        plain = {"name": Path(name).stem, "sample_rate": default_rate, **plain, "members": members}
        for key, value in settings.items() if isinstance(settings, Mapping) else map(_parse_setting, settings):
            given.append(_apply(plain, key, value))
        # One by one, so that an error names the member.
        checked = {name: parse(MemberRecipe, table, f"members.{name}") for name, table in plain["members"].items()}
        parsed = parse(Recipe, plain | {"members": checked})
        _check(parsed)
    except UsageError:
        raise
    except ValueError as error:  # TOML errors are ValueErrors too
        raise UsageError(f"Recipe {name}: {error}") from error
    return LoadedRecipe(parsed, tuple(given), file)


def _check_key(key: str, more: Iterable[str] = ()) -> None:
    if key not in _MEMBER_KEYS + _RECIPE_KEYS:
        raise ValueError(f"there is no key '{key}'. {suggest(key, [*_MEMBER_KEYS, *_RECIPE_KEYS, *more])}")


def _member_tables(plain: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    return parse(dict[str, dict[str, Any]], plain.get("members", {}), "members")


def _keys_in(plain: Mapping[str, Any]) -> list[GivenKey]:
    top = [GivenKey(key, None, in_file=True) for key in plain]
    return top + [GivenKey(key, name, in_file=True) for name, table in _member_tables(plain).items() for key in table]


def _resolve_members(plain: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Move member keys from the top level, where they are defaults, into each member."""
    for key in plain:
        _check_key(key)
    defaults = {key: plain.pop(key) for key in _MEMBER_KEYS if key in plain}
    return {name: {"network": name} | defaults | table for name, table in _member_tables(plain).items()}


def _anchor_paths(members: dict[str, dict[str, Any]], folder: Path) -> None:
    """Paths in a recipe file are relative to that file."""
    for member in members.values():
        for key in PATH_KEYS:
            value = member.get(key)
            may_be_path = isinstance(value, str) and value != "" and (key != "network" or ".py:" in value)
            if may_be_path and (folder / member[key].partition(":")[0]).exists():
                member[key] = str(folder / member[key])


def _parse_setting(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise ValueError(f"the setting '{text}' is not of the form KEY=VALUE.")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key, {"true": True, "false": False}.get(value.lower(), value)  # text needs no quotation marks


def _apply(plain: dict[str, Any], setting: str, value: Any) -> GivenKey:
    """Apply `KEY`, `MEMBER.KEY`, `options.NAME` or `MEMBER.options.NAME`."""
    members = plain["members"]
    if setting == "members":
        plain["members"] = _chosen_members(members, value)
        return GivenKey(setting, None, in_file=False)
    path = setting.removeprefix("members.").split(".")
    only = path.pop(0) if len(path) > 1 and path[0] in members else None
    key, *rest = path
    if only is None:
        _check_key(key, members)
    if only is None and key in _RECIPE_KEYS and not rest:
        plain[key] = value
    else:
        for member in [members[only]] if only else members.values():
            if key == "options" and rest:
                member["options"] = {**member.get("options", {}), ".".join(rest): value}
            else:
                member[".".join(path)] = value
    return GivenKey(key, only, in_file=False)


def _chosen_members(members: dict[str, Any], value: Any) -> dict[str, Any]:
    written = value.split(",") if isinstance(value, str) else parse(list[str], value, "members")
    names = [name.strip() for name in written]
    for name in names:
        if name not in members:
            raise ValueError(f"there is no member '{name}'. {suggest(name, members)}")
    return {name: members[name] for name in names}


def _check(recipe: Recipe) -> None:
    """What the types of single keys cannot say."""
    if not recipe.members:
        raise ValueError("it has no members. Add a table such as [members.vgg12].")
    for name, member in recipe.members.items():
        if not PLAIN_NAME.fullmatch(name) or "." in name or name == "ensemble":
            raise ValueError(f"'{name}' cannot name a member. Use letters, digits, - and _, and not 'ensemble'.")
        if member.min_window_s > member.max_window_s:
            raise ValueError(f"min_window_s of '{name}' is more than its max_window_s.")
        if len(member.noise_db) not in (0, 2) or not all(map(math.isfinite, member.noise_db)):
            raise ValueError(f"noise_db of '{name}' must be [] or a range such as [20, 60].")
        if not member.penalties or not all(0 < penalty < math.inf for penalty in member.penalties):
            raise ValueError(f"penalties of '{name}' must be a list of numbers above 0.")
        if member.frozen and (member.precision != "auto" or member.most_bytes or member.most_macs):
            raise ValueError(f"'{name}' is frozen, so it cannot have a precision, most_bytes or most_macs.")
