"""The entry file: what only the authors can say about their submission."""

import re
import tomllib
import unicodedata
from pathlib import Path

from msgspec import field
from msgspec.structs import fields, replace

from hearabouts.dcase.rules import LONGEST_ABBREVIATION, TEAM, Author, Description, ExternalDataset, Table
from hearabouts.errors import UsageError, suggest
from hearabouts.schema import parse

_DESCRIBED = [key.name for key in fields(Description) if key.type is not int]


class SystemEntry(Table, frozen=True):
    name: str = ""
    abbreviation: str = ""
    description: dict[str, str] = field(default_factory=dict)  # replaces what the model says of itself
    external_datasets: list[ExternalDataset] | None = None


class Entry(Table, frozen=True):
    authors: list[Author]
    label: str = ""  # Lastname_Institute
    source_code: str | None = None
    systems: list[SystemEntry] = field(default_factory=list)


def read_entry(path: Path, models: int) -> Entry:
    """An entry with its label, one corresponding author, and a system for each model."""
    try:
        entry = parse(Entry, tomllib.loads(path.read_text(encoding="utf-8-sig")))
        contact = _corresponding_author(entry.authors)
        return replace(
            entry,
            authors=[replace(author, corresponding=author is contact) for author in entry.authors],
            label=_label(entry.label, contact),
            systems=_systems(entry.systems, models),
        )
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text.") from error
    except ValueError as error:  # TOML errors are ValueErrors too
        raise UsageError(f"{path}: {error}") from error


def _corresponding_author(authors: list[Author]) -> Author:
    """The one who is marked, or else the first. All authors are checked on the way."""
    for number, author in enumerate(authors, 1):
        place = author.affiliation
        if not all(map(str.strip, (author.lastname, author.firstname, place.institute, place.abbreviation))):
            raise ValueError(f"author {number} has an empty name or affiliation.")
        if "@" not in author.email:
            raise ValueError(f"the email of author {number}, '{author.email}', is not an address.")
    marked = [author for author in authors if author.corresponding] or authors[:1]
    if len(marked) != 1:
        raise ValueError("it needs authors, of whom only one is corresponding.")
    return marked[0]


def _label(given: str, contact: Author) -> str:
    label = given or f"{_plain(contact.lastname)}_{_plain(contact.affiliation.abbreviation)}"
    if not TEAM.fullmatch(label):
        raise ValueError(
            f"'{label}' cannot start a label. Put label = \"Lastname_Institute\" at the top of the file, "
            "with only A to Z, digits and - on either side of the _."
        )
    return label


def _systems(given: list[SystemEntry], models: int) -> list[SystemEntry]:
    systems = given or [SystemEntry()] * models
    if len(systems) != models:
        raise ValueError(f"it needs a [[systems]] table for each model, and has {len(systems)} for {models}.")
    for system in systems:
        if len(system.abbreviation) > LONGEST_ABBREVIATION:
            raise ValueError(f"the abbreviation '{system.abbreviation}' has over {LONGEST_ABBREVIATION} characters.")
        if unknown := [key for key in system.description if key not in _DESCRIBED]:
            raise ValueError(f"there is no key 'systems.description.{unknown[0]}'. {suggest(unknown[0], _DESCRIBED)}")
    return systems


def _plain(name: str) -> str:
    """Without accents, spaces and punctuation. Other letters stay, to be refused rather than lost."""
    return re.sub(r"[^\w-]|_", "", unicodedata.normalize("NFKD", name))
