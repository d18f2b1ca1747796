"""The code for GPUs, on mocks and on a stand-in device."""

import json
import subprocess
import sys
import weakref
from contextlib import nullcontext
from pathlib import Path

import pytest
import torch
from sounds import RATE, write_classes
from stored_models import TINY
from torch.nn import functional

import hearabouts
from hearabouts.errors import UsageError
from hearabouts.labelling import SINGLE_LABEL
from hearabouts.networks.registry import build_network
from hearabouts.training import hardware
from hearabouts.training.hardware import Hardware, open_hardware
from hearabouts.training.loop.cuda_graph import WARM_UP_STEPS
from hearabouts.training.loop.losses import Objective, Targets
from hearabouts.training.loop.step import TrainingStep
from hearabouts.training.recipes.schema import MemberRecipe

CPU = Hardware(torch.device("cpu"), bfloat16=False)
NO_KERNEL = "CUDA error: no kernel image is available for execution on the device"


class LaidOutAsOnMps(Hardware):
    channels_last = Hardware(torch.device("mps"), bfloat16=False).channels_last


def new_step(machine=CPU, network="tiny", **settings):
    torch.manual_seed(0)
    recipe = MemberRecipe(network, **settings)
    built = build_network(network, 4, RATE, dropout=0.3, options={"width": 0.25 if network != "vgg12" else 0.06})
    return TrainingStep(Objective(built, recipe, SINGLE_LABEL), recipe, machine, batch_size=4, planned_steps=10**6)


def take_steps(step, count):
    """Each step has its own batch and learning rate. Gives the losses."""
    return [step(torch.randn(4, RATE), Targets(torch.eye(4).roll(n, 0)), 0.01 / (1 + n)) for n in range(count)]


@pytest.mark.parametrize("network", ["tiny", "vgg12", "aclnet", "aclresnet50", "resnet50", "efficientat"])
def test_on_mps_no_batch_norm_gets_channels_last_input(network):
    def layouts(machine):
        step, contiguous = new_step(machine, network), []
        for module in step.result.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.register_forward_pre_hook(lambda _, inputs: contiguous.append(inputs[0].is_contiguous()))
        take_steps(step, 1)
        return contiguous

    assert all(layouts(LaidOutAsOnMps(CPU.device, False))) and not all(layouts(CPU))


def test_muon_moves_the_filters_alike_in_both_layouts_and_resumes_from_one_in_the_other():
    first = new_step(optimiser="muon")
    take_steps(first, 2)
    state = {name: tensor.clone() for name, tensor in first.state().items()}
    moves = []
    for machine in (CPU, LaidOutAsOnMps(CPU.device, False)):
        step = new_step(machine, optimiser="muon")
        step.restore(state)
        take_steps(step, 1)
        moves.append(step.result.backbone[3].weight.detach() - state["network.backbone.3.weight"])
    assert moves[0].norm() > 0.01 and (moves[0] - moves[1]).norm() < 0.05 * moves[0].norm()


@pytest.fixture
def old_gpu(monkeypatch):
    """A GPU that is listed and holds tensors, but has no kernel for a convolution in this build."""
    ones = torch.ones

    def no_kernel(*_):
        raise RuntimeError(f"{NO_KERNEL}\nFor debugging consider passing CUDA_LAUNCH_BLOCKING=1")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", lambda *shape, device, **options: ones(*shape, **options))
    monkeypatch.setattr(functional, "conv2d", no_kernel)


@pytest.mark.parametrize("name", [None, "auto"])
def test_a_gpu_that_was_chosen_automatically_and_cannot_run_gives_way_to_the_cpu(name, old_gpu, caplog):
    with open_hardware(name, bfloat16=False) as machine:
        assert machine == CPU
    assert f"cannot use cuda:0 ({NO_KERNEL}), so the CPU trains" in caplog.text


def test_a_named_gpu_that_cannot_run_is_an_error_with_the_reason(old_gpu):
    with pytest.raises(UsageError, match=rf"'cuda' is not available here \({NO_KERNEL}\)"):
        hardware.choose_device("cuda")


@pytest.mark.parametrize("name", ["gpu", "meta", "cuda:x", "cuda:", "cuda:99", "cuda:99999999999999999999", ""])
def test_a_device_that_does_not_exist_is_an_error_that_lists_the_kinds(name):
    with pytest.raises(UsageError, match="Devices are cpu, cuda, cuda:N and mps"):
        hardware.choose_device(name)


class MockGraphs:
    """Its graph runs the recorded work afresh. The subclasses have the faults that a real graph can have."""

    get_rng_state, set_rng_state = staticmethod(torch.get_rng_state), staticmethod(torch.set_rng_state)
    warming_up = nullcontext
    replays = 0

    def capture(self, work):
        def replay():
            self.replays += 1
            return self.run(work)

        return replay

    def run(self, work):
        return work()


