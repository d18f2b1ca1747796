import re
from pathlib import Path

import pytest

from hearabouts.errors import UsageError
from hearabouts.training.recipes import loading
from hearabouts.training.recipes.loading import recipe_names
from hearabouts.training.recipes.schema import MemberRecipe, Recipe


def load_recipe(*arguments):
    return loading.load_recipe(*arguments).recipe


@pytest.mark.parametrize("name", recipe_names())
def test_a_printed_recipe_is_that_recipe(name, run, tmp_path):
    (tmp_path / f"{name}.toml").write_text(run("recipe", name)[1])
    assert load_recipe(tmp_path / f"{name}.toml") == load_recipe(name) == load_recipe(load_recipe(name).portable())


def test_paper_has_the_reports_settings():
    found = [
        (m.crop_s, m.rate, m.rate_decay, m.weight_decay, m.dropout, m.mixup_alpha, m.masks)
        for m in load_recipe("paper").members.values()
    ]
    assert found == [
        (1, 1e-4, 0.01, 2e-4, 0.25, 0.1, 0),
        (1, 1e-4, 0.001, 1e-6, 0.2, 0.1, 0),
        (5, 1e-3, 0.001, 1e-6, 0.2, 0, 2),
    ]


def test_settings_reach_all_members_or_one():
    recipe = load_recipe(
        "paper",
        ["rate=0.5", "members.vgg12.epochs=3", "aclnet.options.width=0.5", "members=aclnet,vgg12", "select_on=test"],
    )
    assert [(m.rate, m.epochs, m.options) for m in recipe.members.values()] == [
        (0.5, 200, {"width": 0.5}),
        (0.5, 3, {}),
    ]
    assert recipe.select_on == "test"


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("epoch=3", "Did you mean 'epochs'"),
        ("vgg12.drop_out=0.1", "Did you mean 'dropout'"),
        ("vg12.epochs=3", "Did you mean 'vgg12'"),
        ("epochs=many", "whole number"),
        ("epochs=0", "between 1 and"),
        ("rate=nan", "must be a number"),
        ("select_on=tset", "Did you mean 'test'"),
        ("epochs", "KEY=VALUE"),
    ],
)
def test_a_wrong_setting_says_what_is_right(setting, message):
    with pytest.raises(UsageError, match=message):
        load_recipe("paper", [setting])


def test_an_unknown_key_in_a_file_suggests_the_right_one(tmp_path):
    (tmp_path / "r.toml").write_text("[members.vgg12]\nweight_decy = 0.1\n")
    with pytest.raises(UsageError, match=r"r.toml.*members.vgg12.weight_decy.*'weight_decay'"):
        load_recipe(tmp_path / "r.toml")


def test_the_docs_explain_every_key():
    documented = set(re.findall(r"`(\w+)`", (Path(__file__).parents[1] / "docs/recipes.md").read_text()))
    assert {*Recipe.__struct_fields__, *MemberRecipe.__struct_fields__} <= documented


def test_the_docs_example_is_a_recipe(tmp_path):
    (example,) = re.findall(
        r"```toml\n(.*?)```", (Path(__file__).parents[1] / "docs/recipes.md").read_text(), re.DOTALL
    )
    (tmp_path / "r.toml").write_text(example)
    members = load_recipe(tmp_path / "r.toml").members
    assert (len(members), members["vgg12"].crop_s, members["whisper"].crop_s) == (6, 2.5, 5)
