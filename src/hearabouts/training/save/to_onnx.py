"""From a torch network to a member's graph, and the proof that both give the same scores."""

import io
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from hearabouts.errors import HearaboutsError
from hearabouts.inference.runtimes import open_runner
from hearabouts.inference.scores import calibrated, to_scores
from hearabouts.inference.signal import probe
from hearabouts.model.card import Member
from hearabouts.model.graphs import OPSET, float_tensor
from hearabouts.networks.frontends import MelPower, normalise_level

TOLERANCE = 1e-4


class Whole(nn.Module):
    """A network behind its level normalisation: all that a member does to a window."""

    def __init__(self, net: nn.Module, normalise: bool) -> None:
        super().__init__()
        self.net, self.normalise = net, normalise

    def forward(self, waveform: Tensor) -> tuple[Tensor, Tensor]:
        return self.net(normalise_level(waveform) if self.normalise else waveform)


class _WithFeatures(nn.Module):
    """Also gives what the front end computed, so that this tensor has a name in the graph."""

    def __init__(self, whole: Whole) -> None:
        super().__init__()
        self.whole = whole

    def forward(self, waveform: Tensor) -> tuple[Tensor, ...]:
        seen: list[Tensor] = []
        front = getattr(self.whole.net, "front", None)
        if not isinstance(front, nn.Module):
            return self.whole(waveform)
        with front.register_forward_hook(lambda _module, _inputs, features: seen.append(features)):
            return *self.whole(waveform), *seen


def to_onnx(whole: Whole, window: int) -> onnx.ModelProto:
    """A graph from `waveform` (batch, samples) to `embedding` and `logits`."""
    whole.cpu().float().eval()
    for module in whole.modules():
        if isinstance(module, MelPower):
            module.prepare_export()
    buffer = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        example = torch.from_numpy(probe(window, 2))
        wrapped = _WithFeatures(whole).eval()
        shapes = [tuple(tensor.shape) for tensor in wrapped(example)]
        names = ["embedding", "logits", "features"][: len(shapes)]
        # The tracing exporter takes under a second a network, which quick retraining depends on.
        torch.onnx.export(
            wrapped,
            (example,),
            buffer,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=OPSET,
            input_names=["waveform"],
            output_names=names,
            dynamic_axes={"waveform": {0: "batch", 1: "samples"}},
        )
    model = onnx.load_from_string(buffer.getvalue())
    del model.graph.output[:]
    model.graph.output.extend(
        float_tensor(name, ["batch", shape[1]]) for name, shape in zip(names[:2], shapes, strict=False)
    )
    if "features" in names:
        model.graph.value_info.append(float_tensor("features", ["batch", *shapes[2][1:-1], "frames"]))
    return model


def check_export(member: Member, graph: Path, reference: Callable[[Tensor], Tensor], sound: np.ndarray) -> float:
    """Compare the graph's scores with torch's on short, silent and long, real input. Gives the largest gap."""
    run, (shortest, longest) = open_runner("onnxruntime", lambda: graph), member.window
    short = np.concatenate([probe(shortest), np.zeros((1, shortest), np.float32)])
    gaps = []
    for batch in (*np.split(short, 1 if member.batches else 2), np.resize(sound, (1, longest))):
        with torch.no_grad():
            expected = reference(torch.from_numpy(batch)).numpy()
        found, wanted = (to_scores(calibrated(logits, member), False) for logits in (run(batch)[1], expected))
        gaps.append(np.abs(found - wanted).max())
    gap = float(np.max(gaps))
    if not gap <= TOLERANCE:
        raise HearaboutsError(
            f"The exported graph of '{member.name}' differs from its network by {gap:.2g} "
            f"(at most {TOLERANCE:g} is allowed), so no model was written."
        )
    return gap
