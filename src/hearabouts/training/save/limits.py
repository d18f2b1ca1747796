"""Keeping a member within its recipe's `most_bytes` and `most_macs` at its `precision`, before any training."""

import math
from collections.abc import Sequence
from dataclasses import replace

import msgspec
import torch

from hearabouts.audio.check_signal import check_signal
from hearabouts.data.sounds import Sound
from hearabouts.errors import UsageError
from hearabouts.model.graphs import front_digest
from hearabouts.onnx_export.complexity import Cost, cost_of
from hearabouts.progress import log
from hearabouts.training.member_plan import MemberPlan
from hearabouts.training.save.quantise import backbone_nodes, quantise
from hearabouts.training.save.to_onnx import to_onnx

_NARROWEST = 0.1


def within_limits(plan: MemberPlan, sounds: Sequence[Sound]) -> MemberPlan:
    """The plan, with a narrower network if it would exceed a limit, as one with very many classes does."""
    recipe = plan.recipe
    if not (recipe.most_bytes or recipe.most_macs or recipe.precision == "int8"):
        return plan
    asked = width = {**plan.architecture.options, **recipe.options}.get("width")
    while (excess := _excess(plan, cost := _cost(plan, sounds))) > 1:
        if width is None or width <= _NARROWEST or any(plan.initialisation):
            raise UsageError(
                f"With {len(plan.classes):,} classes, '{plan.name}' takes {cost.network_bytes:,} bytes and "
                f"{cost.network_macs:,} multiply-accumulates for 1 s, which is over its limits, and it cannot be "
                "made narrower. Raise most_bytes or most_macs, or set them to 0."
            )
        # Both costs grow with about the square of the width.
        width = max(_NARROWEST, round(min(width / math.sqrt(excess), width - 0.02), 2))
        plan = replace(plan, recipe=msgspec.structs.replace(recipe, options=recipe.options | {"width": width}))
    if width != asked:
        log.warning("To keep within most_bytes and most_macs, '%s' has the width %g, not %g.", plan.name, width, asked)
    return plan


def _excess(plan: MemberPlan, cost: Cost) -> float:
    """The largest cost as a multiple of its limit."""
    pairs = ((cost.network_bytes, plan.recipe.most_bytes), (cost.network_macs, plan.recipe.most_macs))
    return max((found / limit for found, limit in pairs if limit), default=0)


def _cost(plan: MemberPlan, sounds: Sequence[Sound]) -> Cost:
    """Of the graph that would be saved."""
    network = plan.for_inference(plan.build().network)
    with torch.no_grad():  # new batch norms are all alike, and the exporter would store their tensors only once
        network.train()(torch.from_numpy(check_signal(plan.window.longest, 2)))
    model = to_onnx(network, plan.window.longest)
    graph = model.SerializeToString()
    if plan.recipe.precision == "int8":
        if not (front_digest(model) and backbone_nodes(model.graph)):
            raise UsageError(f"'{plan.name}' cannot be int8: only convolutions behind a `front` can.")
        nodes = backbone_nodes(model.graph, with_head=True)
        graph = quantise(graph, nodes, sounds[:1], plan.window.shortest, clip_peaks=False)
    return cost_of(plan.describe(), graph, plan.sample_rate)
