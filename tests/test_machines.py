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
import sys, torch
from hearabouts.networks.networks import build
from hearabouts.training.hardware import hardware
from hearabouts.training.recipe import MemberRecipe
from hearabouts.training.step import Step

with hardware("cpu", bfloat16=False) as machine:
    torch.manual_seed(0)
    net = build("vgg12", 3, options={"width": 0.06})
    for index, layer in enumerate(net.trunk):
        if isinstance(layer, torch.nn.BatchNorm2d):
            net.trunk[index] = torch.nn.GroupNorm(1, layer.num_features)
    waveform, targets = torch.randn(7, 16000), torch.eye(3)[torch.arange(7) % 3]
    mine = slice(machine.rank, None, machine.processes)
    Step(net, MemberRecipe(""), machine, False, set())(waveform[mine], targets[mine], 1e-3, batch=7)
    torch.save([parameter.grad for parameter in net.parameters()], f"{sys.argv[1]}-{machine.processes}-{machine.rank}")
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


def test_two_processes_take_the_step_of_one_on_the_joined_batch(tmp_path):
    (tmp_path / "step.py").write_text(STEP)
    subprocess.run([sys.executable, tmp_path / "step.py", tmp_path / "g"], check=True)
    torchrun(tmp_path / "step.py", tmp_path / "g")
    for rank in (0, 1):
        torch.testing.assert_close(
            torch.load(tmp_path / f"g-2-{rank}"), torch.load(tmp_path / "g-1-0"), atol=1e-5, rtol=1e-3
        )


@pytest.mark.parametrize("taught", [False, True], ids=["alone", "with a teacher"])
def test_two_processes_write_one_model(data, recipe, model, tmp_path, taught):
    done = torchrun(
        "-m",
        "hearabouts",
        "train",
        data,
        "-o",
        tmp_path / "m",
        "--recipe",
        recipe,
        "--set",
        "members=vgg",
        "--device",
        "cpu",
        *["--teacher", model.path, "--set", "teacher_views=2", "--set", "optimiser=muon"] * taught,
    )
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
