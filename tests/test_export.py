import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from sounds import KINDS, RATE, sound, values, write
from stored_models import ENSEMBLE, FROZEN, TINY, at_32_khz, edited
from torch.utils.flop_counter import FlopCounterMode

import hearabouts
from hearabouts.labelling import MultiLabel
from hearabouts.model.card import Member
from hearabouts.networks.fourier import FactoredFourier
from hearabouts.networks.network import NormalisedNetwork
from hearabouts.networks.registry import architecture_of, build_network
from hearabouts.onnx_export.complexity import cost_of
from hearabouts.training.save.to_onnx import to_onnx

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def tiny():
    return hearabouts.load(TINY)


def opened(path):
    session = onnxruntime.InferenceSession(path)
    return lambda batch: session.run(["scores"], {"waveform": batch})[0]


def unsure_sound(size, seed=0):
    """It turns from one class into the others, so that every window counts."""
    parts = np.stack([sound(kind, 12, seed) for kind in KINDS])
    return np.einsum(
        "kt,kt->t",
        parts,
        np.sin(np.arange(12 * RATE) / 9000 + np.arange(3)[:, None]) ** 2,
        dtype="f",
        casting="same_kind",
    )[:size]


@pytest.fixture(scope="module")
def exported(model, pretrained, tmp_path_factory):
    """An ensemble with both rules and with fixed and variable windows, and a multi-label model."""
    root = tmp_path_factory.mktemp("exported")
    models = [hearabouts.ensemble([model, ENSEMBLE], root / "all"), pretrained]
    references = [hearabouts.load(each.path, "float32", "onnxruntime") for each in models]
    return [(each, opened(hearabouts.export(each, root / f"{n}.onnx").path)) for n, each in enumerate(references)]


@given(size=st.integers(1, 12 * RATE), gaps=st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1)), max_size=2))
@example(RATE + 320, [])  # the longest tail that is dropped
@example(RATE + 321, [])
@example(5 * RATE + 1601, [])
@example(12 * RATE, [(0, 0.1), (0.2, 0.9)])
def test_the_file_gives_predicts_scores_for_any_length_and_silence_whatever_else_is_in_the_batch(exported, size, gaps):
    batch = np.stack([unsure_sound(size), unsure_sound(size, 1)])
    for start, end in gaps:
        batch[1, int(start * size) : int(end * size)] = 0
    for model, run in exported:
        for clip, found in zip(batch, run(batch), strict=True):
            expected = values(model.predict(clip, RATE))
            silence = 0 if model.multi_label else 1 / 3
            np.testing.assert_allclose(found, expected if len(expected) else silence, atol=1e-4)


def test_the_command_writes_one_valid_file_with_its_labels_and_says_what_it_costs(tiny, tmp_path, run):
    status, out, _ = run("export", tiny.path, "-o", tmp_path / "m.onnx")
    graph = onnx.load(tmp_path / "m.onnx")
    onnx.checker.check_model(graph, full_check=True)
    assert status == 0 and [path.name for path in tmp_path.iterdir()] == ["m.onnx"]
    assert json.loads({each.key: each.value for each in graph.metadata_props}["labels"]) == list(KINDS)
    assert f"{(tmp_path / 'm.onnx').stat().st_size:,}" in out and "within 128,000" in out and "tiny in int8" in out
    expected = values(hearabouts.load(tiny.path, engine="onnxruntime").predict(unsure_sound(3 * RATE), RATE))
    np.testing.assert_allclose(opened(tmp_path / "m.onnx")(unsure_sound(3 * RATE)[None])[0], expected, atol=1e-3)


