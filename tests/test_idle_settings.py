"""Settings that do nothing are named."""

import pytest
import torch

from hearabouts.data.clips import Classes, Dataset
from hearabouts.labelling import SINGLE_LABEL
from hearabouts.training.experiment import Experiment
from hearabouts.training.hardware import Hardware
from hearabouts.training.idle_settings import idle_settings
from hearabouts.training.member_plan import MemberPlan
from hearabouts.training.recipes.loading import load_recipe, recipe_names, recipe_text
from hearabouts.training.request import Request


def notes(recipe, *settings):
    loaded, classes = load_recipe(recipe, settings), Classes(("a", "b"), SINGLE_LABEL)
    members = {name: MemberPlan(name, member, classes, 16_000, 0) for name, member in loaded.recipe.members.items()}
    experiment = Experiment(loaded.recipe, classes, members, 0, Hardware(torch.device("cpu"), False))
    request = Request(Dataset(None, "table", []), loaded.recipe, given_keys=loaded.given)
    return idle_settings(request, experiment, saves_model=True)


@pytest.mark.parametrize(
    ("recipe", "setting", "reason"),
    [
        ("quick", "epochs=50", "a frozen member is not trained"),
        ("quick", "gain_db=6", "every window is brought to one level"),
        ("broad", "pitch.label_smoothing=0.1", "a frozen member is not trained"),
        ("quick", "keep_checkpoints=2", "all members are frozen, so there are no checkpoints"),
        ("paper", "views=3", "it is for frozen members"),
        ("paper", "vgg12.gain_db=6", "every window is brought to one level"),
        ("paper", "device_responses=mine", "device_share is 0"),
        ("tiny", "teacher_share=0.5", "there is no --teacher"),
        ("tiny", "rate_decay=0.1", "it is for schedule = 'decay'"),
    ],
)
def test_a_setting_without_effect_is_named_with_the_reason(recipe, setting, reason):
    (note,) = notes(recipe, setting)
    assert note.startswith(f"The setting {setting.partition('=')[0]} has no effect: {reason}")


@pytest.mark.parametrize(
    ("recipe", "setting"), [("quick", "speed=0.2"), ("paper", "gain_db=3"), ("paper", "epochs=3"), ("tiny", "masks=2")]
)
def test_a_setting_that_acts_on_some_member_gets_no_note(recipe, setting):
    assert notes(recipe, setting) == []


@pytest.mark.parametrize("name", recipe_names())
def test_a_copy_of_a_built_in_recipe_has_no_idle_key(name, tmp_path):
    (tmp_path / "r.toml").write_text(recipe_text(name))
    assert notes(tmp_path / "r.toml") == []


def test_an_idle_key_in_a_file_is_named(tmp_path):
    (tmp_path / "r.toml").write_text(recipe_text("quick") + "epochs = 5\n")
    (note,) = notes(tmp_path / "r.toml")
    assert "efficientat.epochs has no effect" in note


def test_train_and_crossval_show_such_notes(data, frozen_recipe, tmp_path, run):
    how = ("--recipe", frozen_recipe, "--set", "members=two", "--set", "epochs=5", "--set", "faster_forms=false")
    assert "Note: The setting epochs has no effect" in run("train", data, "-o", tmp_path / "m", *how)[2]
    assert "faster_forms has no effect: crossval saves no model" in run("crossval", data, *how)[2]
