"""Finding and reading pretrained weights. No file that is read here can run code."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import safe_open
from torch import Tensor

from hearabouts.caches import Cache
from hearabouts.errors import HearaboutsError
from hearabouts.progress import log
from hearabouts.storage import as_path, digest, file_state, sha256_of

UNKNOWN_LICENCE = "unknown: see its source"
_SAFETENSORS = "model.safetensors"


class WeightsUnavailable(HearaboutsError):
    """Pretrained weights are not on this machine, and cannot be downloaded."""


@dataclass(frozen=True)
class Pretrained:
    """Published weights that a recipe can name as a member's `start`."""

    name: str
    licence: str


@dataclass(frozen=True)
class Weights:
    """Pretrained weights on this machine."""

    path: Path
    config: Mapping[str, Any]
    licence: str
    revision: str  # the commit on the hub, or "sha256:" and the checksum of the file

    def tensors(self) -> Mapping[str, Tensor]:
        return _LazyTensors(self.path)


def weights_in_file(path: Path, licence: str = UNKNOWN_LICENCE, config: Mapping[str, Any] | None = None) -> Weights:
    return Weights(path, config or {}, licence, f"sha256:{_cached_sha256(path)}")


def fetch_safetensors(start: str, config_files: Sequence[str], licence: str) -> Weights:
    """`start` is a folder, or a name on the Hugging Face hub. A name is first looked up below HEARABOUTS_WEIGHTS."""
    folders = [as_path(start)]
    if library := os.environ.get("HEARABOUTS_WEIGHTS"):
        folders += [as_path(library) / start, as_path(library) / Path(start).name]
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


def _cached_sha256(path: Path) -> str:
    """Hashing a large checkpoint takes seconds, so the result is kept until the file changes."""
    cache, key = Cache("checksums"), digest(file_state(path))
    if (known := cache.read(key)) is not None:
        return bytes(known).decode()
    checksum = sha256_of(path)
    cache.write(key, checksum.encode())
    cache.forget_unused()
    return checksum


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
