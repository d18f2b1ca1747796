"""Pretrained weights, and the networks that users bring."""

import hashlib
import io
import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import huggingface_hub.constants
import numpy as np
import pytest
import torch
from miniatures import ast_checkpoint, efficientat_library, lay_out, mirror_of, whisper_checkpoint
from safetensors.torch import save_file
from sounds import COMMAND, RATE, sound

import hearabouts
from hearabouts.errors import HearaboutsError, UsageError
from hearabouts.networks import efficientat, releases
from hearabouts.networks.registry import WeightsUnavailable, build_network, fetch_weights
from hearabouts.networks.weights import fetch_state_dict

MN04, MN04_FILE = "efficientat/mn04_as", "mn04_as_mAP_432.pt"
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


@pytest.fixture(scope="module")
def state_dict(tmp_path_factory):
    """The bytes of an EfficientAT checkpoint with random weights."""
    return (efficientat_library(tmp_path_factory.mktemp("weights")) / f"{MN04}.pt").read_bytes()


@pytest.fixture
def mirror(monkeypatch, tmp_path):
    """An empty local server in place of the makers' release, and an empty cache."""
    monkeypatch.delenv("HEARABOUTS_WEIGHTS", raising=False)
    monkeypatch.setenv("HEARABOUTS_CACHE", str(tmp_path / "cache"))
    with mirror_of(monkeypatch) as server:
        yield server


@pytest.fixture
def download(mirror, state_dict):
    """Fetches mn04 from the local server, as if `state_dict` were the published file."""
    mirror.files[MN04_FILE] = state_dict
    published = efficientat.PRETRAINED[0]
    stand_in = replace(published, release=replace(published.release, sha256=sha256(state_dict)))
    return lambda: fetch_state_dict(MN04, [stand_in])


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def test_a_release_is_downloaded_once_and_its_checksum_is_its_revision(mirror, download, state_dict):
    weights = download()
    assert (weights.revision, weights.licence) == (f"sha256:{sha256(state_dict)}", "MIT")
    assert download() == weights and mirror.asked == [(MN04_FILE, 0)]
    stem = build_network("efficientat", 2, RATE, weights=weights).backbone.features[0][0]
    assert torch.equal(stem.weight, torch.load(io.BytesIO(state_dict))["features.0.0.weight"])


def test_a_broken_download_goes_on_where_it_stopped(mirror, download, state_dict):
    mirror.faults[MN04_FILE] = [{"after": 1_000_000}]
    assert download().path.read_bytes() == state_dict and mirror.asked[1][1] > 0


def test_a_damaged_file_in_the_cache_is_downloaded_again(download, state_dict):
    download().path.write_bytes(state_dict[:-1])
    assert download().path.read_bytes() == state_dict


def test_a_wrong_checksum_is_an_error_of_its_own_and_keeps_nothing(mirror, state_dict, tmp_path):
    mirror.files[MN04_FILE] = state_dict
    with pytest.raises(HearaboutsError, match=r"SHA-256 .* --recipe broad") as raised:
        fetch_weights("efficientat", MN04)
    assert not isinstance(raised.value, WeightsUnavailable)
    assert [path for path in (tmp_path / "cache/weights").iterdir() if path.suffix != ".lock"] == []


@pytest.mark.parametrize("status", [404, 503])
def test_a_release_that_cannot_be_had_is_unavailable_and_names_the_way_out(mirror, status):
    mirror.faults[MN04_FILE] = [{"status": status}] * 5
    with pytest.raises(WeightsUnavailable, match=f"{status}.*{MN04_FILE} in DIR/efficientat"):
        fetch_weights("efficientat", MN04)


@pytest.mark.parametrize("name", ["mn04_as.pt", MN04_FILE])
def test_the_users_copy_needs_no_download_and_no_checksum(mirror, state_dict, tmp_path, monkeypatch, name):
    monkeypatch.setenv("HEARABOUTS_WEIGHTS", str(lay_out(tmp_path, {f"efficientat/{name}": state_dict})))
    weights = fetch_weights("efficientat", MN04)
    assert (weights.path.name, weights.licence, mirror.asked) == (name, "MIT", [])


def test_a_start_may_be_a_file_or_a_folder_with_one(state_dict, tmp_path):
    lay_out(tmp_path, {"mine.pt": state_dict})
    assert fetch_weights("efficientat", str(tmp_path)) == fetch_weights("efficientat", str(tmp_path / "mine.pt"))
    lay_out(tmp_path, {"other.pt": state_dict})
    with pytest.raises(UsageError, match=r"several .pt files \(mine.pt, other.pt\)"):
        fetch_weights("efficientat", str(tmp_path))


def test_a_file_is_hashed_again_only_when_it_changes(tmp_path, monkeypatch):
    hashed, sha256_of = [], releases.sha256_of
    monkeypatch.setattr(releases, "sha256_of", lambda path: (hashed.append(path), sha256_of(path))[1])
    for content in (b"first", b"second"):
        lay_out(tmp_path, {"model.safetensors": content})
        for _ in range(2):
            assert fetch_weights("resnet50", str(tmp_path)).revision == f"sha256:{sha256(content)}"
    assert len(hashed) == 2


