"""`model.json`: all that a model folder says about itself."""

import json
import re
import zlib
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from hearabouts.audio import SAMPLE_RATE
from hearabouts.errors import HearaboutsError
from hearabouts.schema import parse

FORMAT_VERSION = 1
CARD = "model.json"
PLAIN_NAME = re.compile(r"[A-Za-z0-9][\w.-]*", re.ASCII)

Rule = Literal["mean", "log"]  # average probabilities, or their logarithms, over windows and members


@dataclass
class File:
    bytes: int
    crc32: int

    @classmethod
    def of(cls, path: Path) -> "File":
        checksum = 0
        with path.open("rb") as file:
            while chunk := file.read(1 << 20):
                checksum = zlib.crc32(chunk, checksum)
        return cls(path.stat().st_size, checksum)


@dataclass
class Form:
    """A member's graph at one precision."""

    file: str
    score_shift: float = 0.0  # how far its scores moved from float32's on the user's audio
    probe_tolerance: float = 0.0  # how far its logits may be from `probe_logits` on another processor


@dataclass
class Member:
    name: str
    network: str
    min_window_s: float
    max_window_s: float
    embedding_size: int = 0
    parameters: int = 0
    weight: float = 1.0
    temperature: float = 1.0
    offset: float = 0.0  # added to the logits of a multi-label model
    precisions: dict[str, Form] = field(default_factory=dict)
    probe_logits: list[float] = field(default_factory=list)
    front: str = ""  # a digest of the front end: members with the same one compute it once
    batches: bool = True  # false for a graph that takes one window at a time
    weights: str = ""
    reference: str = ""  # the file that describes its training clips, for `unsure`
    epoch: int | None = None
    start: str = ""  # where its start weights came from; empty for random ones
    start_licence: str = ""

    @property
    def has_spectrogram(self) -> bool:
        """Whether its front end is a fixed one. Of the user's own network, nothing is known."""
        return self.network not in ("aclnet", "aclresnet50", "onnx") and ":" not in self.network

    @property
    def window(self) -> tuple[int, int]:
        return round(self.min_window_s * SAMPLE_RATE), round(self.max_window_s * SAMPLE_RATE)


@dataclass
class Team:
    """Members that were trained together, and the rule that combines them. A model averages its teams' scores."""

    members: list[Member]
    rule: Rule = "mean"
    temperature: float = 1.0
    offset: float = 0.0
    # Familiarity is these weights times its signals, less the threshold. Under zero, a sound is `unsure`.
    familiarity_weights: list[float] = field(default_factory=list)
    familiarity_threshold: float = 0.0


@dataclass
class Seen:
    """Fingerprints, separated by spaces: one long string loads much faster than a list."""

    clips: str = ""
    groups: str = ""
    selected_on_test: str = ""

    @classmethod
    def union(cls, parts: Iterable["Seen"]) -> "Seen":
        columns = zip(*(asdict(part).values() for part in parts), strict=True)
        return cls(*(" ".join(sorted(set(" ".join(column).split()))) for column in columns))


@dataclass
class Card:
    labels: list[str]
    multi_label: bool
    ensemble: list[Team]
    format_version: int = FORMAT_VERSION
    sample_rate: int = SAMPLE_RATE
    caveats: list[str] = field(default_factory=list)  # they stand beside every figure for this model
    devices: list[str] = field(default_factory=list)  # the recording devices that it was trained on
    training: dict[str, Any] = field(default_factory=dict)
    recipe: dict[str, Any] = field(default_factory=dict)
    seed: int | None = None
    versions: dict[str, str] = field(default_factory=dict)
    files: dict[str, File] = field(default_factory=dict)
    seen: Seen = field(default_factory=Seen)

    @property
    def members(self) -> list[Member]:
        return [member for team in self.ensemble for member in team.members]

    @property
    def starts(self) -> list[str]:
        """The start weights of its members and of its teachers."""
        own = (member.start for member in self.members if member.start)
        return list(dict.fromkeys([*own, *self.training.get("teacher_starts", [])]))


def files_of(member: Member) -> list[str]:
    return sorted({member.weights, member.reference, *(form.file for form in member.precisions.values())} - {""})


def write_card(card: Card, folder: Path) -> None:
    """Describe the members' files, which must be in `folder` already, and write the card beside them."""
    names = [name for member in card.members for name in files_of(member)]
    card.files = {name: card.files.get(name) or File.of(folder / name) for name in names}
    (folder / CARD).write_text(json.dumps(asdict(card), indent=1, allow_nan=False) + "\n", encoding="utf-8")


def damaged(folder: Path, reason: str) -> HearaboutsError:
    return HearaboutsError(f"The model {folder} is damaged: {reason} Copy it again from its source, or train it anew.")


def read_card(folder: Path) -> Card:
    if not (folder / CARD).is_file():
        if folder.name and folder.with_name(folder.name + ".partial").is_dir():
            raise HearaboutsError(f"The training of {folder} has not finished. Let it end, or go on with --resume.")
        if folder.suffix == ".onnx" and folder.is_file():
            raise HearaboutsError(f"{folder} is not a model folder. Give the one that it was exported from.")
        raise HearaboutsError(
            f"{folder} is not a model folder: it has no {CARD}." if folder.exists() else f"There is no model {folder}."
        )
    try:
        plain = json.loads((folder / CARD).read_bytes())
        version = parse(int, parse(dict[str, Any], plain, CARD).get("format_version"), "format_version")
        if version > FORMAT_VERSION:
            raise HearaboutsError(
                f"The model {folder} has format version {version}, from a newer Hearabouts than this one, "
                f"which reads up to version {FORMAT_VERSION}. Upgrade Hearabouts."
            )
        card = parse(Card, plain)
        _check(card)
    except ValueError as error:
        raise damaged(folder, f"in {CARD}, {str(error).rstrip('.')}.") from error
    for name, file in card.files.items():
        if not (folder / name).is_file():
            raise damaged(folder, f"{name} is missing.")
        if (folder / name).stat().st_size != file.bytes:
            raise damaged(folder, f"{name} is not of the size that it was written with.")
    return card


def verified(card: Card, folder: Path, name: str) -> Path:
    """The path of one of the model's files, after checking its content."""
    if File.of(folder / name) != card.files[name]:
        raise damaged(folder, f"{name} has changed since it was written.")
    return folder / name


def _check(card: Card) -> None:
    if not card.ensemble or not all(team.members and team.temperature > 0 for team in card.ensemble):
        raise ValueError("the ensemble is empty")
    if card.sample_rate != SAMPLE_RATE or len(set(card.labels)) < len(card.labels):
        raise ValueError("the sample rate or the labels are wrong")
    if not all(map(PLAIN_NAME.fullmatch, card.files)):
        raise ValueError("a file lies outside the folder")
    for member in card.members:
        numbers = 0 < member.min_window_s <= member.max_window_s <= 60 and member.weight > 0 and member.temperature > 0
        files = "float32" in member.precisions and card.files.keys() >= set(files_of(member))
        if not (numbers and files and PLAIN_NAME.fullmatch(member.name)) or len(member.probe_logits) != len(
            card.labels
        ):
            raise ValueError(f"the member '{member.name}' does not fit the labels or the files")
