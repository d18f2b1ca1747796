"""Keeping a member within its recipe's `most_bytes` and `most_macs` at its `precision`, before any training."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import torch

from hearabouts.data.cache import Sound
from hearabouts.errors import UsageError
from hearabouts.inference.signal import probe
from hearabouts.model.graphs import front_digest
from hearabouts.networks.networks import options_of
from hearabouts.onnx_export.complexity import Cost, cost_of
from hearabouts.progress import log
from hearabouts.training.quantise import quantise, trunk_nodes
from hearabouts.training.task import Task
from hearabouts.training.to_onnx import Whole, to_onnx

_NARROWEST = 0.1


def keep_within_limits(task: Task, sounds: Sequence[Sound]) -> None:
    """Narrow a network that would exceed them, as one with very many classes does. The recipe records the width."""
    for name, spec in task.trained.items():
        if not (spec.most_bytes or spec.most_macs or spec.precision == "int8"):
            continue
        asked = width = (options_of(spec.network) | spec.options).get("width")
        while True:
            cost = _cost(task, name, sounds)
            pairs = ((cost.network_bytes, spec.most_bytes), (cost.network_macs, spec.most_macs))
            excess = max((found / most for found, most in pairs if most), default=0)
            if excess <= 1:
                break
            if width is None or width <= _NARROWEST or task.source(name):
                raise UsageError(
                    f"With {len(task.labels):,} classes, '{name}' takes {cost.network_bytes:,} bytes and "
                    f"{cost.network_macs:,} multiply-accumulates for 1 s, which is over its limits, and it cannot be "
                    "made narrower. Raise most_bytes or most_macs, or set them to 0."
                )
            width = max(_NARROWEST, round(min(width / excess**0.5, width - 0.02), 2))
            spec.options = spec.options | {"width": width}
        if width != asked:
            log.warning("To keep within most_bytes and most_macs, '%s' has the width %g, not %g.", name, width, asked)


def _cost(task: Task, name: str, sounds: Sequence[Sound]) -> Cost:
    """Of the graph that would be saved."""
    spec, member = task.recipe.members[name], task.describe(name)
    whole = Whole(task.network(name)[0], spec.normalise)
    with torch.no_grad():  # new batch norms are all alike, and the exporter would store their tensors only once
        whole.train()(torch.from_numpy(probe(member.window[1], 2)))
    model = to_onnx(whole, member.window[1])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "member.onnx"
        path.write_bytes(model.SerializeToString())
        if spec.precision == "int8":
            if not (front_digest(model) and trunk_nodes(model.graph)):
                raise UsageError(f"'{name}' cannot be int8: only convolutions behind a `front` can.")
            source, path = path, path.with_stem("int8")
            quantise(source, path, trunk_nodes(model.graph, head=True), sounds[:1], member.window[0], clip=False)
        return cost_of(member, path)
