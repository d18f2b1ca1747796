"""Which recipe a run uses: the one that the user named, that of the `--init` model, or the default."""

from typing import Any

from hearabouts.errors import UsageError
from hearabouts.inference.model import Model
from hearabouts.model.card import is_users_class
from hearabouts.progress import log
from hearabouts.storage import PathLike, as_path
from hearabouts.training.recipes.loading import DEFAULT, LoadedRecipe, Settings, load_recipe


def choose_recipe(named: PathLike | None, settings: Settings, init: Model | None) -> LoadedRecipe:
    if init is None:
        return load_recipe(named or DEFAULT, settings)
    return load_recipe(named or _recipe_of(init), settings, default_rate=init.sample_rate)


def _recipe_of(init: Model) -> dict[str, Any]:
    recipe = init.card.recipe
    if not recipe:
        raise UsageError(f"{init.path} has no recipe of its own. Give one with --recipe.")
    kept = {member.name for member in init.card.members}
    members = {name: dict(member) for name, member in recipe["members"].items() if name in kept}
    for name, member in members.items():
        if is_users_class(member["network"]):
            raise UsageError(
                f"The member '{name}' of {init.path} is the class {member['network']}. A model folder never makes "
                "Hearabouts import code: if you trust that class, name it in a recipe and give that with --recipe."
            )
        # A model records no absolute path, so the folder may not be found from here.
        if member["device_responses"] and not as_path(member["device_responses"]).exists():
            log.warning(
                "'%s' was trained with the device responses '%s', which are not here. "
                "Only generated ones are used, unless you give --set device_responses=FOLDER.",
                *(name, member["device_responses"]),
            )
            member["device_responses"] = ""
    return {**recipe, "members": members, "select_on": "validation"}
