"""Two local processes on loopback stand in for two machines."""

import os
import socket
import subprocess
import sys

import numpy as np
import pytest
import torch
from distributed import LocalCluster
from sounds import sound, write

import hearabouts

STEP = """
import os, sys, torch
from hearabouts.labelling import SINGLE_LABEL
from hearabouts.networks.registry import build_network
from hearabouts.training import hardware
from hearabouts.training.loop.losses import Objective, Targets
from hearabouts.training.loop.step import TrainingStep
from hearabouts.training.recipes.schema import MemberRecipe

if os.environ.get("RANK") == "0":  # only this process has a GPU that works
    hardware.choose_device = lambda name: torch.device("mps")

with hardware.open_hardware("cpu", bfloat16=False) as machine:
    torch.manual_seed(0)
    network, recipe = build_network("vgg12", 3, 16000, options={"width": 0.06}), MemberRecipe("")
    for index, layer in enumerate(network.backbone):
        if isinstance(layer, torch.nn.BatchNorm2d):
            network.backbone[index] = torch.nn.GroupNorm(1, layer.num_features)
    waveform, labels = torch.randn(7, 16000), torch.eye(3)[torch.arange(7) % 3]
    mine = slice(machine.rank, None, machine.processes)
    step = TrainingStep(Objective(network, recipe, SINGLE_LABEL), recipe, machine, batch_size=7)
    step(waveform[mine], Targets(labels[mine]), 1e-3)
    gradients = [parameter.grad for parameter in network.parameters()]
    torch.save(gradients, f"{sys.argv[1]}-{machine.processes}-{machine.rank}")
"""


def torchrun(*args):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    loopback = os.environ | {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    done = subprocess.run([*launch, *map(str, args)], env=loopback, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    return done


def test_two_processes_agree_on_a_device_and_take_the_step_of_one_on_the_joined_batch(tmp_path):
    (tmp_path / "step.py").write_text(STEP)
    subprocess.run([sys.executable, tmp_path / "step.py", tmp_path / "g"], check=True)
    assert torchrun(tmp_path / "step.py", tmp_path / "g").stderr.count("all of them train on the CPU") == 1
    for rank in (0, 1):
        torch.testing.assert_close(
            torch.load(tmp_path / f"g-2-{rank}"), torch.load(tmp_path / "g-1-0"), atol=1e-5, rtol=1e-3
        )


@pytest.mark.parametrize("taught", [False, True], ids=["alone", "with a teacher"])
def test_two_processes_write_one_model(data, recipe, model, tmp_path, taught):
    teaching = ["--teacher", model.path, "--set", "teacher_views=2", "--set", "optimiser=muon"] if taught else []
    options = ["--recipe", recipe, "--set", "members=vgg", "--device", "cpu", *teaching]
    done = torchrun("-m", "hearabouts", "train", data, "-o", tmp_path / "m", *options)
    assert done.stdout.count("The model is in") == 1 and "in each of 2 processes" in done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m", "m.report.html"]
    assert hearabouts.evaluate(tmp_path / "m", data).accuracy > 0.9


def test_a_cluster_gives_the_local_results(model, tmp_path, run, monkeypatch):
    for number in range(70):
        write(tmp_path / "audio" / f"{number}.wav", sound("hum", 2, number) + sound("hiss", 2, number))
    (tmp_path / "audio" / "33-bad.wav").write_text("no")
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        monkeypatch.chdir(tmp_path)
        there = ("--cluster", cluster.scheduler_address)
        far, near = (
            run("predict", model.path, "audio", "--every", 1, "--format", "csv", *more) for more in (there, ())
        )
        run("embed", model.path, "audio", "-o", "far.npy", *there)
    run("embed", model.path, "audio", "-o", "near.npy")
    assert far[0] == near[0] == 1 and "Error: audio/33-bad.wav" in far[2]
    tables = [np.array([line.split(",") for line in found[1].splitlines()[1:]]) for found in (far, near)]
    assert len(tables[0]) == 140 and (tables[0][:, :6] == tables[1][:, :6]).all()
    np.testing.assert_allclose(*(table[:, -3:].astype(float) for table in tables), atol=1e-3)
    np.testing.assert_allclose(np.load("far.npy"), np.load("near.npy"), atol=1e-3)
