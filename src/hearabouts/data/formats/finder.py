"""Finding the recording that a table or a label file means, wherever it lies and however its path was written."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from hearabouts.audio.files import Locator, is_audio, walk
from hearabouts.data.formats.sheets import names_audio
from hearabouts.errors import HearaboutsError, some

Parts = tuple[str, ...]  # of a path, without regard to letter case or Unicode form


class Recordings:
    """The recordings below a folder, to be looked up by the end of their path."""

    def __init__(self, root: Path, files: Sequence[Path] | None = None) -> None:
        self.root = root
        self._files = files

    @property
    def is_empty(self) -> bool:
        return not self._all

    def fitting(self, written: str, near: Path) -> list[Path]:
        """The recordings that share the longest end with a written path. Of equals, the nearest to a folder.

        A path that names one of the folders here, such as a site, never fits a recording outside that folder.
        """
        parts = parts_of(written)
        if not parts:
            return []
        names = [parts[-1], parts[-1].rpartition(".")[0]] if names_audio(parts[-1]) else [parts[-1]]
        named_folders = self._folders.intersection(parts[:-1])
        for name in names:  # the second finds a recording that was converted to another format
            for start in range(len(parts)):
                matches = self._by_end.get((*parts[start:-1], name), ())
                if fits := [(own, path) for own, path in matches if named_folders.issubset(own)]:
                    return self._nearest(fits, near, len(parts) - start)
        return []

    def _nearest(self, fits: Sequence[tuple[Parts, Path]], near: Path, matched: int) -> list[Path]:
        if len(fits) == 1:
            return [fits[0][1]]
        folder = self.parts_below(near)

        def nearness(own: Parts) -> tuple[int, bool]:
            shared = max(depth for depth in range(len(own)) if own[:depth] == folder[:depth])
            return shared, own[:-matched] == folder

        best = max(nearness(own) for own, _ in fits)
        return [path for own, path in fits if nearness(own) == best]

    def parts_below(self, path: Path) -> Parts:
        relative = os.path.relpath(path, self.root)
        return () if relative.startswith("..") else parts_of(relative)

    @cached_property
    def _by_end(self) -> dict[Parts, list[tuple[Parts, Path]]]:
        by_end = defaultdict(list)
        for own, path in self._all:
            for name in (own[-1], own[-1].rpartition(".")[0]):
                for start in range(len(own)):
                    by_end[(*own[start:-1], name)].append((own, path))
        return by_end

    @cached_property
    def _folders(self) -> frozenset[str]:
        return frozenset(folder for own, _ in self._all for folder in own[:-1])

    @cached_property
    def _all(self) -> list[tuple[Parts, Path]]:
        # A search may pass folders that are not the user's to read, which is not worth a note.
        files = walk(self.root, lambda _: None) if self._files is None else self._files
        depth = len(self.root.parts)
        return [(tuple(map(_folded, path.parts[depth:])), path) for path in files if is_audio(path)]


def parts_of(written: str) -> Parts:
    return tuple(part for part in re.split(r"[\\/]", _folded(written)) if part not in ("", ".", ".."))


def only_one(fits: Sequence[Path], where: str, written: str) -> Path | None:
    if len(fits) > 1:
        raise HearaboutsError(
            f"{where}: '{written}' fits several recordings: {some(fits)}. Give its folder and extension too, "
            "or keep the labels beside their recording."
        )
    return fits[0] if fits else None


def find_files(
    origins: dict[str, str], folder: Path, scopes: Iterable[Recordings], bases: Sequence[Path] = ()
) -> tuple[dict[str, Path], list[str]]:
    """The files for a table's paths, and the paths that had to be searched for. `origins` tells each path's row.

    A path counts from the table's `folder` or one of the further `bases`. Otherwise it is searched for in the first of
    the `scopes` that has any of the table's recordings, and last in the working folder, from where `predict` writes.
    """
    locator = Locator()
    found: dict[str, Path] = {}
    for base in (*bases, folder):
        found |= {name: path for name in origins if name not in found and (path := locator.find(base, name))}
    searched: dict[str, Path] = {}
    for scope in scopes:
        for name, where in origins.items():
            if name not in found and (path := only_one(scope.fitting(name, folder), where, name)):
                searched[name] = path
        if found or searched:
            break
    searched = _in_own_folders(_without_rivals(searched, found, origins), origins)
    lacking = (name for name in origins if name not in found and name not in searched)
    searched |= {name: path for name in lacking if (path := locator.find(Path(), name))}
    return found | searched, list(searched)


def _without_rivals(searched: dict[str, Path], found: dict[str, Path], origins: dict[str, str]) -> dict[str, Path]:
    """north/1.wav and south/1.wav are two recordings, even if a search finds only one 1.wav."""
    if not searched:
        return searched
    claims: dict[Path, dict[Parts, str]] = defaultdict(dict)
    for name, path in (found | searched).items():
        claims[path].setdefault(parts_of(name)[:-1], name)
    for path, names in claims.items():
        longest = max(names, key=len)
        for folders, name in names.items():
            if folders and longest[-len(folders) :] != folders and {name, names[longest]} & searched.keys():
                raise HearaboutsError(
                    f"{origins[name]}: both '{name}' and '{names[longest]}' fit only {path}. "
                    "Put each recording in a folder of the name that the table gives."
                )
    return searched


def _in_own_folders(searched: dict[str, Path], origins: dict[str, str]) -> dict[str, Path]:
    """Where a table has paths in north/ and south/, a missing south/1.wav is not north/1.wav."""
    if not searched:
        return searched
    folders = {name: parts_of(name)[:-1] for name in origins}
    last_folders = {own[-1] for own in folders.values() if own}

    def lies_in_another(name: str, path: Path) -> bool:
        actual = _folded(path.parent.name)
        return bool(folders[name]) and actual in last_folders and actual not in folders[name]

    return {name: path for name, path in searched.items() if not lies_in_another(name, path)}


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