@pytest.mark.parametrize("seconds", [0.3, 1, 6.5])
def test_a_fixed_window_has_static_shapes_standard_operators_and_test_vectors(tiny, tmp_path, seconds):
    result, size = hearabouts.export(tiny, tmp_path / "m.onnx", window_s=seconds), round(seconds * RATE)
    graph = onnx.shape_inference.infer_shapes(onnx.load(result.path), strict_mode=True)
    onnx.checker.check_model(graph)
    assert {node.domain for node in graph.graph.node} == {""} and [each.domain for each in graph.opset_import] == [""]
    assert not {node.op_type for node in graph.graph.node} & {"Loop", "Shape", "If"}
    assert all(dim.dim_value for value in graph.graph.value_info for dim in value.type.tensor_type.shape.dim)
    vectors, reference = np.load(result.vectors), hearabouts.load(tiny.path, engine="onnxruntime")
    assert vectors["waveform"].shape == (4, 1, size) and result.file_bytes < 300_000
    np.testing.assert_allclose(list(map(opened(result.path), vectors["waveform"])), vectors["scores"], atol=1e-5)
    expected = values(reference.predict(unsure_sound(size), RATE))
    np.testing.assert_allclose(opened(result.path)(unsure_sound(size)[None])[0], expected, atol=0.01)


@pytest.mark.parametrize("stored", [FROZEN.with_name("format-1"), ENSEMBLE])
def test_a_model_of_format_1_exports(stored, tmp_path):
    assert hearabouts.export(stored, tmp_path / "m.onnx", precision="float32").gap < 1e-4


def test_a_model_at_32_khz_exports_at_that_rate(tmp_path):
    model = hearabouts.load(edited(TINY, tmp_path / "model", at_32_khz), "float32", "onnxruntime")
    fixed, free = (
        hearabouts.export(model, tmp_path / "a.onnx", window_s=1),
        hearabouts.export(model, tmp_path / "b.onnx"),
    )
    assert {each.key: each.value for each in onnx.load(fixed.path).metadata_props}["sample_rate"] == "32000"
    assert np.load(fixed.vectors)["waveform"].shape == (4, 1, 32_000) and "at 32 kHz" in str(fixed)
    clip = unsure_sound(6 * 32_000)
    np.testing.assert_allclose(opened(free.path)(clip[None])[0], values(model.predict(clip, 32_000)), atol=1e-4)
    assert free.dcase_macs == pytest.approx(2 * hearabouts.export(TINY, tmp_path / "c.onnx").dcase_macs, rel=0.1)