def test_weights_from_the_hub_have_its_commit_as_their_revision(tmp_path, monkeypatch):
    commit = "0123456789" * 4
    files = {f"snapshots/{commit}/model.safetensors": b"", f"snapshots/{commit}/config.json": b'{"d_model": 8}'}
    lay_out(tmp_path / "models--openai--whisper-tiny", files | {"refs/main": commit.encode()})
    monkeypatch.delenv("HEARABOUTS_WEIGHTS", raising=False)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    weights = fetch_weights("whisper", "openai/whisper-tiny")
    assert (weights.revision, weights.config, weights.licence) == (commit, {"d_model": 8}, "Apache-2.0")
    with pytest.raises(WeightsUnavailable, match="HEARABOUTS_WEIGHTS=DIR"):
        fetch_weights("whisper", "openai/whisper-base")


def test_a_checkpoint_cannot_run_code(tmp_path):
    class Touches:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    torch.save({"features.0.0.weight": Touches()}, tmp_path / "mine.pt")
    with pytest.raises(HearaboutsError, match="not a plain state dict"):
        build_network("efficientat", 2, RATE, weights=fetch_weights("efficientat", str(tmp_path)))
    assert not (tmp_path / "touched").exists()


@pytest.mark.parametrize(("network", "name"), [("efficientat", "mine.pt"), ("resnet50", "model.safetensors")])
def test_a_damaged_checkpoint_is_refused(tmp_path, state_dict, network, name):
    weights = fetch_weights(network, str(lay_out(tmp_path, {name: state_dict[:1000]})))
    with pytest.raises(HearaboutsError, match=f"{name} is damaged"):
        build_network(network, 2, RATE, weights=weights, options={"width": 0.4})


def test_weights_of_another_network_are_refused(tmp_path):
    whisper_checkpoint(tmp_path)
    with pytest.raises(HearaboutsError, match="do not fit the network resnet50"):
        build_network("resnet50", 2, RATE, weights=fetch_weights("resnet50", str(tmp_path)))


@pytest.mark.parametrize(
    ("network", "start", "message"),
    [
        ("efficientat", "efficientat/mn04", "Did you mean 'efficientat/mn04_as'"),
        ("whisper", "", "give its member a 'start'"),
        ("whisper", "no such folder", "neither a folder nor a name on the hub"),
        ("vgg12", "timm/resnet50.a1_in1k", "has no published weights"),
        ("onnx", "missing.onnx", "there is no 'missing.onnx'"),
    ],
)
def test_a_wrong_start_is_refused_with_advice(network, start, message):
    with pytest.raises(HearaboutsError, match=message):
        fetch_weights(network, start)


@torch.no_grad()
@pytest.mark.parametrize("network", ["aclresnet50", "resnet50"])
def test_an_imagenet_checkpoint_sees_a_spectrogram_as_a_grey_image(tmp_path, network):
    options = {"width": 0.1}
    own = build_network("aclresnet50", 2, RATE, options=options).backbone.state_dict()
    saved = {name: torch.rand(tensor.shape) for name, tensor in own.items()} | {"conv1.weight": torch.rand(6, 3, 7, 7)}
    for stage in range(4):
        saved = {name.replace(f"stages.{stage}.", f"layer{stage + 1}."): tensor for name, tensor in saved.items()}
    save_file(saved, tmp_path / "model.safetensors")
    backbone = build_network(network, 2, RATE, 0, fetch_weights(network, str(tmp_path)), options).backbone
    grey = torch.rand(1, 1, 16, 16)
    expected = torch.nn.functional.conv2d(grey.expand(1, 3, 16, 16), saved["conv1.weight"], stride=2, padding=3)
    torch.testing.assert_close(backbone.conv1(grey), expected)
    assert torch.equal(backbone.stages[2][5].conv3.weight, saved["layer3.5.conv3.weight"])


def test_without_network_or_weights_train_names_the_way_out(mirror, data, tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    done = subprocess.run([*COMMAND, "train", data, "-o", tmp_path / "m"], env=offline, capture_output=True, text=True)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "openai/whisper-small" in done.stderr and "--recipe paper" in done.stderr


def test_the_audioset_recipe_trains_from_a_folder_of_weights(data, tmp_path, monkeypatch):
    start = "MIT/ast-finetuned-audioset-10-10-0.4593"
    ast_checkpoint(tmp_path / "weights" / start)
    monkeypatch.setenv("HEARABOUTS_WEIGHTS", str(tmp_path / "weights"))
    model = hearabouts.train(data, tmp_path / "m", "audioset", settings={"faster_forms": False}, report=False)
    assert model.evaluation.accuracy > 0.9
    weights = fetch_weights("ast", start)
    assert model.card.members[0].start_revision == f"sha256:{sha256(weights.path.read_bytes())}"
    with torch.no_grad():
        expected, _ = build_network("ast", 3, RATE, weights=weights).eval()(torch.from_numpy(sound("hum", 3))[None])
    shutil.rmtree(tmp_path / "weights")
    np.testing.assert_allclose(model.embed(sound("hum", 3), RATE), expected[0], atol=1e-3)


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
