"""EfficientAT against its description and its makers' outputs, and the tagger that is made from it."""

import json

import numpy as np
import pytest
import soxr
import torch
from miniatures import efficientat_library
from safetensors.torch import load_file
from sounds import sound
from transformers import audio_utils

import hearabouts
from hearabouts.errors import HearaboutsError, UsageError
from hearabouts.networks.efficientat import EfficientAtFront
from hearabouts.networks.registry import build_network, fetch_weights
from hearabouts.networks.tagger import build_tagger, tagger_labels

START = "efficientat/mn04_as"


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return efficientat_library(tmp_path_factory.mktemp("weights"))


@pytest.fixture
def weights(library, monkeypatch):
    monkeypatch.setenv("HEARABOUTS_WEIGHTS", str(library))
    return fetch_weights("efficientat", START)


@pytest.fixture
def real_weights(real, monkeypatch):
    monkeypatch.setenv("HEARABOUTS_WEIGHTS", str(real))
    return fetch_weights("efficientat", START)


def batch(samples):
    return torch.from_numpy(samples).float()[None]


@torch.no_grad()
def test_the_tagger_gives_its_makers_logits(real, real_weights):
    expected = json.loads((real / "efficientat/mn04_as.logits.json").read_text())["logits"]
    time = np.arange(64_000) / 32_000
    sounds = {
        "0.5 * sin(2 pi 440 t)": 0.5 * np.sin(2 * np.pi * 440 * time),
        "0.1 * sin(2 pi (200 t + 3500 t^2))": 0.1 * np.sin(2 * np.pi * (200 * time + 3500 * time**2)),
    }
    tagger = build_tagger(real_weights, 32_000)
    for formula, samples in sounds.items():
        np.testing.assert_allclose(tagger(batch(samples))[1][0], expected[formula], atol=1e-3, rtol=0)


@torch.no_grad()
@pytest.mark.parametrize("rate", [16_000, 32_000, 48_000])
def test_the_tagger_names_a_sine_wave_at_any_rate(real_weights, rate):
    _, logits = build_tagger(real_weights, rate)(batch(0.5 * np.sin(2 * np.pi * 440 * np.arange(5 * rate) / rate)))
    assert tagger_labels()[logits.argmax()] == "Sine wave"


def test_at_width_1_it_has_the_tensors_of_mn10(real):
    backbone = build_network("efficientat", 2, 32_000, options={"width": 1.0}).backbone
    found = [f"{name} {list(tensor.shape)}" for name, tensor in backbone.state_dict().items()]
    assert found == (real / "efficientat/mn10_as.tensors.txt").read_text().splitlines()


@pytest.mark.parametrize(("width", "millions"), [(0.4, 0.98), (1.0, 4.88)])
def test_it_has_the_published_parameter_counts(width, millions):
    network = build_network("efficientat", 527, 32_000, options={"width": width, "layers": 0})
    assert round(sum(parameter.numel() for parameter in network.parameters()) / 1e6, 2) == millions


def test_the_front_end_equals_an_independent_implementation():
    samples = sound("chirp", 1, rate=32_000).astype(np.float64)
    filters = audio_utils.mel_filter_bank(513, 128, 0, 15_000, 32_000, None, "kaldi", triangularize_in_mel_space=True)
    window = audio_utils.window_function(800, "hann", periodic=False, frame_length=1024)
    emphasised = samples[1:] - 0.97 * samples[:-1]
    power = audio_utils.spectrogram(emphasised, window, 1024, 320, power=2, mel_filters=filters)
    found = EfficientAtFront(32_000, gain=0.1)(batch(10 * samples))[0, 0]
    np.testing.assert_allclose(found, (np.log(power + 1e-5) + 4.5) / 5, atol=1e-3)


def test_at_16_khz_the_bands_under_8_khz_are_those_of_32_khz_and_the_rest_are_empty():
    samples = sound("hiss", 1)
    found = EfficientAtFront(16_000, gain=1)(batch(samples))[0, 0]
    expected = EfficientAtFront(32_000, gain=1)(batch(soxr.resample(samples, 16_000, 32_000)))[0, 0]
    assert found.shape == expected.shape == (128, 100)
    assert (found - expected)[4:100].abs().mean() < 0.01
    np.testing.assert_allclose(found[106:], (np.log(1e-5) + 4.5) / 5, atol=1e-6)


