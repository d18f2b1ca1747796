"""The user's own ONNX file as a frozen encoder."""

import numpy as np
import onnx
import torch
from msgspec.structs import replace
from onnx import helper, numpy_helper
from torch import Tensor, nn

from hearabouts.audio.check_signal import check_signal
from hearabouts.errors import HearaboutsError, first_line
from hearabouts.inference.runtimes import choose_engine, open_runner
from hearabouts.model.graphs import float_tensor
from hearabouts.networks.network import prepare_export
from hearabouts.networks.resampling import Resample
from hearabouts.storage import as_path, checksum, digest
from hearabouts.training.member_plan import MemberPlan
from hearabouts.training.probe.encoders import Encoder, Runtime
from hearabouts.training.save.to_onnx import trace
from hearabouts.version import __version__

_TRACED_OPSETS = (11, 20)  # the oldest and newest at which torch can write the resampler


class OnnxEncoder(Encoder):
    """Any ONNX file whose input is a 16 kHz waveform. Its embedding is averaged over any axis of frames."""

    normalises = False  # the file gets the sound as it is

    def __init__(self, plan: MemberPlan) -> None:
        self.plan, self.runtime = plan, Runtime(choose_engine(), "float32")
        self._own_rate = plan.architecture.network_rate(plan.sample_rate)
        file = as_path(plan.recipe.start)
        try:
            model = onnx.load(file)
            self.member = replace(plan.describe(), batches=False)
            if length := _fixed_length(model):
                self.member = replace(
                    self.member, min_window_s=length / self._own_rate, max_window_s=length / self._own_rate
                )
            self._graph = self._wrapped(model).SerializeToString()
            self._run = open_runner("onnxruntime", self.graph)
            self._run(check_signal(self.window.longest))
        except Exception as error:  # protobuf, onnx and onnxruntime each have their own classes of errors
            raise HearaboutsError(f"{file} does not map a waveform to an embedding: {first_line(error)}") from error
        self.key = digest(__version__, self.member.start_revision, checksum(self._graph), plan.sample_rate, self.window)

    @property
    def network(self) -> None:
        return None

    def graph(self) -> bytes:
        return self._graph

    def exact_embeddings(self, windows: np.ndarray) -> np.ndarray:
        return np.concatenate([self._run(window[None])[0] for window in windows])

    def _wrapped(self, model: onnx.ModelProto) -> onnx.ModelProto:
        """The graph, made to take (1, samples) as `waveform` and to give (1, size) as `embedding`."""
        own_input, names = _only_input(model), [value.name for value in model.graph.output]
        output = self.plan.recipe.options.get("output") or next((n for n in names if "embed" in n.lower()), names[0])
        if output not in names:
            raise ValueError(f"it has no output '{output}' (its outputs are {', '.join(names)}).")
        input_shape = [1] * (len(own_input.type.tensor_type.shape.dim) - 1) + [-1]
        example = check_signal(self.member.window(self._own_rate).longest).reshape(input_shape)
        size = open_runner("onnxruntime", model.SerializeToString)(example)[names.index(output)].shape[-1]

        wrapped = onnx.compose.add_prefix(model, "own/")
        graph = wrapped.graph
        before = self._resampler(model) if self._own_rate != self.plan.sample_rate else onnx.GraphProto()
        at_own_rate = before.output[0].name if before.output else "waveform"
        nodes = [
            *before.node,
            helper.make_node("Reshape", [at_own_rate, "input.shape"], [f"own/{own_input.name}"]),
            *graph.node,
            helper.make_node("Reshape", [f"own/{output}", "frames.shape"], ["frames"]),
            helper.make_node("Transpose", ["frames"], ["channels"], perm=[0, 2, 1]),
            helper.make_node("GlobalAveragePool", ["channels"], ["mean"]),
            helper.make_node("Flatten", ["mean"], ["embedding"]),
        ]
        shapes = {"input.shape": input_shape, "frames.shape": [1, -1, size]}
        constants = [numpy_helper.from_array(np.array(shape, np.int64), name) for name, shape in shapes.items()]
        graph.CopyFrom(
            helper.make_graph(
                nodes,
                graph.name,
                [float_tensor("waveform", ["batch", "samples"])],
                [float_tensor("embedding", ["batch", size])],
                [*before.initializer, *graph.initializer, *constants],
                sparse_initializer=graph.sparse_initializer,
            )
        )
        wrapped.ir_version = max(wrapped.ir_version, 4)  # earlier versions want every constant listed as an input
        return wrapped

    def _resampler(self, model: onnx.ModelProto) -> onnx.GraphProto:
        """Nodes from the model's sample rate to the file's, in the file's own operator set."""
        opset = next(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx"))
        if opset < _TRACED_OPSETS[0]:
            raise ValueError(f"its operator set {opset} is too old for resampling. Use sample_rate={self._own_rate}.")
        module = _ResampleToLength(self.plan.sample_rate, self._own_rate, _fixed_length(model))
        prepare_export(module)
        example = torch.from_numpy(check_signal(self.window.longest))
        return trace(module, example, ["resampled"], min(opset, _TRACED_OPSETS[1])).graph


class _ResampleToLength(nn.Module):
    """A window's length is rounded at both rates, so a graph of one fixed `length` gets exactly that cut out."""

    def __init__(self, from_rate: int, to_rate: int, length: int | None) -> None:
        super().__init__()
        self.resample, self.length = Resample(from_rate, to_rate), length

    def forward(self, waveform: Tensor) -> Tensor:
        if self.length is None:
            return self.resample(waveform)
        return self.resample(nn.functional.pad(waveform, (0, self.length // 100)))[:, : self.length]


def _only_input(model: onnx.ModelProto) -> onnx.ValueInfoProto:
    constants = {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in constants]
    if len(inputs) != 1:
        raise ValueError(f"it must have one input, not {len(inputs)}.")
    return inputs[0]


def _fixed_length(model: onnx.ModelProto) -> int | None:
    """The one number of samples that the graph takes, if it takes no other."""
    length = _only_input(model).type.tensor_type.shape.dim[-1].dim_value
    return length if length > 1 else None
