"""What a member's training keeps on disk: its few best checkpoints, and the state to resume from."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from hearabouts.errors import HearaboutsError
from hearabouts.storage import replacing

_SCORES = "validation.logits"


def save_tensors(tensors: dict[str, Tensor], path: Path, metadata: dict[str, str] | None = None) -> None:
    try:
        with replacing(path, durable=True) as temporary:
            save_file({name: value.detach().cpu().contiguous() for name, value in tensors.items()}, temporary, metadata)
            temporary.chmod(path.parent.stat().st_mode & 0o666)  # safetensors writes for its owner alone
    except SafetensorError as error:
        raise OSError(None, str(error).rpartition("I/O error: ")[2], str(path)) from error


@dataclass
class Checkpoint:
    epoch: int
    progress: float
    merit: list[float]


@dataclass
class History:
    epoch: int = 0
    progress: float = 0.0
    kept: list[Checkpoint] = field(default_factory=list)  # best first
    rows: list[dict[str, Any]] = field(default_factory=list)


class Store:
    def __init__(self, folder: Path, keep: int) -> None:
        self.folder, self.keep = folder, keep
        self._state = folder / "state.safetensors"
        self.history = History()
        if self._state.exists():
            try:
                plain = json.loads(safe_open(self._state, "pt").metadata()["history"])
            except SafetensorError as error:
                raise HearaboutsError(f"{self._state} is damaged. Start again with --overwrite.") from error
            self.history = History(**plain | {"kept": [Checkpoint(**kept) for kept in plain["kept"]]})

    def offer(self, checkpoint: Checkpoint, net: nn.Module, logits: np.ndarray) -> None:
        """Keep the network if it is among the best so far."""
        ranked = sorted([checkpoint, *self.history.kept], key=lambda other: other.merit, reverse=True)
        self.history.kept = ranked[: self.keep]
        if checkpoint in self.history.kept:
            self.folder.mkdir(parents=True, exist_ok=True)
            save_tensors({**net.state_dict(), _SCORES: torch.from_numpy(logits)}, self._path(checkpoint))

    @property
    def is_crowded(self) -> bool:
        """Checkpoints that fell out of the best can only go when the state no longer names them."""
        return len(list(self.folder.glob("epoch-*"))) >= 2 * self.keep

    def save_state(self, tensors: dict[str, Tensor]) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        save_tensors(tensors, self._state, {"history": json.dumps(asdict(self.history))})
        for path in set(self.folder.iterdir()) - {self._state, *map(self._path, self.history.kept)}:
            path.unlink()

    def state(self) -> dict[str, Tensor]:
        return load_file(self._state)

    def logits(self, checkpoint: Checkpoint) -> np.ndarray:
        return safe_open(self._path(checkpoint), "np").get_tensor(_SCORES)

    def weights(self, checkpoint: Checkpoint) -> dict[str, Tensor]:
        return {name: value for name, value in load_file(self._path(checkpoint)).items() if name != _SCORES}

    def _path(self, checkpoint: Checkpoint) -> Path:
        return self.folder / f"epoch-{checkpoint.epoch}.safetensors"
