"""Finding and reading pretrained weights. No file that is read here can run code."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor

from hearabouts.errors import HearaboutsError, UsageError, some, suggest
from hearabouts.networks.releases import ReleaseFile, WeightsUnavailable, cached_sha256, fetch_release, weights_library
from hearabouts.progress import log
from hearabouts.storage import as_path

UNKNOWN_LICENCE = "unknown: see its source"
_SAFETENSORS = "model.safetensors"


@dataclass(frozen=True)
class Pretrained:
    """Published weights that a recipe can name as a member's `start`."""

    name: str
    licence: str
    release: ReleaseFile | None = None  # a state dict from its makers; without one, `name` is a model on the hub


@dataclass(frozen=True)
class Weights:
    """Pretrained weights on this machine."""

    path: Path
    config: Mapping[str, Any]
    licence: str
    revision: str  # the commit on the hub, or "sha256:" and the checksum of the file

    def tensors(self) -> Mapping[str, Tensor]:
        try:
            if self.path.suffix == ".safetensors":
                return _LazyTensors(self.path)
            return dict(torch.load(self.path, map_location="cpu", weights_only=True))
        except Exception as error:  # a damaged or foreign pickle can raise nearly any class of error
            raise HearaboutsError(
                f"{self.path} is damaged, or is not a plain state dict of tensors ({type(error).__name__})."
            ) from error


def weights_in_file(path: Path, licence: str = UNKNOWN_LICENCE, config: Mapping[str, Any] | None = None) -> Weights:
    return Weights(path, config or {}, licence, f"sha256:{cached_sha256(path)}")


def fetch_state_dict(start: str, published: Sequence[Pretrained], mirror: str | None = None) -> Weights:
    """`start` is the name of one of the `published` releases, a `.pt` file, or a folder that holds one."""
    for known in published:
        if known.name == start and known.release:
            library = weights_library()
            if library and (library / f"{start}.pt").is_file():
                return weights_in_file(library / f"{start}.pt", known.licence)
            owner = start.partition("/")[0]
            return weights_in_file(fetch_release(known.release, owner, known.licence, mirror), known.licence)
    path = as_path(start)
    if path.is_file():
        return weights_in_file(path)
    if not path.is_dir():
        advice = suggest(start, [known.name for known in published])
        raise WeightsUnavailable(f"The pretrained weights '{start}' are no file, folder or known name. {advice}")
    files = sorted(path.glob("[!.]*.pt"))
    if not files:
        raise WeightsUnavailable(f"{path} has no .pt file, which pretrained weights need.")
    if len(files) > 1:
        raise UsageError(f"{path} has several .pt files ({some(file.name for file in files)}). Name one as the start.")
    return weights_in_file(files[0])


def fetch_safetensors(start: str, config_files: Sequence[str], licence: str) -> Weights:
    """`start` is a folder, or a name on the Hugging Face hub. A name is first looked up below HEARABOUTS_WEIGHTS."""
    folders = [as_path(start)]
    if library := weights_library():
        folders += [library / start, library / Path(start).name]
    for folder in folders:
        if folder.is_dir():
            return _from_folder(folder, config_files, licence)
    if not re.fullmatch(r"\w[\w.-]*/[\w.-]+", start):
        raise WeightsUnavailable(
            f"The pretrained weights '{start}' are neither a folder nor a name on the hub (owner/name)."
        )
    path = _from_hub(start, _SAFETENSORS, licence)
    commit = path.parent.name  # the hub's cache keeps a file as snapshots/COMMIT/NAME
    config = _read_configs([_from_hub(start, name, licence, commit) for name in config_files])
    return Weights(path, config, licence, commit)


def _from_folder(folder: Path, config_files: Sequence[str], licence: str) -> Weights:
    for name in (_SAFETENSORS, *config_files):
        if not (folder / name).is_file():
            raise WeightsUnavailable(f"{folder} has no {name}, which pretrained weights need.")
    return weights_in_file(folder / _SAFETENSORS, licence, _read_configs([folder / name for name in config_files]))


def _from_hub(repository: str, name: str, licence: str, commit: str | None = None) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub.constants

    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True  # in case the hub client was imported before us
    try:
        cached = huggingface_hub.try_to_load_from_cache(repository, name, revision=commit)
        if isinstance(cached, str):
            return Path(cached)
        log.info("Downloading %s of %s (licence: %s).", name, repository, licence)
        return Path(huggingface_hub.hf_hub_download(repository, name, revision=commit))
    except Exception as error:  # its errors come from several HTTP libraries and have no common base
        raise WeightsUnavailable(
            f"This recipe needs the pretrained weights '{repository}'. They are not in the cache, and could not be "
            f"downloaded from huggingface.co ({type(error).__name__}). Connect once; or put that model's files in "
            f"DIR/{repository} and set HEARABOUTS_WEIGHTS=DIR; or use --recipe paper, which needs no download."
        ) from error


def _read_configs(paths: Sequence[Path]) -> dict[str, Any]:
    config: dict[str, Any] = {}
    for path in paths:
        try:
            config |= json.loads(path.read_bytes())
        except (ValueError, TypeError) as error:
            raise HearaboutsError(f"{path} is not a valid JSON object: {error}") from error
    return config


class _LazyTensors(Mapping[str, Tensor]):
    """A safetensors file of which only the tensors asked for are read: most of a Whisper checkpoint is its decoder."""

    def __init__(self, path: Path) -> None:
        self._file = safe_open(path, "pt")
        self._names = set(self._file.keys())

    def __getitem__(self, name: str) -> Tensor:
        if name not in self._names:
            raise KeyError(name)
        return self._file.get_tensor(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
