"""What a member's training keeps on disk: its few best checkpoints, and the state to resume from."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, nn

from hearabouts.errors import HearaboutsError
from hearabouts.storage import checksum, write_bytes

_CHECKSUM = "checksum"
_HISTORY = "history"


def save_tensors(tensors: Mapping[str, Tensor], path: Path, metadata: dict[str, str] | None = None) -> None:
    # Python does the file handling here and in `load_checked`, as safetensors refuses paths that are not UTF-8.
    write_bytes(path, save(_on_host(tensors), metadata), durable=True)


def save_checked(tensors: Mapping[str, Tensor], path: Path) -> None:
    """Save with a checksum, for `load_checked`."""
    tensors = _on_host(tensors)
    path.parent.mkdir(parents=True, exist_ok=True)
    save_tensors(tensors | {_CHECKSUM: torch.tensor(_checksum_of(tensors))}, path)


def load_checked(path: Path) -> dict[str, Tensor] | None:
    """None if the file is missing or damaged."""
    try:
        tensors = load(path.read_bytes())
    except (FileNotFoundError, SafetensorError):
        return None
    stated = tensors.pop(_CHECKSUM, None)
    return tensors if stated is not None and int(stated) == _checksum_of(tensors) else None


def _on_host(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}


def _checksum_of(tensors: Mapping[str, Tensor]) -> int:
    running = 0
    for name in sorted(tensors):
        running = checksum(name.encode(), running)
        if tensors[name].numel():
            running = checksum(tensors[name].flatten().view(torch.uint8).numpy(), running)
    return running


@dataclass(frozen=True)
class Checkpoint:
    epoch: int
    progress: float  # the fraction of the schedule that had passed
    rank: list[float]  # of its validation metrics: higher is better


@dataclass
class History:
    """How far training has come."""

    epoch: int = 0
    progress: float = 0.0
    kept: list[Checkpoint] = field(default_factory=list)  # best first
    rows: list[dict[str, Any]] = field(default_factory=list)  # the loss and metrics of each epoch


class CheckpointStore:
    """One member's folder. It holds the `keep` best checkpoints."""

    def __init__(self, folder: Path, keep: int) -> None:
        self.folder, self._keep = folder, keep
        self._state_path = folder / "state.safetensors"
        self.history = self._read_history() if self._state_path.exists() else History()

    def offer(self, checkpoint: Checkpoint, network: nn.Module, validation_logits: np.ndarray) -> None:
        """Keep the network if it is among the best so far. Of two that are equally good, the later is better."""
        ranked = sorted([checkpoint, *self.history.kept], key=lambda other: other.rank, reverse=True)
        self.history.kept = ranked[: self._keep]
        if checkpoint in self.history.kept:
            save_checked(network.state_dict(), self._weights_path(checkpoint))
            save_checked({"logits": torch.from_numpy(validation_logits)}, self._logits_path(checkpoint))

    def weights(self, checkpoint: Checkpoint) -> dict[str, Tensor]:
        return _load(self._weights_path(checkpoint))

    def logits(self, checkpoint: Checkpoint) -> np.ndarray:
        """Of the validation clips."""
        return _load(self._logits_path(checkpoint))["logits"].numpy()

    @property
    def is_crowded(self) -> bool:
        """Checkpoints that fell out of the best stay until `save_state`, since the saved state may still name them."""
        return len(list(self.folder.glob("epoch-*"))) >= 2 * self._keep

    def save_state(self, tensors: Mapping[str, Tensor]) -> None:
        """Save the history and these tensors in one file, and delete the checkpoints that are not kept."""
        history = torch.frombuffer(bytearray(json.dumps(asdict(self.history)).encode()), dtype=torch.uint8)
        save_checked({**tensors, _HISTORY: history}, self._state_path)
        needed = {self._state_path}
        for checkpoint in self.history.kept:
            needed |= {self._weights_path(checkpoint), self._logits_path(checkpoint)}
        for path in set(self.folder.iterdir()) - needed:
            path.unlink()

    def state(self) -> dict[str, Tensor]:
        return _load(self._state_path)

    def _read_history(self) -> History:
        saved = json.loads(self.state()[_HISTORY].numpy().tobytes())
        return History(saved["epoch"], saved["progress"], [Checkpoint(**each) for each in saved["kept"]], saved["rows"])

    def _weights_path(self, checkpoint: Checkpoint) -> Path:
        return self.folder / f"epoch-{checkpoint.epoch}.safetensors"

    def _logits_path(self, checkpoint: Checkpoint) -> Path:
        return self.folder / f"logits-{checkpoint.epoch}.safetensors"


def _load(path: Path) -> dict[str, Tensor]:
    tensors = load_checked(path)
    if tensors is None:
        raise HearaboutsError(f"{path} is damaged or missing. Start again with --overwrite.")
    return tensors
