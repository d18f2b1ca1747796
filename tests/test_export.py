import json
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

import hearabouts
from hearabouts.model.card import Member
from hearabouts.networks.networks import build
from hearabouts.onnx_export import assemble
from hearabouts.onnx_export.complexity import cost_of
from hearabouts.training.to_onnx import Whole, to_onnx

ROOT = Path(__file__).parents[1]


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
def exported(model, tiny, frozen, pretrained, tmp_path_factory):
    """An ensemble with both rules and with fixed and variable windows, and a multi-label model."""
    root = tmp_path_factory.mktemp("exported")
    models = [hearabouts.ensemble([model, tiny, frozen], root / "all"), pretrained]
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


def test_a_model_of_format_1_exports(tmp_path):
    assert hearabouts.export(ROOT / "tests/stored/format-1", tmp_path / "m.onnx").gap < 1e-4


def test_the_docs_example_runs_with_onnxruntime_alone(tiny, tmp_path):
    (lines,) = re.findall(r"```python\n(import json.*?)```", (ROOT / "docs/devices.md").read_text(), re.DOTALL)
    hearabouts.export(tiny, tmp_path / "small.onnx")
    write(tmp_path / "tram.wav", sound("chirp"))
    without = "import sys; sys.modules.update(dict.fromkeys(['hearabouts', 'torch', 'onnx', 'soundfile']))\n"
    done = subprocess.run([sys.executable, "-c", without + lines], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.split()[0] == "chirp" and len(lines.strip().splitlines()) <= 10


def test_a_graph_that_differs_from_predict_is_not_written(model, tmp_path, monkeypatch):
    monkeypatch.setattr(
        assemble._Clip,
        "_calibrated",
        lambda own, logits, by: own.g.Neg(logits) if by.offset == 0 and hasattr(by, "name") else logits,
    )
    with pytest.raises(hearabouts.HearaboutsError, match="differs from predict"):
        hearabouts.export(model, tmp_path / "m.onnx")
    assert list(tmp_path.iterdir()) == []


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


def test_the_counts_follow_dcases_own_example(tmp_path):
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
    (tmp_path / "m.onnx").write_bytes(to_onnx(Whole(Example(), False), size).SerializeToString())
    cost = cost_of(Member("m", "a:b", size / RATE, size / RATE), tmp_path / "m.onnx")
    assert (cost.network_macs, cost.macs, cost.activation_bytes) == (331_904, 331_904, 2 * 4 * size)


@pytest.mark.parametrize("network", ["tiny", "aclnet"])
def test_the_counts_equal_torchs_and_leave_out_only_a_fixed_front_end(network, tmp_path):
    whole, macs = Whole(build(network, 10), True), []
    whole(torch.randn(2, RATE))
    (tmp_path / "m.onnx").write_bytes(to_onnx(whole, RATE).SerializeToString())
    for layer in whole.modules():
        if isinstance(layer, torch.nn.Conv2d):
            layer.register_forward_hook(
                lambda own, _, out: macs.append(own.weight[0].numel() * out.numel() + 2 * len(own.weight))
            )
        elif isinstance(layer, torch.nn.Linear):
            macs.append(layer.weight.numel() + layer.bias.numel())
    whole.eval()(torch.randn(1, RATE))
    cost = cost_of(Member("m", network, 1, 1), tmp_path / "m.onnx")
    front = 62 * (66 * 512 + 33 * 16 * 16 + 64 * 264) if network == "tiny" else 0
    assert (cost.network_macs, cost.macs) == (sum(macs), sum(macs) + front)
    assert cost.network_bytes == pytest.approx(4 * sum(p.numel() for p in whole.parameters()), rel=0.02)
