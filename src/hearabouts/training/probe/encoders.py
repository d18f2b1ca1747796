"""Frozen encoders as ONNX graphs from `waveform` to `embedding`."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np
import onnx
from msgspec.structs import replace

from hearabouts.audio.check_signal import check_signal
from hearabouts.audio.windows import WindowRange
from hearabouts.caches import Cache
from hearabouts.inference.engine import GPU_BATCH, MemberSession
from hearabouts.inference.runtimes import choose_engine, fast_precisions
from hearabouts.inference.sessions import open_session
from hearabouts.model.card import Member
from hearabouts.model.graphs import front_digest, keep_part
from hearabouts.networks.network import NormalisedNetwork
from hearabouts.storage import digest
from hearabouts.training.experiment import Experiment
from hearabouts.training.member_plan import MemberPlan
from hearabouts.training.save.to_onnx import to_onnx
from hearabouts.training.torch_inference import torch_runner
from hearabouts.version import __version__


class Runtime(NamedTuple):
    """What computes the embeddings. Their last digits depend on it, so it is part of the cache's keys."""

    engine: str  # one of ours, or "torch"
    precision: str
    device: str = "cpu"


class Encoder(ABC):
    plan: MemberPlan
    member: Member
    key: str  # the same only for encoders that give the same embeddings
    runtime: Runtime
    normalises: bool  # whether it brings each window to one level

    @property
    def window(self) -> WindowRange:
        return self.member.window(self.plan.sample_rate)

    @property
    @abstractmethod
    def network(self) -> NormalisedNetwork | None: ...

    @abstractmethod
    def graph(self) -> bytes: ...

    @abstractmethod
    def exact_embeddings(self, windows: np.ndarray) -> np.ndarray:
        """What an exported member is checked against."""

    def open(self) -> MemberSession:
        graph = self.graph()
        member = replace(self.member, front=front_digest(onnx.load_from_string(graph)))
        return open_session(member, self.plan.sample_rate, graph, self.runtime.engine, self.runtime.precision, self.key)


class NetworkEncoder(Encoder):
    """A torch network without its classifier. On a CPU its exported graph, which is cached, makes the embeddings."""

    def __init__(self, experiment: Experiment, plan: MemberPlan) -> None:
        self.plan, self.member, self.normalises = plan, plan.describe(), plan.recipe.normalise
        self._hardware = experiment.hardware
        self.runtime = self._fastest_runtime(experiment.recipe.bfloat16)
        settings = (plan.recipe.network, plan.recipe.options, plan.recipe.normalise, plan.sample_rate, self.window)
        self.key = digest(__version__, settings, self._identity_of_weights())

    @cached_property
    def network(self) -> NormalisedNetwork:
        return self.plan.for_inference(self.plan.build().network)

    def graph(self) -> bytes:
        cache = Cache("encoders")
        cache.forget_unused()
        if (cached := cache.map(self.key)) is not None:
            return bytes(cached)
        graph = keep_part(to_onnx(self.network, self.window.longest), "waveform", ["embedding"]).SerializeToString()
        cache.write(self.key, graph)
        return graph

    def exact_embeddings(self, windows: np.ndarray) -> np.ndarray:
        return self.network.run_on_cpu(windows).embeddings

    def open(self) -> MemberSession:
        if self.runtime.engine == "torch":
            return MemberSession(self.window, torch_runner(self.network, self._hardware), batch_samples=GPU_BATCH)
        return super().open()

    def _fastest_runtime(self, allows_bfloat16: bool) -> Runtime:
        if self._hardware.device.type != "cpu":
            return Runtime("torch", "bfloat16" if self._hardware.bfloat16 else "float32", self._hardware.device.type)
        engine = choose_engine()
        return Runtime(engine, "bfloat16" if allows_bfloat16 and "bfloat16" in fast_precisions(engine) else "float32")

    def _identity_of_weights(self) -> object:
        pretrained, parent = self.plan.initialisation
        if parent:
            return parent.model.card.files[parent.member.weights]
        if pretrained and self.plan.architecture.front_end != "learned":
            return pretrained.revision, pretrained.config
        # Some weights are random, or a class of the user's loads its own: only the output tells.
        return self.exact_embeddings(check_signal(self.window.shortest)).tolist()
