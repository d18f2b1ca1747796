"""Every listed network, its front end and its exported graph."""

import json
from pathlib import Path

import numpy as np
import pytest
import soxr
import torch
import transformers
from miniatures import ast_checkpoint, calibrate_batch_norms, whisper_checkpoint
from safetensors.torch import load_file
from sounds import RATE, sound
from transformers import audio_utils

from hearabouts.audio.check_signal import check_signal
from hearabouts.errors import HearaboutsError, UsageError
from hearabouts.inference.runtimes import open_runner
from hearabouts.labelling import SINGLE_LABEL
from hearabouts.model.card import Member
from hearabouts.model.graphs import front_digest
from hearabouts.networks.mel import LogMel
from hearabouts.networks.network import NormalisedNetwork, prepare_export
from hearabouts.networks.registry import ARCHITECTURES, architecture_of, build_network, fetch_weights
from hearabouts.networks.resampling import Resample
from hearabouts.networks.whisper import SPEECH_LEVEL
from hearabouts.onnx_export.complexity import cost_of
from hearabouts.training.save.to_onnx import check_export, to_onnx, trace

NAMES = [architecture.name for architecture in ARCHITECTURES]
FIVE_POOLINGS = ("aclnet", "vgg12")  # these need 32 frames


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory):
    """For Whisper and AST: the weights, and the transformers model that saved them."""
    found = {}
    for name, save in (("whisper", whisper_checkpoint), ("ast", ast_checkpoint)):
        model = save(folder := tmp_path_factory.mktemp(name))
        found[name] = fetch_weights(name, str(folder)), model
    return found


@pytest.fixture
def narrow(checkpoints):
    """Builds a small version of any listed network."""

    def narrow(name, rate):
        torch.manual_seed(0)
        weights = checkpoints[name][0] if name in checkpoints else None
        options = {"width": 0.2} if "width" in architecture_of(name).options else {}
        network = build_network(name, 4, rate, weights=weights, options=options)
        if isinstance(network.embed, torch.nn.Identity):  # as training does
            network.embed = torch.nn.BatchNorm1d(network.backbone.size, affine=False)
        return calibrate_batch_norms(NormalisedNetwork(network, normalise=True), rate)

    return narrow


def exported(module, example_samples):
    """Runs a module that has one output on ONNX Runtime."""
    prepare_export(module)
    graph = trace(module.eval(), torch.from_numpy(check_signal(example_samples, 2)), ["output"])
    return open_runner("onnxruntime", graph.SerializeToString)


@pytest.mark.parametrize(("name", "count"), [("aclnet", 2_664_378), ("aclresnet50", 24_561_402), ("vgg12", 12_625_226)])
def test_the_papers_networks_have_its_parameter_counts(name, count):
    assert sum(parameter.numel() for parameter in build_network(name, 10, RATE).parameters()) == count


def test_aclnet_at_half_its_base_width_is_the_one_that_its_authors_published():
    network = build_network("aclnet", 50, RATE, options={"width": 0.5, "hidden": 0})
    assert round(sum(weights.numel() for weights in network.parameters() if weights.ndim > 1), -3) == 155_000


@torch.no_grad()
def test_tiny_gives_the_logits_that_a_format_1_model_stored():
    folder = Path(__file__).parent / "stored/format-1-tiny"
    (member,) = json.loads((folder / "model.json").read_text())["ensemble"][0]["members"]
    network = build_network("tiny", 3, RATE, options={"width": 0.25})
    network.embed = torch.nn.BatchNorm1d(network.backbone.size, affine=False)
    saved = load_file(folder / "tiny.safetensors")
    network.load_state_dict({name.replace("trunk.", "backbone."): tensor for name, tensor in saved.items()})
    _, logits = NormalisedNetwork(network, normalise=True).eval()(torch.from_numpy(check_signal(RATE)))
    np.testing.assert_allclose(logits[0], member["probe_logits"], atol=1e-4)


