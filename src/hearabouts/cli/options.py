"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
PATH = click.Path(path_type=Path)


def together(*decorators: Decorator) -> Decorator:
    def apply(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
overwrite = click.option("--overwrite", is_flag=True, help="Replace an existing model of that name.")
per_clip = click.option("--per-clip", type=PATH, metavar="FILE.csv", help="Write each test clip's truth and scores.")
report = click.option("--report", type=PATH, metavar="FILE.html", help="Write a report with pictures and sound.")
every = click.option("--every", "every_s", type=float, metavar="SECONDS", help="Give a row for each stretch this long.")
cluster = click.option("--cluster", metavar="ADDRESS", help="Do the work on this Dask scheduler's workers.")

model = together(
    click.argument("model", type=PATH),
    click.option(
        "--precision",
        type=click.Choice(["auto", "float32", "bfloat16", "int8"]),
        default="auto",
        help="auto runs each member's fastest checked form; float32 is the reference.",
    ),
    click.option(
        "--engine", type=click.Choice(["onnxruntime", "openvino", "cuda"]), help="Default: the fastest one installed."
    ),
)

fitting = together(
    click.argument("data", type=PATH),
    click.option(
        "--recipe", metavar="NAME|FILE.toml", help="quick (the default), paper, best, audioset, tiny, or a file."
    ),
    click.option(
        "--set", "settings", multiple=True, metavar="KEY=VALUE", help="Change the recipe: epochs=20, vgg12.rate=3e-4."
    ),
    click.option("--minutes", type=float, help="Fit the schedules to this wall time, saving included."),
    click.option("--init", type=PATH, metavar="MODEL", help="Fine-tune this model's members under new classifiers."),
    click.option("--seed", type=int, default=0, show_default=True, help="For the splits and the training."),
    click.option("--device", metavar="D", help="cpu, cuda, cuda:N or mps. Default: a GPU if there is one."),
)
