"""Recipes: TOML that says what to train and how. docs/recipes.md explains every key."""

import os
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

from hearabouts.errors import UsageError, suggest
from hearabouts.model.card import PLAIN_NAME, Rule
from hearabouts.schema import parse

DEFAULT = "quick"
_FOLDER = Path(__file__).parent / "recipes"

Settings = Mapping[str, Any] | Iterable[str]


@dataclass
class MemberRecipe:
    network: str
    options: dict[str, Any] = field(default_factory=dict)
    start: str = ""
    frozen: bool = False
    normalise: bool = True
    min_window_s: float = 1.0
    max_window_s: float = 1.0
    # A trained member
    crop_s: float = 1.0
    epochs: int = 200
    batch_size: int = 64
    min_steps: int = 16
    optimiser: Literal["adam", "adamw", "muon"] = "adam"
    rate: float = 1e-3
    pretrained_rate_share: float = 0.1
    schedule: Literal["decay", "cosine"] = "decay"
    rate_decay: float = 0.0
    warmup_share: float = 0.0
    weight_decay: float = 0.0
    dropout: float = 0.0
    averaging_share: float = 0.0
    label_smoothing: float = 0.0
    time_share: float = 1.0
    compile: bool = False
    # For devices
    precision: Literal["auto", "int8"] = "auto"
    most_bytes: int = 0
    most_macs: int = 0
    # With a teacher
    teacher_views: int = 8
    teacher_share: float = 0.8
    teacher_temperature: float = 2.0
    teacher_hints: float = 12.0
    # A frozen member
    views: int = 0
    penalties: list[float] = field(default_factory=lambda: [0.03, 0.15, 0.75])
    # Augmentation
    gain_db: float = 0.0
    noise_db: list[float] = field(default_factory=list)
    mixup_alpha: float = 0.0
    speed: float = 0.0
    device_share: float = 0.0
    device_responses: str = ""
    masks: int = 0
    mask_share: float = 0.25
    mixstyle_share: float = 0.0


@dataclass
class Recipe:
    members: dict[str, MemberRecipe]
    name: str = ""
    test_share: float = 0.2
    validation_share: float = 0.1
    select_on: Literal["validation", "test"] = "validation"
    checkpoints: Literal["combination", "each", "last"] = "combination"
    keep_checkpoints: int = 5
    choose_members: bool = False
    rule: Rule = "mean"
    balance: bool = False
    calibrate: bool = False
    unsure_share: float = 0.06
    bfloat16: bool = True
    faster_forms: bool = True

    def portable(self) -> dict[str, Any]:
        """The resolved recipe as plain values, with only the last part of any path."""
        plain = asdict(self)
        for member in plain["members"].values():
            for key in ("network", "start", "device_responses"):
                member[key] = portable_name(member[key])
        return plain


_RANGES: dict[str, tuple[float, float]] = {
    **dict.fromkeys(["test_share", "validation_share", "unsure_share", "dropout", "label_smoothing"], (0, 0.9)),
    **dict.fromkeys(["warmup_share", "averaging_share", "device_share", "mask_share", "mixstyle_share"], (0, 1)),
    **dict.fromkeys(["rate_decay", "weight_decay", "pretrained_rate_share", "gain_db", "mixup_alpha"], (0, 100)),
    **dict.fromkeys(["min_window_s", "max_window_s", "crop_s"], (0.05, 30)),
    **dict.fromkeys(["masks", "views", "teacher_hints"], (0, 100)),
    **dict.fromkeys(["most_bytes", "most_macs"], (0, 1e15)),
    "teacher_views": (0, 10_000),
    "teacher_share": (0, 1),
    "teacher_temperature": (0.1, 100),
    **dict.fromkeys(["epochs", "min_steps", "keep_checkpoints"], (1, 1_000_000)),
    "batch_size": (2, 65_536),
    "rate": (1e-9, 10),
    "speed": (0, 0.5),
    "time_share": (0.001, 1000),
}


def portable_name(source: str) -> str:
    return Path(source).name if Path(source).is_absolute() or source.startswith(("~", ".")) else source


def recipe_names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.toml"))


def recipe_text(recipe: str | os.PathLike[str]) -> str:
    path = _FOLDER / f"{recipe}.toml" if recipe in recipe_names() else Path(recipe)
    if not path.is_file():
        raise UsageError(f"There is no recipe or file '{recipe}'. {suggest(str(recipe), recipe_names())}")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(f"{recipe} is not UTF-8 text.") from error


