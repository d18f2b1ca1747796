"""From a torch network to a member's graph, and the check that both give the same scores."""

import io
import warnings
from collections.abc import Callable, Sequence

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from hearabouts.audio import Samples
from hearabouts.audio.check_signal import check_signal
from hearabouts.audio.windows import WindowRange
from hearabouts.errors import HearaboutsError
from hearabouts.inference.runtimes import open_runner
from hearabouts.inference.scores import calibrated
from hearabouts.labelling import Labelling
from hearabouts.model.card import Member
from hearabouts.model.graphs import OPSET, float_tensor
from hearabouts.networks.network import NormalisedNetwork, prepare_export

TOLERANCE = 1e-4  # in scores
_LOGIT_TOLERANCE = 0.05  # scores near 0 or 1 would hide a wrong logit


class _WithFeatures(nn.Module):
    """Also gives what the front end computed, so that this tensor has a name in the graph."""

    def __init__(self, network: NormalisedNetwork) -> None:
        super().__init__()
        self.normalised = network

    def forward(self, waveform: Tensor) -> tuple[Tensor, ...]:
        front = getattr(self.normalised.network, "front", None)
        if not isinstance(front, nn.Module):
            return self.normalised(waveform)
        features: list[Tensor] = []
        with front.register_forward_hook(lambda _module, _inputs, output: features.append(output)):
            return *self.normalised(waveform), *features


def to_onnx(network: NormalisedNetwork, window: int) -> onnx.ModelProto:
    """A graph from `waveform` (batch, samples) to `embedding` and `logits`."""
    prepare_export(network.cpu().float().eval())
    wrapped, example = _WithFeatures(network).eval(), torch.from_numpy(check_signal(window, 2))
    with torch.no_grad():
        shapes = dict(zip(("embedding", "logits", "features"), (out.shape for out in wrapped(example)), strict=False))
    model = trace(wrapped, example, list(shapes))
    del model.graph.output[:]
    model.graph.output.extend(float_tensor(name, ["batch", shapes[name][1]]) for name in ("embedding", "logits"))
    if "features" in shapes:
        model.graph.value_info.append(float_tensor("features", ["batch", *shapes["features"][1:-1], "frames"]))
    return model


def trace(module: nn.Module, example: Tensor, outputs: Sequence[str], opset: int = OPSET) -> onnx.ModelProto:
    """torch's tracing exporter is deprecated, but takes under a second a network, which quick retraining depends on."""
    buffer = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module,
            (example,),
            buffer,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=opset,
            input_names=["waveform"],
            output_names=list(outputs),
            dynamic_axes={"waveform": {0: "batch", 1: "samples"}},
        )
    return onnx.load_from_string(buffer.getvalue())


def check_export(
    member: Member,
    window: WindowRange,
    graph: bytes,
    exact_logits: Callable[[np.ndarray], np.ndarray],
    sound: Samples,
    labelling: Labelling,
) -> float:
    """Compare the graph with torch on short, silent, and long, real input. Gives the largest gap between scores."""
    run = open_runner("onnxruntime", lambda: graph)
    short = [check_signal(window.shortest), np.zeros((1, window.shortest), np.float32)]
    batches = [np.concatenate(short)] if member.batches else short
    batches.append(np.resize(sound, (1, window.longest)))
    found = calibrated(np.concatenate([run(batch)[1] for batch in batches]), member)
    expected = calibrated(np.concatenate([exact_logits(batch) for batch in batches]), member)
    gap = float(np.abs(labelling.to_scores(found) - labelling.to_scores(expected)).max())
    if not (gap <= TOLERANCE and np.allclose(found, expected, rtol=0.01, atol=_LOGIT_TOLERANCE)):
        raise HearaboutsError(
            f"The exported graph of '{member.name}' differs from its network by {gap:.2g} in scores (at most "
            f"{TOLERANCE:g} is allowed) and {np.abs(found - expected).max():.2g} in logits, so no model was written."
        )
    return gap