@torch.no_grad()
@pytest.mark.parametrize(("rate", "engine"), [(16_000, "onnxruntime"), (44_100, "onnxruntime"), (22_050, "openvino")])
@pytest.mark.parametrize("name", NAMES)
def test_onnx_outputs_match_torch_at_any_length(narrow, name, rate, engine):
    network = narrow(name, rate)
    run = open_runner(engine, to_onnx(network, rate).SerializeToString)
    for batch in (check_signal(rate // 2 + 7, 3), sound("chirp", 1.37, rate=rate)[None]):
        for found, expected in zip(run(batch), network(torch.from_numpy(batch)), strict=True):
            np.testing.assert_allclose(found, expected, atol=1e-3, rtol=1e-3)


@torch.no_grad()
def test_an_export_that_differs_is_refused(narrow):
    network, member = narrow("aclnet", RATE), Member("acl", "aclnet", 0.5, 2.5, front_end="learned")
    graph = to_onnx(network, RATE).SerializeToString()

    def check():
        def logits(batch):
            return network(torch.from_numpy(batch))[1].numpy()

        return check_export(member, member.window(RATE), graph, logits, sound("chirp"), SINGLE_LABEL)

    assert check() < 1e-4
    network.network.classifier.bias[0] += 0.01
    with pytest.raises(HearaboutsError, match="differs from its network"):
        check()


def test_only_identical_front_ends_have_the_same_digest():
    def digest(rate=RATE, width=0.05):
        network = build_network("vgg12", 2, rate, options={"width": width})
        return front_digest(to_onnx(NormalisedNetwork(network, normalise=True), rate))

    usual = digest()
    assert digest(width=0.1) == usual != digest(22_050)


def test_tiny_costs_the_same_at_any_rate():
    def cost(rate):
        network = calibrate_batch_norms(NormalisedNetwork(build_network("tiny", 10, rate), normalise=True), rate)
        member = Member("tiny", "tiny", 1, 1, front_end="spectrogram")
        found = cost_of(member, to_onnx(network, rate).SerializeToString(), rate)
        return found.network_bytes, found.network_macs

    usual = cost(RATE)
    assert cost(22_050) == cost(32_000) == usual and usual[1] < 30_000_000


@torch.no_grad()
@pytest.mark.parametrize("rate", [8_000, 11_025, 16_000, 22_050, 48_000])
@pytest.mark.parametrize("name", NAMES)
def test_the_shortest_window_and_silence_give_finite_outputs_at_any_rate(narrow, name, rate):
    samples = round((0.32 if name in FIVE_POOLINGS else 0.05) * rate)
    batch = torch.cat([torch.from_numpy(check_signal(samples)), torch.zeros(1, samples)])
    embedding, logits = narrow(name, rate)(batch)
    assert logits.shape == (2, 4) and logits.isfinite().all() and embedding.isfinite().all()


@torch.no_grad()
@pytest.mark.parametrize("rate", [8_000, 22_050, 32_000, 44_100])
@pytest.mark.parametrize("name", NAMES)
def test_frames_keep_their_duration_at_any_rate(narrow, name, rate):
    usual, found = (narrow(name, each).network.front(torch.zeros(1, 2 * each)).shape for each in (RATE, rate))
    assert found[:3] == usual[:3] and usual[3] <= found[3] <= 1.03 * usual[3]


@pytest.mark.parametrize("name", [each.name for each in ARCHITECTURES if each.network_rate(32_000) == 32_000])
def test_classes_that_differ_only_above_8_khz_are_learnt_at_32_khz(narrow, name):
    network, time = narrow(name, 32_000).train(), torch.arange(10_240) / 32_000

    def examples(count):
        labels = torch.arange(count) % 2
        pitches = 10_000 + 3_000 * labels + 400 * torch.rand(count)
        return torch.sin(2 * torch.pi * pitches[:, None] * time) + 0.1 * torch.randn(count, len(time)), labels

    optimiser = torch.optim.Adam(network.parameters(), 1e-3)
    for _ in range(30):
        waveforms, labels = examples(8)
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(network(waveforms)[1], labels).backward()
        optimiser.step()
    with torch.no_grad():
        torch.optim.swa_utils.update_bn([examples(40)[0]], network)
        waveforms, labels = examples(40)
        assert (network.eval()(waveforms)[1].argmax(1) == labels).float().mean() >= 0.95


@pytest.mark.parametrize("name", NAMES)
def test_every_parameter_gets_a_gradient_under_autocast(narrow, name):
    network = narrow(name, 32_000).train()
    with torch.autocast("cpu", torch.bfloat16):
        _, logits = network(torch.from_numpy(check_signal(16_000, 2)))
    logits.float().square().sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())


@pytest.mark.parametrize("name", [each.name for each in ARCHITECTURES if each.front_end == "spectrogram"])
def test_spectrograms_stay_in_float32_under_autocast(narrow, name):
    front, waveform = narrow(name, 22_050).network.front, torch.from_numpy(check_signal(8_000))
    expected = front(waveform)
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(front(waveform), expected, atol=0, rtol=0)


@pytest.mark.parametrize(
    ("rate", "window", "hop", "fft_size"),
    [(8_000, 208, 80, 256), (16_000, 400, 160, 512), (32_000, 800, 320, 1024), (44_100, 1104, 441, 1440)],
)
def test_log_mel_equals_an_independent_implementation(rate, window, hop, fft_size):
    samples = sound("chirp", 1, rate=rate) + sound("hum", 1, rate=rate)
    filters = audio_utils.mel_filter_bank(fft_size // 2 + 1, 64, 30, rate / 2, rate, mel_scale="htk")
    hann = audio_utils.window_function(window, "hann")
    levels = audio_utils.spectrogram(
        samples, hann, window, hop, fft_size, power=2, mel_filters=filters, log_mel="dB", db_range=40
    )[::-1, : rate // hop]
    assert (levels == levels.min()).mean() > 0.1  # the clamp is at work
    expected = (levels - levels.mean()) / (levels.std() + 1e-3)
    front = LogMel(rate, bands=64, window_size=400, hop=160, fft_size=512, range_db=40)
    np.testing.assert_allclose(front(torch.from_numpy(samples)[None])[0, 0], expected, atol=1e-3)
    np.testing.assert_allclose(exported(front, rate // 2)(samples[None])[0][0, 0], expected, atol=1e-3)


@pytest.mark.parametrize(("window", "hop"), [(301, 400), (307, 100), (512, 512), (1024, 320)])
def test_the_exported_transform_takes_any_window_and_hop(window, hop):
    front, batch = LogMel(RATE, 64, window, hop, 2 * window, range_db=70), check_signal(5_001, 2)
    np.testing.assert_allclose(exported(front, RATE)(batch)[0], front(torch.from_numpy(batch)), atol=1e-3)


@pytest.mark.parametrize(
    ("from_rate", "to_rate"), [(8_000, 16_000), (22_050, 16_000), (22_050, 32_000), (44_100, 16_000), (48_000, 32_000)]
)
def test_the_resampler_equals_soxr(from_rate, to_rate):
    resample, nyquist = Resample(from_rate, to_rate), min(from_rate, to_rate) / 2
    run = exported(resample, 3_000)
    kept, removed = nyquist * np.array([0.01, 0.3, 0.9]), nyquist * np.array([1.01, 1.3])
    pitches = np.concatenate([kept, removed[removed < from_rate / 2]])
    for size in (4_001, 4_410, 9_998):
        time = np.arange(size) / from_rate
        samples = (np.hanning(size) * np.sin(2 * np.pi * pitches[:, None] * time).sum(0)).astype(np.float32)
        expected = soxr.resample(samples, from_rate, to_rate)
        np.testing.assert_allclose(resample(torch.from_numpy(samples)[None])[0], expected, atol=1e-3)
        np.testing.assert_allclose(run(samples[None])[0][0], expected, atol=1e-3)


@pytest.mark.parametrize("rate", [8_001, 16_001, 31_991, 47_999])
def test_a_rate_with_no_simple_ratio_is_resampled_closely_by_a_small_filter(rate):
    resample = Resample(rate, RATE)
    assert resample(torch.zeros(1, rate)).shape[1] == pytest.approx(RATE, rel=1e-3)
    assert resample.kernels.numel() < 1_000_000


@torch.no_grad()
@pytest.mark.parametrize("name", ["whisper", "ast"])
def test_a_network_with_a_fixed_rate_embeds_a_sound_alike_at_another(checkpoints, name):
    low = soxr.resample(soxr.resample(sound("chirp"), RATE, 12_000), 12_000, RATE) + sound("hiss") / 100
    embeddings = [
        build_network(name, 2, rate, weights=checkpoints[name][0]).eval()(torch.from_numpy(samples)[None])[0]
        for rate, samples in ((RATE, low), (44_100, soxr.resample(low, RATE, 44_100)), (RATE, sound("hum")))
    ]
    usual, resampled, other = embeddings
    assert (resampled - usual).norm() < 0.1 * (other - usual).norm()


@torch.no_grad()
def test_whisper_equals_the_transformers_implementation(checkpoints):
    weights, theirs = checkpoints["whisper"]
    samples = sound("chirp", 30)
    expected = transformers.WhisperFeatureExtractor()(samples, sampling_rate=RATE, return_tensors="pt").input_features
    ours = build_network("whisper", 2, RATE, weights=weights).eval()
    features = ours.front(torch.from_numpy(samples)[None] / SPEECH_LEVEL)
    torch.testing.assert_close(features[:, 0], expected, atol=1e-3, rtol=0)
    encoder = theirs.model.encoder
    last_layer = encoder.layer_norm(ours.backbone.layer_outputs(features)[-1])
    torch.testing.assert_close(last_layer, encoder(expected)[0], atol=1e-3, rtol=0)


@torch.no_grad()
@pytest.mark.parametrize("seconds", [1, 10])
def test_ast_equals_the_transformers_implementation(checkpoints, seconds):
    weights, theirs = checkpoints["ast"]
    samples = sound("chirp", seconds)
    features = transformers.ASTFeatureExtractor()(samples, sampling_rate=RATE, return_tensors="pt").input_values
    ours, waveform = build_network("ast", 2, RATE, weights=weights).eval(), torch.from_numpy(samples)[None]
    torch.testing.assert_close(ours.front(waveform)[:, 0].transpose(1, 2), features, atol=2e-3, rtol=0)
    torch.testing.assert_close(ours(waveform)[0], theirs.base_model(features).pooler_output, atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("network", "rates"),
    [
        ("vgg12", [8_000, 16_000, 22_050, 48_000]),
        ("net.py:Mine", [8_000, 16_000, 22_050, 48_000]),
        ("efficientat", [16_000, 16_000, 32_000, 32_000]),
        ("whisper", [16_000] * 4),
        ("onnx", [16_000] * 4),
    ],
)
def test_the_registry_gives_the_rate_that_a_network_works_at(network, rates):
    assert [architecture_of(network).network_rate(rate) for rate in (8_000, 16_000, 22_050, 48_000)] == rates


@pytest.mark.parametrize(
    ("network", "options", "message"),
    [
        ("vgg", {}, "Did you mean 'vgg12'"),
        ("aclnet", {"widht": 1}, "no option 'widht'. Did you mean 'width'"),
        ("aclnet", {"width": "wide"}, "a number like 2.0, not 'wide'"),
        ("aclnet", {"width": float("nan")}, "a number like 2.0, not nan"),
        ("aclnet", {"hidden": 1.5}, "a number like 512, not 1.5"),
        ("resnet50", {"bands": 100}, "a multiple of 64 bands, not 100"),
        ("resnet50", {"hop_samples": 0}, "hop_samples above 0"),
        ("efficientat", {"layers": 17}, "at most 16 layers"),
        ("whisper", {}, "give its member a 'start'"),
        ("missing.py:Mine", {}, "could not be built"),
    ],
)
def test_a_wrong_network_or_option_is_refused_with_advice(network, options, message):
    with pytest.raises(UsageError, match=message):
        build_network(network, 2, RATE, options=options)


def test_the_manual_lists_every_network_option_and_set_of_weights():
    manual = (Path(__file__).parents[1] / "docs/networks.md").read_text(encoding="utf-8")
    for architecture in ARCHITECTURES:
        row = next(line for line in manual.splitlines() if line.startswith(f"| `{architecture.name}` |"))
        assert all(f"`{option} = {default}`" in row for option, default in architecture.options.items())
        assert all(f"`{weights.name}`" in manual for weights in architecture.pretrained)
