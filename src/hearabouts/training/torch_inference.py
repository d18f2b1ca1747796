"""Scoring clips with a torch network, on the windows that `predict` would use."""

import itertools
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hearabouts.audio.windows import WindowRange, trim_silence
from hearabouts.data.sounds import Sound
from hearabouts.inference.engine import CPU_BATCH, GPU_BATCH, windows_by_length
from hearabouts.inference.runtimes import Runner
from hearabouts.inference.scores import WindowPool
from hearabouts.labelling import Labelling
from hearabouts.model.card import Rule
from hearabouts.networks.network import NormalisedNetwork
from hearabouts.training.hardware import Hardware

_CHUNKS_AT_ONCE = 64


class ClipOutputs(NamedTuple):
    logits: np.ndarray  # (clips, classes)
    embeddings: np.ndarray  # (clips, size)

    @classmethod
    def of(cls, pools: Iterable[WindowPool]) -> "ClipOutputs":
        logits, embeddings = zip(*((pool.logits, pool.embedding) for pool in pools), strict=True)
        return cls(np.stack(logits), np.stack(embeddings))


class _WindowBatch(NamedTuple):
    clips: np.ndarray  # the index of each window's clip
    weights: np.ndarray
    waveform: Tensor


class ClipWindows:
    """The windows of some clips, in batches. If they are `reused`, they stay on the GPU where they fit."""

    def __init__(self, sounds: Sequence[Sound], window: WindowRange, hardware: Hardware, reused: bool = False) -> None:
        self._sounds, self._window, self._hardware = sounds, window, hardware
        size_bytes = 4 * sum(sound.size + window.longest for sound in sounds)
        self._resident = list(self._batches()) if reused and hardware.fits(size_bytes) else None

    def infer(self, network: NormalisedNetwork, rule: Rule, labelling: Labelling) -> ClipOutputs:
        """The network must be on the device."""
        pools = [WindowPool(rule, labelling) for _ in self._sounds]
        network.eval()
        for batch in self._resident or self._batches():
            embeddings, logits = _forward(network, batch.waveform, self._hardware)
            for clip in np.unique(batch.clips):
                rows = batch.clips == clip
                pools[clip].add(batch.weights[rows], embeddings[rows], logits[rows])
        return ClipOutputs.of(pools)

    def _batches(self) -> Iterator[_WindowBatch]:
        batch_samples = CPU_BATCH if self._hardware.is_cpu else 2 * GPU_BATCH
        chunks = ((clip, chunk) for clip, sound in enumerate(self._sounds) for chunk in sound.chunks())
        while group := list(itertools.islice(chunks, _CHUNKS_AT_ONCE)):
            clips = np.array([clip for clip, _ in group])
            trimmed = [trim_silence(chunk.samples) for _, chunk in group]
            for length, windows in windows_by_length(trimmed, self._window).items():
                batch_size = max(1, batch_samples // length)
                for start in range(0, len(windows), batch_size):
                    batch = windows[start : start + batch_size]
                    yield _WindowBatch(
                        clips[[each.sound for each in batch]],
                        np.array([each.window.weight for each in batch], float),
                        torch.from_numpy(np.stack([each.window.samples for each in batch])).to(self._hardware.device),
                    )


def infer_clips(
    network: NormalisedNetwork,
    sounds: Sequence[Sound],
    window: WindowRange,
    hardware: Hardware,
    rule: Rule,
    labelling: Labelling,
) -> ClipOutputs:
    """Each clip's logits and embedding, pooled over its windows. The network is moved to the device."""
    return ClipWindows(sounds, window, hardware).infer(network.to(hardware.device), rule, labelling)


def torch_runner(network: NormalisedNetwork, hardware: Hardware) -> Runner:
    """The network as the inference engine runs a graph. It is moved to the device."""
    network.to(hardware.device).eval()
    lock = threading.Lock()  # the engine calls from many threads, and MPS aborts on that

    def run(batch: np.ndarray) -> list[np.ndarray]:
        with lock:
            return _forward(network, torch.from_numpy(batch), hardware)

    return run


def _forward(network: NormalisedNetwork, waveform: Tensor, hardware: Hardware) -> list[np.ndarray]:
    with torch.no_grad(), hardware.autocast():
        return [output.float().cpu().numpy() for output in network(waveform.to(hardware.device))]
