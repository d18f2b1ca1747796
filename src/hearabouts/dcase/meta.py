"""A system's meta.yaml, from its model, its results and the entry file."""

from collections.abc import Iterable
from typing import Any

import yaml

from hearabouts.dcase import rules
from hearabouts.dcase.entry import Entry
from hearabouts.errors import some
from hearabouts.inference.model import Model
from hearabouts.model.card import Card
from hearabouts.progress import log
from hearabouts.schema import to_plain
from hearabouts.text import one_line

_AUGMENTATION = {
    "gain_db": "random gain",
    "noise_db": "added noise",
    "speed": "speed change",
    "mixup_alpha": "mixup",
    "device_share": "device impulse responses",
    "masks": "SpecAugment",
    "mixstyle_share": "Freq-MixStyle",
}


def meta_text(model: Model, entry: Entry, number: int, results: rules.Development, notes: list[str]) -> str:
    """`number` counts the entry's systems from 1. The notes on the results become comments."""
    own, label = entry.systems[number - 1], rules.label_of(entry.label, number)
    name = own.name or one_line(model.path.resolve().name)
    description: dict[str, Any] = _describe(model.card) | own.description
    if not model.card.recipe and description["data_augmentation"] is None:
        log.warning("%s does not record its augmentation. Give it as description.data_augmentation.", name)
    external = own.external_datasets
    if external is None:
        starts = model.card.starts
        external = [rules.ExternalDataset(start) for start in starts]
        if starts:
            log.warning("%s started from %s. Name the data behind that in external_datasets.", name, some(starts))
    meta = rules.Meta(
        rules.Submission(label, name, own.abbreviation or name[: rules.LONGEST_ABBREVIATION], entry.authors),
        rules.System(
            rules.Description(**description),
            rules.Complexity(sum(member.parameters for member in model.card.members)),
            external,
            entry.source_code,
        ),
        rules.Results(results),
    )
    comments = "".join(f"# {one_line(note)}\n" for note in notes)
    return comments + yaml.safe_dump(to_plain(meta), sort_keys=False, allow_unicode=True)


def _describe(card: Card) -> dict[str, Any]:
    recipes = [card.recipe.get("members", {}).get(member.name, {}) for member in card.members]
    frozen = [member.network for member, recipe in zip(card.members, recipes, strict=True) if recipe.get("frozen")]
    augmented = [recipe for recipe in recipes if not recipe.get("frozen") or recipe["views"]]
    augmentations = [name for key, name in _AUGMENTATION.items() if any(recipe.get(key) for recipe in augmented)]
    features = ["log-mel energies" if m.front_end == "spectrogram" else "raw waveform" for m in card.members]
    methods = [member.network for member in card.members]
    if len(card.members) > 1:
        methods.append("ensemble")
    return {
        "input_sampling_rate": f"{card.sample_rate / 1000:g}kHz",
        "acoustic_features": _listed(features),
        "embeddings": _listed(frozen),
        "data_augmentation": _listed(augmentations),
        "machine_learning_method": _listed(methods),
        "ensemble_method_subsystem_count": len(card.members),
        "decision_making": _listed("average" if each.rule == "mean" else "geometric mean" for each in card.ensemble),
        "external_data_usage": "pre-trained model" if card.starts else None,
    }


def _listed(words: Iterable[str]) -> str | None:
    return ", ".join(dict.fromkeys(words)) or None
