"""The public data sets that can be downloaded."""

import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from hearabouts.schema import parse
from hearabouts.text import table


@dataclass
class Source:
    title: str
    credit: str
    licence: str
    address: str  # {} stands for an archive's name
    holds: str  # a path that the unpacked data set must have
    download_gb: float
    largest_gb: float  # of its archives
    unpacked_gb: float
    archives: dict[str, str]  # the MD5 of each; empty where none is published
    approximate: bool = False  # `download_gb` is not from a list of the archives' sizes

    @property
    def size(self) -> str:
        return f"about {self.download_gb:g} GB" if self.approximate else f"{self.download_gb:g} GB"


@cache
def sources() -> dict[str, Source]:
    return parse(dict[str, Source], tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8")))


def listing() -> str:
    rows = ([f"{name:20}{s.title}", s.size, f"about {s.unpacked_gb:g} GB"] for name, s in sources().items())
    return table([[f"{'name':20}data set", "download", "unpacked"], *rows])
