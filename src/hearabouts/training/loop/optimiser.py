"""Adam or AdamW for a network's parameters, or Muon for its convolutions beside AdamW for the rest."""

from collections.abc import Collection, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from hearabouts.training.hardware import Hardware
from hearabouts.training.recipes.schema import MemberRecipe


class Optimiser:
    """The parameters that `pretrained` names have a lower learning rate."""

    def __init__(
        self,
        parameters: Mapping[str, nn.Parameter],
        recipe: MemberRecipe,
        pretrained: Collection[str],
        hardware: Hardware,
    ) -> None:
        self._recipe, self._pretrained, self._hardware = recipe, pretrained, hardware
        self._parameters = {name: parameter for name, parameter in parameters.items() if parameter.requires_grad}
        self._for_muon = {
            name: self._as_matrix(parameter.detach())
            for name, parameter in self._parameters.items()
            if recipe.optimiser == "muon" and parameter.ndim == 4 and parameter.shape[1] > 1
        }
        self._for_adam = {name: value for name, value in self._parameters.items() if name not in self._for_muon}
        self.is_capturable = hardware.device.type == "cuda" and not self._for_muon  # by a CUDA graph

        adam_class = torch.optim.Adam if recipe.optimiser == "adam" else torch.optim.AdamW
        self._adam = adam_class(
            self._groups(self._for_adam), weight_decay=recipe.weight_decay, fused=True, capturable=self.is_capturable
        )
        self._muon = None
        if self._for_muon:
            self._muon = torch.optim.Muon(
                self._groups(self._for_muon), weight_decay=recipe.weight_decay, adjust_lr_fn="match_rms_adamw"
            )

    def set_learning_rate(self, learning_rate: float) -> None:
        for group in self._adam.param_groups + (self._muon.param_groups if self._muon else []):
            if self.is_capturable:
                group["lr"].fill_(learning_rate * group["lr_factor"])
            else:
                group["lr"] = learning_rate * group["lr_factor"]

    def zero_grad(self) -> None:
        for parameter in self._parameters.values():
            parameter.grad = None

    def step(self) -> None:
        self._adam.step()
        if self._muon:
            for name, matrix in self._for_muon.items():
                gradient = self._parameters[name].grad
                matrix.grad = None if gradient is None else self._as_matrix(gradient)
            self._muon.step()

    def state(self) -> dict[str, Tensor]:
        """By parameter name, and in the parameters' shapes, so that another device can resume from it."""
        state: dict[str, Tensor] = {}
        for name, parameter in self._for_adam.items():
            state |= {f"adam.{name}.{key}": value for key, value in self._adam.state.get(parameter, {}).items()}
        for name, matrix in self._for_muon.items():
            if self._muon and matrix in self._muon.state:
                state[f"muon.{name}"] = torch.empty_like(self._parameters[name])
                self._as_matrix(state[f"muon.{name}"]).copy_(self._muon.state[matrix]["momentum_buffer"])
        return state

    def restore(self, saved: Mapping[str, Tensor]) -> None:
        for name, parameter in self._for_adam.items():
            if f"adam.{name}.step" in saved:
                self._adam.state[parameter] = {
                    "step": saved[f"adam.{name}.step"].to(parameter.device, copy=True),
                    "exp_avg": _laid_out_like(parameter, saved[f"adam.{name}.exp_avg"]),
                    "exp_avg_sq": _laid_out_like(parameter, saved[f"adam.{name}.exp_avg_sq"]),
                }
        for name, matrix in self._for_muon.items():
            if self._muon and f"muon.{name}" in saved:
                momentum = _laid_out_like(self._parameters[name], saved[f"muon.{name}"])
                self._muon.state[matrix] = {"momentum_buffer": self._as_matrix(momentum)}

    def _groups(self, tensors: Mapping[str, Tensor]) -> list[dict[str, Any]]:
        new = [tensor for name, tensor in tensors.items() if name not in self._pretrained]
        pretrained = [tensor for name, tensor in tensors.items() if name in self._pretrained]
        groups = []
        for chosen, factor in ((new, 1.0), (pretrained, self._recipe.pretrained_rate_share)):
            # A CUDA graph would keep a number for good, whereas it reads a tensor at each replay.
            learning_rate: float | Tensor = self._recipe.rate
            if self.is_capturable:
                learning_rate = torch.tensor(learning_rate, device=self._hardware.device)
            if chosen:
                groups.append({"params": chosen, "lr": learning_rate, "lr_factor": factor})
        return groups

    def _as_matrix(self, filters: Tensor) -> Tensor:
        """Muon takes matrices. With the columns in the order of memory, this is a view, and Muon moves the filters."""
        return (filters.permute(0, 2, 3, 1) if self._hardware.channels_last else filters).flatten(1)


def _laid_out_like(parameter: Tensor, values: Tensor) -> Tensor:
    """Fused Adam walks through memory, so its moments must have the layout of their parameter."""
    return torch.empty_like(parameter).copy_(values)
