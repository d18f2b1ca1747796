"""Pretrained weights, and the networks that users bring."""

import os
import subprocess

import numpy as np
import pytest
import torch
from sounds import COMMAND, RATE, sound

import hearabouts

OWN = """
import torch

class Bands(torch.nn.Module):
    def __init__(self, classes, size=16):
        super().__init__()
        self.filters = torch.nn.Conv1d(1, size, 64, 32)
        self.classifier = torch.nn.Linear(size, classes)

    def forward(self, waveform):
        embedding = (self.filters(waveform[:, None]).square().mean(2) + 1e-4).log()
        return embedding, self.classifier(embedding)
"""


def test_without_network_or_weights_the_default_names_the_way_out(data, tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    done = subprocess.run([*COMMAND, "train", data, "-o", tmp_path / "m"], env=offline, capture_output=True, text=True)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "openai/whisper-small" in done.stderr and "--recipe paper" in done.stderr


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("shape", [(1, RATE), (RATE,)], ids=["one fixed window", "no batch axis"])
def test_any_onnx_file_can_be_a_member(data, tmp_path, shape):
    class Frames(torch.nn.Conv1d):
        def forward(self, waveform):
            return (super().forward(waveform.reshape(1, 1, -1))[0].T.square() + 1e-3).log()

    axes = {"x": {0: "samples"}} if len(shape) == 1 else {}
    torch.manual_seed(0)
    torch.onnx.export(
        own := Frames(1, 12, 64, 160),
        (torch.zeros(shape),),
        tmp_path / "own.onnx",
        dynamo=False,
        input_names=["x"],
        dynamic_axes=axes,
        opset_version=13,
    )
    (tmp_path / "r.toml").write_text(
        '[members.own]\nnetwork = "onnx"\nstart = "own.onnx"\nfrozen = true\nmax_window_s = 2\n'
    )
    model = hearabouts.train(data, tmp_path / "m", tmp_path / "r.toml")
    (tmp_path / "own.onnx").unlink()
    expected = own(torch.from_numpy(sound("hum", 1))).mean(0).detach()
    np.testing.assert_allclose(model.embed(sound("hum", 1), RATE), expected, atol=1e-4)
    assert model.evaluation.accuracy > 0.6
    for window_s in (None, 3):  # its graph has another opset, and takes one window at a time
        assert hearabouts.export(model, tmp_path / f"{window_s}.onnx", window_s=window_s).gap < 1e-4
    assert str(tmp_path) not in (model.path / "model.json").read_text()


def test_a_users_network_class_trains_but_a_model_never_imports_it(data, tmp_path):
    (tmp_path / "net.py").write_text(OWN)
    (tmp_path / "r.toml").write_text(
        'epochs = 10\nrate = 0.02\n[members.mine]\nnetwork = "net.py:Bands"\noptions = { size = 9 }\n'
    )
    hearabouts.train(data, tmp_path / "m", tmp_path / "r.toml")
    (tmp_path / "net.py").write_text("raise SystemExit('imported')")
    assert hearabouts.load(tmp_path / "m").embed(sound("hum"), RATE).shape == (9,)
    assert hearabouts.evaluate(tmp_path / "m", data).accuracy > 0.9
    with pytest.raises(hearabouts.HearaboutsError, match="never makes Hearabouts import code"):
        hearabouts.train(data, tmp_path / "n", init=tmp_path / "m")
