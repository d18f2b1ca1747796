"""A model's figures on the development set's test split."""

import os
from collections.abc import Mapping
from typing import Any

from hearabouts.data.splits import OWN_SPLIT
from hearabouts.dcase.rules import DEVICES, SCENES, Development, Result
from hearabouts.errors import HearaboutsError, some
from hearabouts.evaluation.evaluate import evaluate
from hearabouts.inference.model import Model

_TEST_CLIPS = (2968, 2970)  # copies of the official list differ


def development_figures(model: Model, development: str | os.PathLike[str] | None) -> tuple[Development, list[str]]:
    """The figures, and what must be said beside them.

    They are measured on `development` if it is given. Otherwise, and for a refitted model, which has seen the test
    clips, they are those that its training ended with.
    """
    if development is None or model.card.training.get("refit"):
        plain = model.card.training.get("test")
        advice = "Train it there, from models that have not seen the test clips"
        advice += "." if model.card.training.get("refit") else ", or name that set with --development."
    else:
        plain = evaluate(model, development).to_dict()
        advice = "Give that set, complete, and a model that has not seen its test clips."
    if lack := _lack(plain):
        raise HearaboutsError(f"{model.path} has no figures for TAU 2020's development set: {lack}. {advice}")
    assert plain
    notes = list(plain["caveats"])
    if plain["clips"] not in _TEST_CLIPS:
        notes.append(f"The figures are from {plain['clips']:,} clips. The official test split has {_TEST_CLIPS[0]:,}.")
    by_class = {scene: _result(plain["by_class"][scene]) for scene in SCENES}
    by_device = {device: _result(plain["by_device"][device]) for device in DEVICES}
    return Development(_result(plain), by_class, by_device), notes


def _lack(plain: Mapping[str, Any] | None) -> str:
    if not plain:
        return "it holds none"
    if plain["split"] != OWN_SPLIT:
        return f"its test clips are not the official ones, but {plain['split']}"
    if seen := plain["left_out"].get("seen"):
        return f"it has seen {seen:,} of the test clips"
    absent = [scene for scene in SCENES if scene not in plain["by_class"]]
    absent += [f"device {device}" for device in DEVICES if device not in plain["by_device"]]
    return f"there are no test clips of {some(absent, 10)}" if absent else ""


def _result(row: Mapping[str, Any]) -> Result:
    return Result(round(100 * row["macro_accuracy"], 2), round(row["log_loss"], 4))
