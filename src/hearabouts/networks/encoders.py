"""Pretrained transformer encoders, Whisper's and AST, read straight from their safetensors checkpoints."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from hearabouts.networks.frontends import MelPower, decibels
from hearabouts.networks.trunks import mean_and_deviation, signed_root


class Block(nn.Module):
    """A pre-norm transformer layer."""

    def __init__(self, size: int, heads: int, inner: int, epsilon: float) -> None:
        super().__init__()
        self.heads, self.head_size = heads, size // heads
        self.norm1, self.norm2 = nn.LayerNorm(size, epsilon), nn.LayerNorm(size, epsilon)
        self.query, self.key, self.value, self.out = (nn.Linear(size, size) for _ in range(4))
        self.up, self.down = nn.Linear(size, inner), nn.Linear(inner, size)

    def forward(self, tokens: Tensor) -> Tensor:
        normed = self.norm1(tokens)
        query, key, value = (
            layer(normed).reshape(tokens.shape[0], -1, self.heads, self.head_size).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        tokens = tokens + self.out(
            functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        )
        return tokens + self.down(functional.gelu(self.up(self.norm2(tokens))))


def _block_state(tensors: Mapping[str, Tensor], prefix: str, count: int, names: Mapping[str, str]) -> dict[str, Tensor]:
    state = {}
    for index in range(count):
        for ours, theirs in names.items():
            weight, bias = tensors[f"{prefix}.{index}.{theirs}.weight"], f"{prefix}.{index}.{theirs}.bias"
            state[f"blocks.{index}.{ours}.weight"] = weight
            state[f"blocks.{index}.{ours}.bias"] = tensors[bias] if bias in tensors else torch.zeros(len(weight))
    return state


class WhisperFront(nn.Module):
    """Whisper's log-mel features, without its padding to 30 s. `gain` brings a window to a usual level of speech."""

    def __init__(self, bands: int, gain: float = 0.1) -> None:
        super().__init__()
        self.power, self.gain = MelPower(bands, 400, 400, 160, scale="slaney"), gain

    def forward(self, waveform: Tensor) -> Tensor:
        return (decibels(self.power(waveform * self.gain), 80) / 40 + 1)[:, None]


class WhisperTrunk(nn.Module):
    """The first layers of Whisper's encoder; later ones keep little but speech.

    The embedding is the mean and the deviation over time of every layer.
    """

    def __init__(self, config: Mapping[str, Any], layers: int) -> None:
        super().__init__()
        size = config["d_model"]
        self.conv1 = nn.Conv1d(config["num_mel_bins"], size, 3, padding=1)
        self.conv2 = nn.Conv1d(size, size, 3, 2, 1)
        self.positions = nn.Parameter(torch.zeros(config["max_source_positions"], size))
        self.blocks = nn.ModuleList(
            Block(size, config["encoder_attention_heads"], config["encoder_ffn_dim"], 1e-5)
            for _ in range(min(layers, config["encoder_layers"]))
        )
        self.size = 2 * size * len(self.blocks)

    def states(self, picture: Tensor) -> list[Tensor]:
        tokens = functional.gelu(self.conv2(functional.gelu(self.conv1(picture[:, 0])))).transpose(1, 2)
        states = [self.positions[: tokens.shape[1]] + tokens]
        for block in self.blocks:
            states.append(block(states[-1]))
        return states[1:]

    def forward(self, picture: Tensor) -> Tensor:
        parts = [part for tokens in self.states(picture) for part in mean_and_deviation(tokens, 1)]
        return signed_root(torch.cat(parts, 1))

    def load_start(self, tensors: Mapping[str, Tensor]) -> None:
        root = "model.encoder" if "model.encoder.conv1.weight" in tensors else "encoder"
        names = {"norm1": "self_attn_layer_norm", "norm2": "final_layer_norm", "up": "fc1", "down": "fc2"}
        names |= {ours: f"self_attn.{ours[0]}_proj" for ours in ("query", "key", "value")}
        state = _block_state(tensors, f"{root}.layers", len(self.blocks), names | {"out": "self_attn.out_proj"})
        state |= {name: tensors[f"{root}.{name}"] for name in self.state_dict() if name.startswith("conv")}
        self.load_state_dict(state | {"positions": tensors[f"{root}.embed_positions.weight"]})


class AstFront(nn.Module):
    """AST's Kaldi filter bank, cut or padded to its fixed number of frames."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        self.power = MelPower(config["num_mel_bins"], 400, 512, 160, low_hz=20, scale="kaldi")
        self.frames, self.mean, self.std = config["max_length"], config["mean"], config["std"]

    def forward(self, waveform: Tensor) -> Tensor:
        levels = self.power(waveform).clamp(min=torch.finfo(torch.float32).eps).log()
        padded = functional.pad(levels, (0, self.frames))[:, :, : self.frames]
        return ((padded - self.mean) / (2 * self.std))[:, None]


class AstTrunk(nn.Module):
    """The Audio Spectrogram Transformer. The embedding is the mean of its class and distillation tokens."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        self.size, patch, epsilon = config["hidden_size"], config["patch_size"], config["layer_norm_eps"]
        strides = (config["frequency_stride"], config["time_stride"])
        count = ((config["num_mel_bins"] - patch) // strides[0] + 1) * (
            (config["max_length"] - patch) // strides[1] + 1
        )
        self.patches = nn.Conv2d(1, self.size, patch, strides)
        self.tokens = nn.Parameter(torch.zeros(1, 2, self.size))
        self.positions = nn.Parameter(torch.zeros(1, count + 2, self.size))
        heads, inner = config["num_attention_heads"], config["intermediate_size"]
        self.blocks = nn.Sequential(
            *(Block(self.size, heads, inner, epsilon) for _ in range(config["num_hidden_layers"]))
        )
        self.norm = nn.LayerNorm(self.size, epsilon)

    def forward(self, picture: Tensor) -> Tensor:
        patches = self.patches(picture).flatten(2).transpose(1, 2)
        tokens = torch.cat([self.tokens.expand(patches.shape[0], -1, -1), patches], 1) + self.positions
        return self.norm(self.blocks(tokens)[:, :2]).mean(1)

    def load_start(self, tensors: Mapping[str, Tensor]) -> None:
        root = "" if "embeddings.cls_token" in tensors else "audio_spectrogram_transformer."
        names = {"norm1": "layernorm_before", "norm2": "layernorm_after", "out": "attention.output.dense"}
        names |= {"up": "intermediate.dense", "down": "output.dense"}
        names |= {name: f"attention.attention.{name}" for name in ("query", "key", "value")}
        state = _block_state(tensors, f"{root}encoder.layer", len(self.blocks), names)
        for kind in ("weight", "bias"):
            state[f"patches.{kind}"] = tensors[f"{root}embeddings.patch_embeddings.projection.{kind}"]
            state[f"norm.{kind}"] = tensors[f"{root}layernorm.{kind}"]
        state["tokens"] = torch.cat([tensors[f"{root}embeddings.{kind}_token"] for kind in ("cls", "distillation")], 1)
        self.load_state_dict(state | {"positions": tensors[f"{root}embeddings.position_embeddings"]})
