"""The transformer layer of Whisper and AST."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional


class TransformerBlock(nn.Module):
    """A pre-norm layer on (batch, tokens, size): self-attention, then a feed-forward network."""

    def __init__(self, size: int, heads: int, inner: int, epsilon: float) -> None:
        super().__init__()
        self.heads, self.head_size = heads, size // heads
        self.norm1, self.norm2 = nn.LayerNorm(size, epsilon), nn.LayerNorm(size, epsilon)
        self.query, self.key, self.value, self.out = (nn.Linear(size, size) for _ in range(4))
        self.up, self.down = nn.Linear(size, inner), nn.Linear(inner, size)

    def forward(self, tokens: Tensor) -> Tensor:
        normed = self.norm1(tokens)
        query, key, value = (self._split_heads(layer(normed)) for layer in (self.query, self.key, self.value))
        attended = functional.scaled_dot_product_attention(query, key, value)
        tokens = tokens + self.out(attended.transpose(1, 2).flatten(2))
        return tokens + self.down(functional.gelu(self.up(self.norm2(tokens))))

    def _split_heads(self, tokens: Tensor) -> Tensor:
        return tokens.reshape(tokens.shape[0], -1, self.heads, self.head_size).transpose(1, 2)


def blocks_state(tensors: Mapping[str, Tensor], prefix: str, count: int, names: Mapping[str, str]) -> dict[str, Tensor]:
    """The first `count` layers under a checkpoint's `prefix`, as `blocks.*`. `names` maps our names to its own."""
    state = {}
    for index in range(count):
        for ours, theirs in names.items():
            weight = tensors[f"{prefix}.{index}.{theirs}.weight"]
            no_bias = torch.zeros(len(weight))  # Whisper's keys have none
            state[f"blocks.{index}.{ours}.weight"] = weight
            state[f"blocks.{index}.{ours}.bias"] = tensors.get(f"{prefix}.{index}.{theirs}.bias", no_bias)
    return state