def test_a_second_export_leaves_no_stale_test_vectors(tiny, tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    hearabouts.export(tiny, "~/m.onnx", window_s=1)
    assert np.load(hearabouts.export(tiny, "~/m.onnx", window_s=2, overwrite=True).vectors)["waveform"].size == 8 * RATE
    assert hearabouts.export(tiny, "~/m.onnx", overwrite=True).vectors is None
    assert [path.name for path in tmp_path.iterdir()] == ["m.onnx"]


def test_foreign_test_vectors_are_never_deleted_nor_replaced_in_silence(tiny, tmp_path, caplog):
    (mine := tmp_path / "m.vectors.npz").write_text("mine")
    for options in ({}, {"overwrite": True}, {"window_s": 1}):
        with pytest.raises(hearabouts.HearaboutsError, match=r"m\.vectors\.npz"):
            hearabouts.export(tiny, tmp_path / "m.onnx", **options)
    assert list(tmp_path.iterdir()) == [mine] and mine.read_text() == "mine"
    hearabouts.export(tiny, tmp_path / "m.onnx", window_s=1, overwrite=True)
    assert f"Replacing {mine}" in caplog.text and "scores" in np.load(mine)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such name")
def test_folders_whose_names_are_not_utf_8_work(tmp_path):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    result = hearabouts.export(shutil.copytree(TINY, folder / "model"), folder / "m.onnx", window_s=1)
    assert result.path.stat().st_size == result.file_bytes and rb"caf\udce9" in str(result).encode()


def test_the_docs_example_runs_with_onnxruntime_alone(tiny, tmp_path):
    (lines,) = re.findall(r"```python\n(import json.*?)```", (ROOT / "docs/devices.md").read_text(), re.DOTALL)
    hearabouts.export(tiny, tmp_path / "small.onnx")
    write(tmp_path / "tram.wav", sound("chirp"))
    without = "import sys; sys.modules.update(dict.fromkeys(['hearabouts', 'torch', 'onnx', 'soundfile']))\n"
    done = subprocess.run([sys.executable, "-c", without + lines], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.split()[0] == "chirp" and len(lines.strip().splitlines()) <= 10


def test_a_multi_label_graph_whose_logits_are_all_off_by_5_is_not_written(tmp_path, monkeypatch):
    model = edited(FROZEN, tmp_path / "model", lambda card: card.update(multi_label=True))
    assert hearabouts.export(model, tmp_path / "right.onnx", precision="float32").gap < 1e-4
    monkeypatch.setattr(MultiLabel, "onnx_scores", lambda _, graph, logits: graph.Sigmoid(graph.Add(logits, 5.0)))
    with pytest.raises(hearabouts.HearaboutsError, match="differs from predict"):
        hearabouts.export(model, tmp_path / "wrong.onnx")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "right.onnx"]


def test_wrong_outputs_are_refused_and_nothing_is_lost(tiny, tmp_path, run):
    (tmp_path / "mine.onnx").write_text("mine")
    copy = shutil.copytree(tiny.path, tmp_path / "model")
    for arguments, status, message in [
        (["-o", tmp_path / "mine.onnx"], 1, "--overwrite"),
        (["-o", tmp_path / "a.wav"], 2, ".onnx"),
        (["-o", tmp_path / "none/a.onnx"], 1, "no folder"),
        (["-o", copy / "tiny.onnx", "--overwrite"], 2, "model folder"),
        (["-o", tmp_path / "a.onnx", "--window", "nan"], 2, "window"),
    ]:
        found, _, said = run("export", copy, *arguments)
        assert found == status and message in said
    assert (tmp_path / "mine.onnx").read_text() == "mine"


def test_the_counts_follow_dcases_own_example():
    """A 3x3 depthwise convolution with 64 channels, a 64x9 output and a batch norm makes 331,904."""

    class Example(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.block = torch.nn.Sequential(
                torch.nn.Conv2d(64, 64, 3, 1, 1, groups=64, bias=False), torch.nn.BatchNorm2d(64)
            )

        def forward(self, waveform):
            pooled = self.block(waveform.reshape(-1, 64, 64, 9)).mean((2, 3))
            return pooled, -pooled

    size = 64 * 64 * 9
    graph = to_onnx(NormalisedNetwork(Example(), False), size).SerializeToString()
    cost = cost_of(Member("m", "a:b", size / RATE, size / RATE), graph, RATE)
    assert (cost.network_macs, cost.macs, cost.activation_bytes) == (331_904, 331_904, 2 * 4 * size)


@pytest.mark.parametrize("network", ["tiny", "aclnet"])
def test_the_counts_equal_torchs_and_leave_out_only_a_fixed_front_end(network):
    whole, macs = NormalisedNetwork(build_network(network, 10, RATE), True), []
    whole(torch.randn(2, RATE))
    graph = to_onnx(whole, RATE).SerializeToString()
    for layer in whole.modules():
        if isinstance(layer, torch.nn.Conv2d):
            layer.register_forward_hook(
                lambda own, _, out: macs.append(own.weight[0].numel() * out.numel() + 2 * len(own.weight))
            )
        elif isinstance(layer, torch.nn.Linear):
            macs.append(layer.weight.numel() + layer.bias.numel())
    whole.eval()(torch.randn(1, RATE))
    cost = cost_of(Member("m", network, 1, 1, architecture_of(network).front_end), graph, RATE)
    front = 0
    if network == "tiny":  # the Fourier transform and the mel filters, for the 62 frames of 1 s
        (fourier,) = (v for m in whole.modules() for v in vars(m).values() if isinstance(v, FactoredFourier))
        with FlopCounterMode(display=False) as counter:
            fourier.band_power(torch.zeros(1, fourier.window_size, 62))
        front = counter.get_total_flops() // 2
    assert (cost.network_macs, cost.macs) == (sum(macs), sum(macs) + front)
    assert cost.network_bytes == pytest.approx(4 * sum(p.numel() for p in whole.parameters()), rel=0.02)
