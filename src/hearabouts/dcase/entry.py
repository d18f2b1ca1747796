"""The entry file: what only the authors can say about their submission."""

import re
import tomllib
import unicodedata
from dataclasses import dataclass, field, fields
from pathlib import Path

from hearabouts.dcase.rules import LONGEST_ABBREVIATION, TEAM, Author, Description, ExternalDataset
from hearabouts.errors import UsageError, suggest
from hearabouts.schema import parse

_DESCRIBED = [key.name for key in fields(Description) if key.type is not int]


@dataclass
class SystemEntry:
    name: str = ""
    abbreviation: str = ""
    description: dict[str, str] = field(default_factory=dict)  # replaces what the model says of itself
    external_datasets: list[ExternalDataset] | None = None


@dataclass
class Entry:
    authors: list[Author]
    label: str = ""  # Lastname_Institute
    source_code: str | None = None
    systems: list[SystemEntry] = field(default_factory=list)


def read_entry(path: Path, models: int) -> Entry:
    """An entry with its label, one corresponding author, and a system for each model."""
    try:
        entry = parse(Entry, tomllib.loads(path.read_text(encoding="utf-8-sig")))
        _settle_authors(entry)
        _settle_systems(entry, models)
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text.") from error
    except ValueError as error:  # TOML errors are ValueErrors too
        raise UsageError(f"{path}: {error}") from error
    return entry


def _settle_authors(entry: Entry) -> None:
    for number, author in enumerate(entry.authors, 1):
        place = author.affiliation
        if not all(map(str.strip, (author.lastname, author.firstname, place.institute, place.abbreviation))):
            raise ValueError(f"author {number} has an empty name or affiliation.")
        if "@" not in author.email:
            raise ValueError(f"the email of author {number}, '{author.email}', is not an address.")
    marked = [author for author in entry.authors if author.corresponding] or entry.authors[:1]
    if len(marked) != 1:
        raise ValueError("it needs authors, of whom only one is corresponding.")
    (contact,) = marked
    contact.corresponding = True
    entry.label = entry.label or f"{_plain(contact.lastname)}_{_plain(contact.affiliation.abbreviation)}"
    if not TEAM.fullmatch(entry.label):
        raise ValueError(
            f"'{entry.label}' cannot start a label. Put label = \"Lastname_Institute\" at the top of the file, "
            "with only A to Z, digits and - on either side of the _."
        )


def _settle_systems(entry: Entry, models: int) -> None:
    entry.systems = entry.systems or [SystemEntry() for _ in range(models)]
    if len(entry.systems) != models:
        raise ValueError(f"it needs a [[systems]] table for each model, and has {len(entry.systems)} for {models}.")
    for system in entry.systems:
        if len(system.abbreviation) > LONGEST_ABBREVIATION:
            raise ValueError(f"the abbreviation '{system.abbreviation}' has over {LONGEST_ABBREVIATION} characters.")
        for key in system.description.keys() - _DESCRIBED:
            raise ValueError(f"there is no key 'systems.description.{key}'. {suggest(key, _DESCRIBED)}")


def _plain(name: str) -> str:
    """Without accents, spaces and punctuation. Other letters stay, to be refused rather than lost."""
    return re.sub(r"[^\w-]|_", "", unicodedata.normalize("NFKD", name))
