"""Options that several commands share."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from hearabouts.progress import log

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


class _UserPath(click.Path):
    """A shell leaves `~` as it is in quotes and after `=`."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        from hearabouts.storage import as_path

        return super().convert(as_path(value), param, ctx)


PATH = _UserPath(path_type=Path)


def together(*decorators: Decorator) -> Decorator:
    def apply(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def note_no_effect(name: str, reason: str) -> None:
    """Say that an option of the running command does nothing, if the user typed it. `name` is its parameter."""
    context = click.get_current_context()
    if context.get_parameter_source(name) is ParameterSource.COMMANDLINE:
        option = next(param for param in context.command.params if param.name == name)
        log.warning("%s has no effect %s.", option.opts[-1], reason)


def overwrite(text: str) -> Decorator:
    return click.option("--overwrite", is_flag=True, help=text)


def _one_or_list(context: click.Context, param: click.Parameter, paths: tuple[Path, ...]) -> Path | list[Path]:
    return paths[0] if len(paths) == 1 else list(paths)


def _as_typed(context: click.Context, param: click.Parameter, names: tuple[str, ...]) -> list[str]:
    """Rows name a recording as the user did, which a Path would not keep: it drops a leading `./`."""
    return list(map(os.path.expanduser, names))


def _parse_thresholds(
    context: click.Context, param: click.Parameter, texts: tuple[str, ...]
) -> dict[str | None, float]:
    from hearabouts.inference.thresholds import parse_thresholds

    return parse_thresholds(texts)


only = click.option("--only", multiple=True, metavar="LABEL", help="Look only for this class. Repeatable.")
threshold = click.option(
    "--threshold",
    multiple=True,
    metavar="[LABEL=]X",
    callback=_parse_thresholds,
    help="The score that an event needs, for all classes or for one. Default: the model's own. Repeatable.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
by_member = click.option("--by-member", is_flag=True, help="Also show each member's result.")
per_clip = click.option("--per-clip", type=PATH, metavar="FILE.csv", help="Write each test clip's label and scores.")
overwrite_results = overwrite("Replace existing files. Unedited results of earlier runs are replaced without this.")
recordings = click.argument("paths", nargs=-1, required=True, metavar="PATH...", callback=_as_typed)

data = together(
    click.argument("data", type=PATH, nargs=-1, required=True, metavar="DATA...", callback=_one_or_list),
    click.option(
        "--column",
        "columns",
        multiple=True,
        metavar="ROLE=NAME",
        help="Say which column of a table has a role, as in label=Species. Repeatable.",
    ),
)

model = together(
    click.argument("model", type=PATH),
    click.option(
        "--precision",
        type=click.Choice(["auto", "float32", "bfloat16", "int8"]),
        default="auto",
        help="The numeric precision. Default: auto, the fastest that passed its checks for each member.",
    ),
    click.option(
        "--engine",
        type=click.Choice(["onnxruntime", "openvino", "cuda"]),
        help="The inference runtime. Default: the fastest one installed.",
    ),
)

training = together(
    data,
    click.option(
        "--recipe",
        metavar="NAME|FILE.toml",
        help="What to train: a name that `hearabouts recipe` lists, or a file. Default: quick.",
    ),
    click.option(
        "--set",
        "settings",
        multiple=True,
        metavar="KEY=VALUE",
        help="Change a key of the recipe, as in epochs=20 or vgg12.rate=3e-4. Repeatable.",
    ),
    click.option("--minutes", type=float, help="Shorten or lengthen training to this time, saving included."),
    click.option("--init", type=PATH, metavar="MODEL", help="Fine-tune this model's members under new classifiers."),
    click.option("--seed", type=int, default=0, show_default=True, help="The seed of the splits and the training."),
    click.option("--device", metavar="D", help="Train on cpu, cuda, cuda:N or mps. Default: a GPU if there is one."),
)
