"""Reading and writing a model folder's card, and reading its files. Damage is an error that names the file."""

import json
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from hearabouts.errors import HearaboutsError
from hearabouts.model.card import FORMAT_VERSION, PLAIN_NAME, Card, FileRecord
from hearabouts.model.migrations import migrate
from hearabouts.schema import parse, to_plain
from hearabouts.storage import work_folder_of, write_bytes

CARD = "model.json"
EPOCHS = "epochs.csv"


def write_card(card: Card, folder: Path) -> Card:
    """Write the card beside its members' files, with the record of each. Gives the card as it was written."""
    names = [name for member in card.members for name in member.files]
    files = {name: card.files.get(name) or FileRecord.of_file(folder / name) for name in names}
    card = replace(card, files=files)
    write_bytes(folder / CARD, json.dumps(to_plain(card), indent=1, allow_nan=False).encode(), b"\n")
    return card


def read_card(folder: Path) -> Card:
    """The card of a model whose files are all there, at their sizes."""
    card = parse_card(folder)
    for name, file in card.files.items():
        if not (folder / name).is_file():
            raise damaged(folder, f"{name} is missing.")
        if (folder / name).stat().st_size != file.bytes:
            raise damaged(folder, f"{name} is not of the size that it was written with.")
    return card


def parse_card(folder: Path) -> Card:
    """The card alone, in whatever state the other files are."""
    if not (folder / CARD).is_file():
        raise HearaboutsError(_why_no_model(folder))
    try:
        plain = parse(dict[str, Any], json.loads((folder / CARD).read_bytes()), CARD)
        version = parse(int, plain.get("format_version"), "format_version")
        if version > FORMAT_VERSION:
            raise HearaboutsError(
                f"The model {folder} has format version {version}, from a newer Hearabouts than this one, "
                f"which reads up to version {FORMAT_VERSION}. Upgrade Hearabouts."
            )
        card = parse(Card, migrate(plain))
        _check(card)
    except KeyError as error:
        raise damaged(folder, f"in {CARD}, the key {error} is missing.") from error
    except (ValueError, TypeError, AttributeError) as error:
        raise damaged(folder, f"in {CARD}, {str(error).rstrip('.')}.") from error
    return card


def read_file(card: Card, folder: Path, name: str) -> bytes:
    """The checked content of one of the model's files. Libraries get it as bytes, as some cannot open every path."""
    return checked_path(card, folder, name).read_bytes()


def checked_path(card: Card, folder: Path, name: str) -> Path:
    if FileRecord.of_file(folder / name) != card.files[name]:
        raise damaged(folder, f"{name} has changed since it was written.")
    return folder / name


def damaged(folder: Path, reason: str) -> HearaboutsError:
    return HearaboutsError(f"The model {folder} is damaged: {reason} Copy it again from its source, or train it anew.")


def _why_no_model(folder: Path) -> str:
    if folder.name and work_folder_of(folder).is_dir():
        return f"The training of {folder} has not finished. Let it end, or continue it with --resume."
    if folder.suffix == ".onnx" and folder.is_file():
        return f"{folder} is not a model folder. Give the one that it was exported from."
    if folder.exists():
        return f"{folder} is not a model folder: it has no {CARD}."
    return f"There is no model {folder}."


def _check(card: Card) -> None:
    if len(set(card.labels)) < len(card.labels):
        raise ValueError("a label stands twice")
    if len(card.search.thresholds) != len(card.labels):
        raise ValueError("the thresholds do not fit the labels")
    for ensemble in card.ensemble:
        has_head = any(member.presence for member in ensemble.members)
        if ensemble.gate and not (has_head and len(ensemble.gate.floors) == len(card.labels)):
            raise ValueError("the gate does not fit the labels or the members")
    if not all(map(PLAIN_NAME.fullmatch, card.files)):
        raise ValueError("a file lies outside the folder")
    for member in card.members:
        is_sound = (
            PLAIN_NAME.fullmatch(member.name)
            and member.min_window_s <= member.max_window_s
            and "float32" in member.precisions
            and card.files.keys() >= set(member.files)
            and len(member.probe_logits) == len(card.labels)
        )
        if not is_sound:
            raise ValueError(f"the member '{member.name}' does not fit the labels or the files")
