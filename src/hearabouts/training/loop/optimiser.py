"""Adam or AdamW for a network's parameters, or Muon for its convolutions beside AdamW for the rest."""

import torch
from torch import Tensor, nn

from hearabouts.training.recipe import MemberRecipe


class Optimiser:
    """The parameters that `pretrained` names learn slower."""

    def __init__(self, parameters: dict[str, nn.Parameter], spec: MemberRecipe, pretrained: set[str]) -> None:
        self._parameters = {name: parameter for name, parameter in parameters.items() if parameter.requires_grad}
        device = next(iter(parameters.values())).device
        # Muon takes matrices. A channels-last filter bank is one, in the same memory.
        self._matrices = {
            name: _as_matrix(parameter.detach())
            for name, parameter in self._parameters.items()
            if spec.optimiser == "muon" and parameter.ndim == 4 and parameter.shape[1] > 1
        }
        self._rest: dict[str, Tensor] = {
            name: value for name, value in self._parameters.items() if name not in self._matrices
        }
        self.can_be_graphed = device.type == "cuda" and not self._matrices

        def groups(tensors: dict[str, Tensor]) -> list[dict]:
            return [
                {
                    "params": chosen,
                    "share": share,
                    "lr": torch.tensor(spec.rate, device=device) if self.can_be_graphed else spec.rate,
                }
                for slow, share in ((False, 1.0), (True, spec.pretrained_rate_share))
                if (chosen := [tensor for name, tensor in tensors.items() if (name in pretrained) == slow])
            ]

        adam = torch.optim.Adam if spec.optimiser == "adam" else torch.optim.AdamW
        self._all: list[torch.optim.Optimizer] = [
            adam(groups(self._rest), weight_decay=spec.weight_decay, fused=True, capturable=self.can_be_graphed)
        ]
        if self._matrices:
            self._all.append(
                torch.optim.Muon(groups(self._matrices), weight_decay=spec.weight_decay, adjust_lr_fn="match_rms_adamw")
            )

    def set_rate(self, rate: float) -> None:
        for group in (group for optimiser in self._all for group in optimiser.param_groups):
            if isinstance(group["lr"], Tensor):
                group["lr"].fill_(rate * group["share"])
            else:
                group["lr"] = rate * group["share"]

    def zero_grad(self) -> None:
        for parameter in self._parameters.values():
            parameter.grad = None

    def step(self) -> None:
        for name, matrix in self._matrices.items():
            gradient = self._parameters[name].grad
            matrix.grad = None if gradient is None else _as_matrix(gradient)
        for optimiser in self._all:
            optimiser.step()

    def state(self) -> dict[str, Tensor]:
        return {
            f"{prefix}.{name}.{key}": value
            for prefix, optimiser, tensors in zip(
                ("adam", "muon"), self._all, (self._rest, self._matrices), strict=False
            )
            for name, tensor in tensors.items()
            for key, value in optimiser.state.get(tensor, {}).items()
        }

    def restore(self, saved: dict[str, Tensor]) -> None:
        for name, parameter in self._rest.items():
            if f"adam.{name}.step" in saved:
                # Fused Adam walks memory, so the moments must be laid out as their parameter is.
                moments = {
                    key: torch.empty_like(parameter).copy_(saved[f"adam.{name}.{key}"])
                    for key in ("exp_avg", "exp_avg_sq")
                }
                count = saved[f"adam.{name}.step"].to(parameter.device, copy=True)
                self._all[0].state[parameter] = {"step": count, **moments}
        for name, matrix in self._matrices.items():
            if (momentum := saved.get(f"muon.{name}.momentum_buffer")) is not None:
                self._all[1].state[matrix] = {"momentum_buffer": momentum.to(matrix.device, copy=True)}


def _as_matrix(filters: Tensor) -> Tensor:
    return filters.permute(0, 2, 3, 1).flatten(1)
