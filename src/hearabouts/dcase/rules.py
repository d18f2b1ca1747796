"""What a package must hold, and the check of a written one."""

import csv
import math
import re
import zipfile
from pathlib import Path, PurePosixPath
from typing import Any

import yaml
from msgspec import Struct

from hearabouts.errors import HearaboutsError, some
from hearabouts.schema import parse

CLIPS = 11_880
MOST_SYSTEMS = 4
LONGEST_ABBREVIATION = 10
DEVICES = ("a", "b", "c", "s1", "s2", "s3", "s4", "s5", "s6")
SCENES = (
    "airport",
    "bus",
    "metro",
    "metro_station",
    "park",
    "public_square",
    "shopping_mall",
    "street_pedestrian",
    "street_traffic",
    "tram",
)
HEADER = ["filename", "scene_label", *SCENES]
TEAM = re.compile(r"[A-Za-z0-9-]+_[A-Za-z0-9-]+")  # Lastname_Institute


class Table(Struct, frozen=True, forbid_unknown_fields=True):
    """A table of the entry file or of meta.yaml. A misspelt key is an error."""


class Affiliation(Table, frozen=True):
    institute: str
    abbreviation: str
    department: str | None = None
    location: str | None = None


class Author(Table, frozen=True):
    lastname: str
    firstname: str
    email: str
    affiliation: Affiliation
    corresponding: bool = False


class Submission(Table, frozen=True):
    label: str
    name: str
    abbreviation: str
    authors: list[Author]


class Description(Table, frozen=True):
    input_sampling_rate: str
    acoustic_features: str | None
    embeddings: str | None
    data_augmentation: str | None
    machine_learning_method: str
    ensemble_method_subsystem_count: int
    decision_making: str
    external_data_usage: str | None


class Complexity(Table, frozen=True):
    total_parameters: int


class ExternalDataset(Table, frozen=True):
    name: str
    url: str | None = None
    total_audio_length: float | None = None


class System(Table, frozen=True):
    description: Description
    complexity: Complexity
    external_datasets: list[ExternalDataset]
    source_code: str | None


class Result(Table, frozen=True):
    accuracy: float  # the mean of the classes' accuracies, in percent
    logloss: float


class Development(Table, frozen=True):
    overall: Result
    class_wise: dict[str, Result]
    device_wise: dict[str, Result]


class Results(Table, frozen=True):
    development_dataset: Development


class Meta(Table, frozen=True):
    submission: Submission
    system: System
    results: Results


def clip_names() -> list[str]:
    return [f"{number}.wav" for number in range(CLIPS)]


def label_of(team: str, number: int) -> str:
    return f"{team}_task1a_{number}"


def files_of(team: str, number: int) -> tuple[str, str]:
    """Where a system's output and its meta information lie in the zip."""
    stem = f"{team}/task1/{label_of(team, number)}/{label_of(team, number)}"
    return f"{stem}.output.csv", f"{stem}.meta.yaml"


def report_of(team: str) -> str:
    return f"{team}/task1/{team}_task1.technical_report.pdf"


def check_package(path: Path) -> None:
    """Raise unless the zip follows the official validator's rules, and its probabilities are valid."""
    where = "the zip"
    try:
        with zipfile.ZipFile(path) as package:
            _need(package.testzip() is None, "it is damaged")
            names = package.namelist()
            team = names[0].partition("/")[0] if names else ""
            _need(TEAM.fullmatch(team), "it has no top folder named Lastname_Institute")
            numbers = [n for n in range(1, MOST_SYSTEMS + 1) if set(files_of(team, n)) <= set(names)]
            strays = set(names) - {report_of(team), *(name for n in numbers for name in files_of(team, n))}
            _need(numbers and not strays, f"these are not the two files of a system: {some(sorted(strays))}")
            for number in numbers:
                where, meta = files_of(team, number)
                _check_output(package.read(where).decode())
                where = meta
                _check_meta(yaml.safe_load(package.read(meta)), label_of(team, number))
    except (ValueError, zipfile.BadZipFile, yaml.YAMLError) as error:
        raise HearaboutsError(f"The package is not valid. In {where}, {str(error).rstrip('.')}.") from error


def _check_meta(plain: Any, label: str) -> None:
    meta = parse(Meta, plain, "meta")
    submission, results = meta.submission, meta.results.development_dataset
    _need(submission.label == label, f"the label is not {label}")
    _need(len(submission.abbreviation) <= LONGEST_ABBREVIATION, "the abbreviation is too long")
    _need(sum(author.corresponding for author in submission.authors) == 1, "exactly one author must be corresponding")
    for data in plain["system"]["external_datasets"]:
        _need(data.keys() >= {"url", "total_audio_length"}, f"{data['name']} lacks its url or total_audio_length")
    lacking = [*(set(SCENES) - results.class_wise.keys()), *(set(DEVICES) - results.device_wise.keys())]
    _need(not lacking, f"there are no results for {some(sorted(lacking))}")


def _check_output(text: str) -> None:
    header, *rows = csv.reader(text.splitlines() or [""], delimiter="\t")
    _need(header == HEADER, f"the header is not {' '.join(HEADER)}")
    for number, row in enumerate(rows, 2):
        _need(len(row) == len(HEADER), f"row {number} does not have {len(HEADER)} fields")
        scores = dict(zip(SCENES, map(float, row[2:]), strict=True))
        in_range = all(0 <= score <= 1 for score in scores.values())
        sum_to_one = math.isclose(sum(scores.values()), 1, abs_tol=1e-5)
        _need(in_range and sum_to_one, f"the probabilities of {row[0]} are not between 0 and 1 with a sum of 1")
        _need(scores.get(row[1]) == max(scores.values()), f"the label of {row[0]} is not its likeliest scene")
    listed = sorted(PurePosixPath(row[0]).name for row in rows)
    _need(listed == sorted(clip_names()), f"the rows are not one for each of 0.wav to {CLIPS - 1}.wav")


def _need(holds: object, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)
