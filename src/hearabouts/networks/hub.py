"""Start weights, from the Hugging Face hub or from a folder. Only JSON and safetensors files are read."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import safe_open
from torch import Tensor

from hearabouts.errors import HearaboutsError
from hearabouts.progress import log

_WEIGHTS = "model.safetensors"
_LICENCES = {
    "openai/whisper-tiny": "Apache-2.0",
    "openai/whisper-base": "Apache-2.0",
    "openai/whisper-small": "Apache-2.0",
    "timm/resnet50.a1_in1k": "Apache-2.0",
    "MIT/ast-finetuned-audioset-10-10-0.4593": "BSD-3-Clause",
}


def licence(source: str) -> str:
    return _LICENCES.get(source, "unknown: see its source")


@dataclass(frozen=True)
class Start:
    weights: Path
    config: dict[str, Any]


def fetch(source: str, configs: tuple[str, ...] = ()) -> Start:
    """`source` is a folder, or a name on the hub. A name is first looked up below HEARABOUTS_WEIGHTS."""
    library = os.environ.get("HEARABOUTS_WEIGHTS")
    places = [
        Path(source).expanduser(),
        *([Path(library) / source, Path(library) / Path(source).name] if library else []),
    ]
    folder = next((place for place in places if place.is_dir()), None)
    if folder is None and not re.fullmatch(r"\w[\w.-]*/[\w.-]+", source):
        raise HearaboutsError(f"The start weights '{source}' are neither a folder nor a name on the hub (owner/name).")
    files = [folder / name if folder else _download(source, name) for name in (_WEIGHTS, *configs)]
    config: dict[str, Any] = {}
    for file in files:
        if not file.is_file():
            raise HearaboutsError(f"{folder} has no {file.name}, which start weights need.")
        try:
            config |= json.loads(file.read_bytes()) if file is not files[0] else {}
        except ValueError as error:
            raise HearaboutsError(f"{file} is not valid JSON: {error}") from error
    return Start(files[0], config)


def _download(source: str, name: str) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub.constants

    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True  # in case the hub client was imported before us
    cached = huggingface_hub.try_to_load_from_cache(source, name)
    if isinstance(cached, str):
        return Path(cached)
    log.info("Downloading %s of %s (licence: %s).", name, source, licence(source))
    try:
        return Path(huggingface_hub.hf_hub_download(source, name))
    except Exception as error:  # its errors come from several HTTP libraries and have no common base
        raise HearaboutsError(
            f"This recipe needs the pretrained weights '{source}'. They are not in the cache, and could not be "
            f"downloaded from huggingface.co ({type(error).__name__}). Connect once; or put that model's files in "
            f"DIR/{source} and set HEARABOUTS_WEIGHTS=DIR; or use --recipe paper, which needs no download."
        ) from error


class Tensors(Mapping[str, Tensor]):
    """A safetensors file that is read only as far as it is asked: most of a Whisper checkpoint is its decoder."""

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