class CaptureFails(MockGraphs):
    def capture(self, work):
        work()
        raise RuntimeError("operation not permitted when stream is capturing")


class ReplayFails(MockGraphs):
    def run(self, work):
        work()
        raise RuntimeError("out of memory")


class OtherRandomNumbers(MockGraphs):
    def run(self, work):
        torch.manual_seed(1)
        return work()


class NoOptimiser(MockGraphs):
    """The loss is right, but the weights stay."""

    def run(self, work):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(torch.optim.Adam, "step", lambda _: None)
            return work()


class NotANumber(MockGraphs):
    def run(self, work):
        return work() * torch.nan


@pytest.mark.parametrize(
    ("graphs", "replays", "warning"),
    [
        (MockGraphs(), 3, ""),
        (CaptureFails(), 0, "cannot be captured as a CUDA graph, so it runs slower: operation not permitted"),
        (ReplayFails(), 1, "cannot be captured"),
        (OtherRandomNumbers(), 1, "does not give the result of an ordinary step"),
        (NoOptimiser(), 1, "does not give the result of an ordinary step"),
        (NotANumber(), 1, "does not give the result of an ordinary step"),
    ],
    ids=lambda value: type(value).__name__ if isinstance(value, MockGraphs) else "",
)
def test_a_graph_is_used_only_if_it_repeats_an_ordinary_step_and_its_trial_leaves_no_trace(
    graphs, replays, warning, monkeypatch, caplog
):
    ordinary = new_step(averaging_share=0.5)
    losses = take_steps(ordinary, WARM_UP_STEPS + 3)
    monkeypatch.setattr(TrainingStep, "_graphs", lambda *_: graphs)
    graphed = new_step(averaging_share=0.5)
    torch.testing.assert_close(take_steps(graphed, WARM_UP_STEPS + 3), losses, atol=0, rtol=0)
    torch.testing.assert_close(graphed.state(), ordinary.state(), atol=0, rtol=0)
    assert graphs.replays == replays and graphed.setup_steps == WARM_UP_STEPS + 1
    assert warning in caplog.text and len(caplog.records) == (1 if warning else 0)


def test_a_network_that_fails_to_compile_trains_without_compiling(monkeypatch, caplog):
    def no_headers(*_):
        raise OSError("Python.h: No such file or directory")

    losses = take_steps(new_step(), 2)
    monkeypatch.setattr(TrainingStep, "_graphs", lambda *_: MockGraphs())
    monkeypatch.setattr("hearabouts.training.loop.step._has_compiler", lambda: True)
    monkeypatch.setattr(torch, "compile", lambda *_, **__: no_headers)
    assert take_steps(new_step(compile=True), 2) == losses
    assert caplog.text.count("torch.compile failed, so the network runs without it: Python.h") == 1


def test_a_finished_step_frees_its_memory_without_waiting_for_the_garbage_collector(monkeypatch):
    monkeypatch.setattr(TrainingStep, "_graphs", lambda *_: MockGraphs())
    step = new_step()
    take_steps(step, 2)
    network = weakref.ref(step.result)
    del step
    assert network() is None


RECIPE = """
validation_share = 0.25
keep_checkpoints = 2
faster_forms = false
calibrate = true

[members.views]
network = "tiny"
options = { width = 0.25 }
epochs = 6
batch_size = 8
rate = 1e-2
optimiser = "muon"
teacher_views = 2
averaging_share = 0.1
label_smoothing = 0.1
dropout = 0.1
speed = 0.05
device_share = 0.5
mixup_alpha = 0.2
gain_db = 3
noise_db = [30, 60]
masks = 1
mask_share = 0.1
mixstyle_share = 0.2

[members.every_batch]
network = "aclnet"
options = { width = 0.25 }
epochs = 1
batch_size = 8
teacher_views = 0

[members.probe]
network = "tiny"
options = { width = 0.25 }
frozen = true
views = 1
device_share = 1.0
"""


def test_a_whole_run_mixes_no_devices_puts_no_float64_on_the_gpu_and_never_waits_within_a_step(tmp_path):
    data = write_classes(tmp_path / "data", sites=8, takes=2, seed=77)
    (tmp_path / "recipe.toml").write_text(RECIPE)
    script = Path(__file__).with_name("train_on_stand_in.py")
    command = [sys.executable, script, data, tmp_path / "recipe.toml", TINY, tmp_path / "model"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert result["calls"]["_fused_adamw_"] >= 18 and result["calls"]["_fused_adam_"] >= 3
    assert result["accuracy"] > 0.8
    assert len(hearabouts.load(tmp_path / "model").card.members) == 3
