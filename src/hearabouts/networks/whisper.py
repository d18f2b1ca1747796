"""The encoder of Whisper (Radford and others, arXiv 2212.04356), read from a transformers checkpoint."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from hearabouts.errors import UsageError
from hearabouts.networks.layers import mean_and_deviation, signed_root
from hearabouts.networks.mel import MelPower, centre_frames, decibels, mel_filters
from hearabouts.networks.network import Backbone, Network
from hearabouts.networks.resampling import Resample
from hearabouts.networks.transformer import TransformerBlock, blocks_state

SAMPLE_RATE = 16_000
SPEECH_LEVEL = 0.1  # the gain that brings a normalised window to a usual level of speech
_WINDOW, _HOP = 400, 160
_CHECKPOINT_NAMES = {
    "norm1": "self_attn_layer_norm",
    "query": "self_attn.q_proj",
    "key": "self_attn.k_proj",
    "value": "self_attn.v_proj",
    "out": "self_attn.out_proj",
    "norm2": "final_layer_norm",
    "up": "fc1",
    "down": "fc2",
}


class WhisperFront(nn.Module):
    """Whisper's log-mel features, without its padding to 30 s."""

    def __init__(self, sample_rate: int, bands: int) -> None:
        super().__init__()
        self.resample = Resample(sample_rate, SAMPLE_RATE)
        filters = mel_filters(bands, _WINDOW, SAMPLE_RATE, 0, SAMPLE_RATE / 2, "slaney")
        self.power = MelPower(torch.hann_window(_WINDOW), _HOP, _WINDOW, filters)

    def forward(self, waveform: Tensor) -> Tensor:
        power = self.power(centre_frames(self.resample(waveform) * SPEECH_LEVEL, _WINDOW, _HOP))
        return (decibels(power, 80) / 40 + 1)[:, None]


class WhisperBackbone(Backbone):
    """The first layers of the encoder, because later ones keep little but speech.

    It gives the mean and the standard deviation over time of every layer's output.
    """

    def __init__(self, config: Mapping[str, Any], layers: int) -> None:
        super().__init__()
        size = config["d_model"]
        self.conv1 = nn.Conv1d(config["num_mel_bins"], size, 3, padding=1)
        self.conv2 = nn.Conv1d(size, size, 3, stride=2, padding=1)
        self.positions = nn.Parameter(torch.zeros(config["max_source_positions"], size))
        self.blocks = nn.ModuleList(
            TransformerBlock(size, config["encoder_attention_heads"], config["encoder_ffn_dim"], 1e-5)
            for _ in range(min(layers, config["encoder_layers"]))
        )
        self.size = 2 * size * len(self.blocks)

    def layer_outputs(self, features: Tensor) -> list[Tensor]:
        frames = functional.gelu(self.conv1(features[:, 0]))
        tokens = functional.gelu(self.conv2(frames)).transpose(1, 2)
        tokens = self.positions[: tokens.shape[1]] + tokens
        outputs = []
        for block in self.blocks:
            tokens = block(tokens)
            outputs.append(tokens)
        return outputs

    def forward(self, features: Tensor) -> Tensor:
        statistics: list[Tensor] = []
        for tokens in self.layer_outputs(features):
            statistics += mean_and_deviation(tokens, 1)
        return signed_root(torch.cat(statistics, 1))

    def load_pretrained(self, tensors: Mapping[str, Tensor]) -> None:
        root = "model.encoder" if "model.encoder.conv1.weight" in tensors else "encoder"
        state = blocks_state(tensors, f"{root}.layers", len(self.blocks), _CHECKPOINT_NAMES)
        for name in ("conv1.weight", "conv1.bias", "conv2.weight", "conv2.bias"):
            state[name] = tensors[f"{root}.{name}"]
        state["positions"] = tensors[f"{root}.embed_positions.weight"]
        self.load_state_dict(state)


class Whisper(Network):
    """`config` is that of the checkpoint."""

    def __init__(
        self, config: Mapping[str, Any], classes: int, sample_rate: int, dropout: float = 0.0, *, layers: int = 6
    ) -> None:
        if layers == 0:
            raise UsageError("The network whisper needs at least one of its layers, not 0.")
        front = WhisperFront(sample_rate, config["num_mel_bins"])
        super().__init__(front, WhisperBackbone(config, layers), classes, dropout)