def load_recipe(recipe: str | os.PathLike[str] | Mapping[str, Any], settings: Settings = ()) -> Recipe:
    """Read a built-in recipe, a TOML file or a resolved recipe, and apply `settings` (a map, or KEY=VALUE texts)."""
    name = recipe.get("name", "") if isinstance(recipe, Mapping) else os.fspath(recipe)
    try:
        plain = dict(recipe) if isinstance(recipe, Mapping) else tomllib.loads(recipe_text(name))
        members = _resolve_members(plain)
        if not isinstance(recipe, Mapping) and name not in recipe_names():
            _anchor_paths(members, Path(name).absolute().parent)
        plain |= {"members": members, "name": plain.get("name", Path(name).stem)}
        for key, value in settings.items() if isinstance(settings, Mapping) else map(_parse_setting, settings):
            _apply(plain, key, value)
        parsed = parse(Recipe, plain)
        _check(parsed)
    except UsageError:
        raise
    except ValueError as error:  # TOML errors are ValueErrors too
        raise UsageError(f"Recipe {name}: {error}") from error
    return parsed


_MEMBER_KEYS = [member.name for member in fields(MemberRecipe)]
_RECIPE_KEYS = [key.name for key in fields(Recipe)]


def _check_key(key: str, more: Iterable[str] = ()) -> None:
    if key not in _MEMBER_KEYS + _RECIPE_KEYS:
        raise ValueError(f"there is no key '{key}'. {suggest(key, [*_MEMBER_KEYS, *_RECIPE_KEYS, *more])}")


def _resolve_members(plain: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Move member keys from the top level, where they are defaults, into each member."""
    for key in plain:
        _check_key(key)
    defaults = {key: plain.pop(key) for key in _MEMBER_KEYS if key in plain}
    members = parse(dict[str, dict[str, Any]], plain.get("members", {}), "members")
    return {name: {"network": name} | defaults | member for name, member in members.items()}


def _anchor_paths(members: dict[str, dict[str, Any]], folder: Path) -> None:
    """Paths in a recipe file are relative to that file."""
    for member in members.values():
        for key in ("network", "start", "device_responses"):
            value = member.get(key)
            if isinstance(value, str) and value and (key != "network" or ".py:" in value):
                member[key] = str(folder / value) if (folder / value.partition(":")[0]).exists() else value


def _parse_setting(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise ValueError(f"the setting '{text}' is not of the form KEY=VALUE.")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key, {"true": True, "false": False}.get(value.lower(), value)  # text needs no quotation marks


def _apply(plain: dict[str, Any], key: str, value: Any) -> None:
    members = plain["members"]
    first, *rest = key.removeprefix("members.").split(".")
    if key == "members":
        names = [
            name.strip() for name in (value.split(",") if isinstance(value, str) else parse(list[str], value, key))
        ]
        for name in set(names) - members.keys():
            raise ValueError(f"there is no member '{name}'. {suggest(name, members)}")
        plain["members"] = {name: members[name] for name in names}
        return
    targets = list(members.values())
    if first in members and rest:
        targets, (first, *rest) = [members[first]], rest
    else:
        _check_key(first, members)
        if first in _RECIPE_KEYS and not rest:
            plain[first] = value
            return
    for member in targets:
        if first == "options" and rest:
            member["options"] = {**member.get("options", {}), ".".join(rest): value}
        else:
            member[".".join([first, *rest])] = value


def _check(recipe: Recipe) -> None:
    if not recipe.members:
        raise ValueError("it has no members. Add a table such as [members.vgg12].")
    for owner in (recipe, *recipe.members.values()):
        for key, value in vars(owner).items():
            if key in _RANGES and not _RANGES[key][0] <= value <= _RANGES[key][1]:
                raise ValueError(f"'{key}' must be between {_RANGES[key][0]:g} and {_RANGES[key][1]:g}, not {value:g}.")
    for name, member in recipe.members.items():
        if not PLAIN_NAME.fullmatch(name) or "." in name or name == "ensemble":
            raise ValueError(f"'{name}' cannot name a member. Use letters, digits, - and _, and not 'ensemble'.")
        if member.min_window_s > member.max_window_s:
            raise ValueError(f"min_window_s of '{name}' is more than its max_window_s.")
        if len(member.noise_db) not in (0, 2):
            raise ValueError(f"noise_db of '{name}' must be [] or a range such as [20, 60].")
        if min(member.penalties, default=0) <= 0:
            raise ValueError(f"penalties of '{name}' must be a list of numbers above 0.")
        if ":" in member.network and member.start:
            raise ValueError(f"'{name}' is your own class, so it must load its own start weights. Remove its 'start'.")
        if member.frozen and (member.precision != "auto" or member.most_bytes or member.most_macs):
            raise ValueError(f"'{name}' is frozen, so it cannot have a precision, most_bytes or most_macs.")
        member.normalise &= member.network != "onnx"  # the file gets the sound as it is
        if member.network == "onnx" and not member.frozen:
            raise ValueError(f"'{name}' is an ONNX file, which cannot be trained. Set frozen = true.")
