"""Frozen embedding generators as ONNX graphs from `waveform` to `embedding`: a listed network, or the user's file."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor

from hearabouts.audio import SAMPLE_RATE
from hearabouts.errors import HearaboutsError
from hearabouts.inference.engine import GPU_BATCH, Listener
from hearabouts.inference.members import open_listener
from hearabouts.inference.runtimes import choose_engine, open_runner, precisions_of
from hearabouts.inference.signal import probe
from hearabouts.machine import cache_dir, forget_unused
from hearabouts.model.card import File
from hearabouts.model.graphs import float_tensor, front_digest, keep_part
from hearabouts.networks.networks import fetch_start
from hearabouts.storage import digest, replacing, stamp
from hearabouts.training.hearing import torch_runner
from hearabouts.training.task import Task
from hearabouts.training.to_onnx import Whole, to_onnx
from hearabouts.version import __version__


class Generator:
    """A listed network with start weights. Its exported graph is cached, and makes the embeddings."""

    def __init__(self, task: Task, name: str) -> None:
        self.task, self.spec, self.member = task, task.recipe.members[name], task.describe(name)
        source = task.source(name)
        start = fetch_start(self.spec.network, task.start(name))
        weights: object = start and stamp(start.weights)
        if source and task.parent:
            weights = task.parent.card.files[source.weights]
        if weights is None:  # random weights, or a class of the user's that loads its own: only its output tells
            weights = self.embed(torch.from_numpy(probe(self.member.window[0]))).tolist()
        self.key = digest(
            __version__, self.spec.network, self.spec.options, self.spec.normalise, self.member.window, weights
        )

    @cached_property
    def whole(self) -> Whole | None:
        return Whole(self.task.network(self.member.name)[0], self.spec.normalise).eval()

    def embed(self, waveform: Tensor) -> Tensor:
        """The reference that an exported member is checked against."""
        assert self.whole
        with torch.no_grad():
            return self.whole.cpu()(waveform)[0]

    def export(self) -> onnx.ModelProto:
        assert self.whole
        return keep_part(to_onnx(self.whole, self.member.window[1]), "waveform", ["embedding"])

    @cached_property
    def path(self) -> Path:
        path = cache_dir("generators") / f"{self.key}.onnx"
        if not path.exists():
            with replacing(path, durable=True) as temporary:
                temporary.write_bytes(self.export().SerializeToString())
        path.touch()
        forget_unused(path.parent)
        return path

    @property
    def method(self) -> tuple[str, str]:
        """What computes the embeddings, and at which precision: the fastest that is at hand."""
        hardware, engine = self.task.hardware, choose_engine()
        if hardware.device.type != "cpu" and self.spec.network != "onnx":
            return hardware.device.type, "torch bfloat16" if hardware.bfloat16 else "torch float32"
        reduced = self.task.recipe.bfloat16 and self.spec.network != "onnx" and "bfloat16" in precisions_of(engine)
        return engine, "bfloat16" if reduced else "float32"

    def listener(self) -> Listener:
        engine, precision = self.method
        if precision.startswith("torch") and self.whole:
            return Listener(self.member.window, torch_runner(self.whole, self.task.hardware), None, GPU_BATCH)
        member = replace(self.member, front=front_digest(onnx.load(self.path)))
        return open_listener(member, self.path, engine, precision, self.key)


class OnnxGenerator(Generator):
    """Any ONNX file whose input is a 16 kHz waveform. Its embedding is averaged over any axis of frames."""

    def __init__(self, task: Task, name: str) -> None:
        self.task, self.spec, self.member = task, task.recipe.members[name], task.describe(name)
        self._file = Path(self.spec.start).expanduser()
        if not self._file.is_file():
            raise HearaboutsError(
                f"The member '{name}' needs an ONNX file as its start, and there is no '{self._file}'."
            )
        try:
            self._graph = self._adapt(onnx.load(self._file))
            graph = self._graph.SerializeToString()
            self._run = open_runner("onnxruntime", lambda: graph)
            self._run(probe(self.member.window[1]))
        except HearaboutsError:
            raise
        except Exception as error:  # protobuf, onnx and onnxruntime each have their own classes of errors
            reason = str(error).strip().splitlines()[0]
            raise HearaboutsError(f"{self._file} does not map a waveform to an embedding: {reason}") from error
        self.key = digest(__version__, File.of(self._file), self.spec.options, self.member.window)

    @cached_property
    def whole(self) -> None:
        return None

    def embed(self, waveform: Tensor) -> Tensor:
        return torch.cat([torch.from_numpy(self._run(row.numpy())[0]) for row in waveform.split(1)])

    def export(self) -> onnx.ModelProto:
        return self._graph

    def _adapt(self, model: onnx.ModelProto) -> onnx.ModelProto:
        """Wrap the graph so that it takes (1, samples) as `waveform` and gives (1, size) as `embedding`."""
        constants = {tensor.name for tensor in model.graph.initializer}
        inputs = [value for value in model.graph.input if value.name not in constants]
        names = [value.name for value in model.graph.output]
        output = self.spec.options.get("output") or next((n for n in names if "embed" in n.lower()), names[0])
        if len(inputs) != 1 or output not in names:
            raise ValueError(f"it must have one input, and an output to take (its outputs are {', '.join(names)}).")
        dims = [dim.dim_value for dim in inputs[0].type.tensor_type.shape.dim]
        if dims[-1] > 1:  # it takes one length only
            self.member.min_window_s = self.member.max_window_s = dims[-1] / SAMPLE_RATE
        self.member.batches = False
        original = model.SerializeToString()
        sample = probe(self.member.window[1]).reshape([1] * (len(dims) - 1) + [-1])
        size = open_runner("onnxruntime", lambda: original)(sample)[names.index(output)].shape[-1]
        model = onnx.compose.add_prefix(model, "own/")
        graph = model.graph
        shapes = {"given": [*sample.shape[:-1], -1], "frames": [1, -1, size]}
        graph.initializer.extend(
            numpy_helper.from_array(np.array(s, np.int64), f"{n}.shape") for n, s in shapes.items()
        )
        graph.node.insert(0, helper.make_node("Reshape", ["waveform", "given.shape"], [f"own/{inputs[0].name}"]))
        graph.node.extend(
            [
                helper.make_node("Reshape", [f"own/{output}", "frames.shape"], ["frames"]),
                helper.make_node("Transpose", ["frames"], ["channels"], perm=[0, 2, 1]),
                helper.make_node("GlobalAveragePool", ["channels"], ["mean"]),
                helper.make_node("Flatten", ["mean"], ["embedding"]),
            ]
        )
        del graph.input[:], graph.output[:]
        graph.input.append(float_tensor("waveform", ["batch", "samples"]))
        graph.output.append(float_tensor("embedding", ["batch", size]))
        model.ir_version = max(model.ir_version, 4)  # earlier versions want every constant listed as an input
        return model


def generator_of(task: Task, name: str) -> Generator:
    return (OnnxGenerator if task.recipe.members[name].network == "onnx" else Generator)(task, name)
