"""The Audio Spectrogram Transformer (Gong, Chung and Glass, arXiv 2104.01778), read from a transformers checkpoint."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from hearabouts.networks.mel import MelPower, mel_filters
from hearabouts.networks.network import Backbone, Network
from hearabouts.networks.resampling import Resample
from hearabouts.networks.transformer import TransformerBlock, blocks_state

SAMPLE_RATE = 16_000
_WINDOW, _HOP, _FFT_SIZE = 400, 160, 512
_CHECKPOINT_NAMES = {
    "norm1": "layernorm_before",
    "query": "attention.attention.query",
    "key": "attention.attention.key",
    "value": "attention.attention.value",
    "out": "attention.output.dense",
    "norm2": "layernorm_after",
    "up": "intermediate.dense",
    "down": "output.dense",
}


class KaldiMelPower(MelPower):
    """Kaldi removes each frame's mean, and applies pre-emphasis within the frame."""

    def condition(self, frames: Tensor, dim: int) -> Tensor:
        frames = frames - frames.mean(dim, keepdim=True)
        previous = torch.cat([frames.narrow(dim, 0, 1), frames.narrow(dim, 0, self.window_size - 1)], dim)
        return frames - 0.97 * previous


class AstFront(nn.Module):
    """Kaldi's log filter bank, cut or padded to the checkpoint's fixed number of frames."""

    def __init__(self, sample_rate: int, config: Mapping[str, Any]) -> None:
        super().__init__()
        self.resample = Resample(sample_rate, SAMPLE_RATE)
        filters = mel_filters(config["num_mel_bins"], _FFT_SIZE, SAMPLE_RATE, 20, SAMPLE_RATE / 2, "kaldi")
        self.power = KaldiMelPower(torch.hann_window(_WINDOW, periodic=False), _HOP, _FFT_SIZE, filters)
        self.frames, self.mean, self.std = config["max_length"], config["mean"], config["std"]

    def forward(self, waveform: Tensor) -> Tensor:
        levels = self.power(self.resample(waveform)).clamp(min=torch.finfo(torch.float32).eps).log()
        padded = functional.pad(levels, (0, self.frames))[:, :, : self.frames]
        return ((padded - self.mean) / (2 * self.std))[:, None]


class AstBackbone(Backbone):
    """A vision transformer on overlapping patches. It gives the mean of its class and distillation tokens."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        self.size, patch, epsilon = config["hidden_size"], config["patch_size"], config["layer_norm_eps"]
        rows = (config["num_mel_bins"] - patch) // config["frequency_stride"] + 1
        columns = (config["max_length"] - patch) // config["time_stride"] + 1
        self.patches = nn.Conv2d(1, self.size, patch, stride=(config["frequency_stride"], config["time_stride"]))
        self.tokens = nn.Parameter(torch.zeros(1, 2, self.size))
        self.positions = nn.Parameter(torch.zeros(1, 2 + rows * columns, self.size))
        heads, inner = config["num_attention_heads"], config["intermediate_size"]
        self.blocks = nn.Sequential(
            *(TransformerBlock(self.size, heads, inner, epsilon) for _ in range(config["num_hidden_layers"]))
        )
        self.norm = nn.LayerNorm(self.size, epsilon)

    def forward(self, features: Tensor) -> Tensor:
        patches = self.patches(features).flatten(2).transpose(1, 2)
        tokens = torch.cat([self.tokens.expand(patches.shape[0], -1, -1), patches], 1) + self.positions
        return self.norm(self.blocks(tokens)[:, :2]).mean(1)

    def load_pretrained(self, tensors: Mapping[str, Tensor]) -> None:
        root = "" if "embeddings.cls_token" in tensors else "audio_spectrogram_transformer."
        state = blocks_state(tensors, f"{root}encoder.layer", len(self.blocks), _CHECKPOINT_NAMES)
        for kind in ("weight", "bias"):
            state[f"patches.{kind}"] = tensors[f"{root}embeddings.patch_embeddings.projection.{kind}"]
            state[f"norm.{kind}"] = tensors[f"{root}layernorm.{kind}"]
        state["tokens"] = torch.cat([tensors[f"{root}embeddings.{kind}_token"] for kind in ("cls", "distillation")], 1)
        state["positions"] = tensors[f"{root}embeddings.position_embeddings"]
        self.load_state_dict(state)


class Ast(Network):
    """`config` joins those of the checkpoint and of its feature extractor."""

    def __init__(self, config: Mapping[str, Any], classes: int, sample_rate: int, dropout: float = 0.0) -> None:
        super().__init__(AstFront(sample_rate, config), AstBackbone(config), classes, dropout)