@torch.no_grad()
@pytest.mark.parametrize(("layers", "size"), [(0, 512), (1, 3 * 384 + 527), (6, 6_191)])
def test_the_embedding_grows_with_the_pooled_layers(weights, layers, size):
    network = build_network("efficientat", 3, 16_000, weights=weights, options={"layers": layers}).eval()
    assert network(batch(sound("hum")))[0].shape == (1, size)


@torch.no_grad()
def test_the_embedding_ends_in_the_last_layers_statistics_and_the_taggers_logits(weights):
    network = build_network("efficientat", 3, 16_000, weights=weights, options={"gain": 1}).eval()
    outputs = []
    network.backbone.features[16].register_forward_hook(lambda _layer, _inputs, maps: outputs.append(maps))
    embedding = network(waveform := batch(sound("chirp")))[0][0].numpy()
    frames = outputs[0][0].numpy().mean(1)
    statistics = np.concatenate([frames.mean(1), frames.std(1), frames.max(1)])
    expected = statistics / np.sqrt(np.abs(statistics) + 0.01)
    np.testing.assert_allclose(embedding[-527 - 3 * 384 : -527], expected, atol=2e-3)
    np.testing.assert_allclose(embedding[-527:], build_tagger(weights, 16_000)(waveform)[1][0], atol=1e-5)


def test_weights_of_another_width_name_the_option_to_set(weights):
    with pytest.raises(UsageError, match=r"options = \{ width = 0.4 \}"):
        build_network("efficientat", 3, 16_000, weights=weights, options={"width": 1})


def test_the_tagger_takes_its_width_from_its_weights(tmp_path):
    weights = fetch_weights("efficientat", str(efficientat_library(tmp_path, width=0.5) / "efficientat"))
    assert build_tagger(weights, 16_000).classifier.weight.shape == (527, 640)


def test_the_taggers_labels_are_in_order_and_keep_their_commas(weights):
    assert tagger_labels() == [f"Sound {number}, made up" for number in range(527)]


def test_a_list_of_other_labels_is_refused(tmp_path, monkeypatch):
    (tmp_path / "efficientat").mkdir()
    (tmp_path / "efficientat/class_labels_indices.csv").write_text("index,mid,display_name\n0,/m/0,Speech\n")
    monkeypatch.setenv("HEARABOUTS_WEIGHTS", str(tmp_path))
    with pytest.raises(HearaboutsError, match="each of AudioSet's 527 classes"):
        tagger_labels()


@pytest.mark.parametrize(
    "settings",
    [{"frozen": True, "sample_rate": 32_000}, {"epochs": 3, "min_steps": 6}],
    ids=["frozen at 32 kHz", "fine-tuned at 16 kHz"],
)
def test_a_member_learns_and_records_its_weights(weights, data, tmp_path, settings):
    (tmp_path / "r.toml").write_text(f'faster_forms = false\n[members.efficientat]\nstart = "{START}"\n')
    model = hearabouts.train(data, tmp_path / "m", tmp_path / "r.toml", settings=settings, report=False)
    (member,) = model.card.members
    assert (member.start, member.start_licence, member.start_revision) == (START, "MIT", weights.revision)
    assert model.evaluation.accuracy > 0.9


def test_fine_tuning_keeps_the_pretrained_batch_norm_statistics(weights, data, tmp_path):
    recipe = {"network": "efficientat", "start": str(weights.path), "epochs": 1, "min_steps": 2}
    model = hearabouts.train(data, tmp_path / "m", {"members": {"own": recipe}, "faster_forms": False}, report=False)
    saved, pretrained = load_file(model.path / "own.safetensors"), weights.tensors()
    assert torch.equal(saved["backbone.features.0.1.running_var"], pretrained["features.0.1.running_var"])
    assert not torch.equal(saved["backbone.features.0.1.weight"], pretrained["features.0.1.weight"])
