import numpy as np
import pytest
import torch
import transformers
from sounds import RATE, sound

import hearabouts
from hearabouts.errors import HearaboutsError
from hearabouts.model.card import Member
from hearabouts.networks.networks import NETWORKS, build
from hearabouts.training.to_onnx import Whole, check_export, to_onnx


@pytest.fixture(scope="module")
def starts(tmp_path_factory):
    """Small Whisper and AST models with random weights, saved by transformers."""
    root = tmp_path_factory.mktemp("starts")
    torch.manual_seed(0)
    sizes = {
        f"{side}_{key}": n
        for side in ("encoder", "decoder")
        for key, n in (("layers", 2), ("attention_heads", 2), ("ffn_dim", 48))
    }
    whisper = transformers.WhisperForConditionalGeneration(
        transformers.WhisperConfig(d_model=32, init_std=0.1, **sizes)
    )
    config = transformers.ASTConfig(
        hidden_size=32, num_hidden_layers=2, num_attention_heads=2, intermediate_size=48, initializer_range=0.1
    )
    ast = transformers.ASTForAudioClassification(config)
    for parameter in ast.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    whisper.save_pretrained(root / "whisper")
    ast.save_pretrained(root / "ast")
    transformers.ASTFeatureExtractor().save_pretrained(root / "ast")
    return {"whisper": (str(root / "whisper"), whisper.eval()), "ast": (str(root / "ast"), ast.eval())}


@pytest.mark.parametrize(("name", "count"), [("aclnet", 2_664_378), ("aclresnet50", 24_561_402), ("vgg12", 12_625_226)])
def test_the_papers_networks_have_its_parameter_counts(name, count):
    assert sum(parameter.numel() for parameter in build(name, 10).parameters()) == count


def test_aclnet_at_half_its_base_width_is_the_one_that_its_authors_published():
    net = build("aclnet", 50, options={"width": 0.5, "hidden": 0})
    assert round(sum(weights.numel() for weights in net.parameters() if weights.ndim > 1), -3) == 155_000


def exported(tmp_path, name, starts):
    torch.manual_seed(0)
    whole = Whole(build(name, 10, start=starts.get(name, [""])[0]), normalise=True)
    for module in whole.modules():
        if isinstance(module, torch.nn.BatchNorm2d):  # so that every layer matters to the output
            module.momentum = 1
            torch.nn.init.constant_(module.weight, 0.5)
    with torch.no_grad():
        whole(torch.from_numpy(np.stack([sound(kind, 1) for kind in ("hum", "hiss", "chirp")])))
    (tmp_path / "m.onnx").write_bytes(to_onnx(whole, RATE).SerializeToString())
    return whole, Member(name, name, 0.5, 2.5), tmp_path / "m.onnx"


@pytest.mark.parametrize("name", NETWORKS)
def test_onnx_scores_match_torch(tmp_path, starts, name):
    whole, member, path = exported(tmp_path, name, starts)
    assert check_export(member, path, lambda waveform: whole(waveform)[1], sound("chirp")) < 1e-4


def test_an_export_that_differs_is_refused(tmp_path, starts):
    whole, member, path = exported(tmp_path, "aclnet", starts)
    whole.net.classifier.bias.data[0] += 0.01
    with pytest.raises(HearaboutsError, match="differs from its network"):
        check_export(member, path, lambda waveform: whole(waveform)[1], sound("chirp"))


@torch.no_grad()
def test_whisper_equals_the_transformers_implementation(starts):
    folder, theirs = starts["whisper"]
    samples = sound("chirp", 30)
    features = transformers.WhisperFeatureExtractor()(samples, sampling_rate=RATE, return_tensors="pt").input_features
    ours = build("whisper", 2, start=folder).eval()
    picture = ours.front(torch.from_numpy(samples)[None] / ours.front.gain)
    torch.testing.assert_close(picture[:, 0], features, atol=1e-3, rtol=0)
    encoder = theirs.model.encoder
    torch.testing.assert_close(
        encoder.layer_norm(ours.trunk.states(picture)[-1]), encoder(features)[0], atol=1e-3, rtol=0
    )


@torch.no_grad()
@pytest.mark.parametrize("seconds", [1, 10])
def test_ast_equals_the_transformers_implementation(starts, seconds):
    folder, theirs = starts["ast"]
    samples = sound("chirp", seconds)
    features = transformers.ASTFeatureExtractor()(samples, sampling_rate=RATE, return_tensors="pt").input_values
    ours, waveform = build("ast", 2, start=folder).eval(), torch.from_numpy(samples)[None]
    torch.testing.assert_close(ours.front(waveform)[:, 0].transpose(1, 2), features, atol=2e-3, rtol=0)
    torch.testing.assert_close(ours(waveform)[0], theirs.base_model(features).pooler_output, atol=1e-3, rtol=0)


def test_start_weights_of_another_network_are_refused(starts):
    with pytest.raises(HearaboutsError, match="do not fit the network resnet50"):
        build("resnet50", 2, start=starts["whisper"][0])


def test_the_audioset_recipe_trains_from_a_folder_of_weights(starts, data, tmp_path, monkeypatch):
    (tmp_path / "MIT").mkdir()
    (tmp_path / "MIT/ast-finetuned-audioset-10-10-0.4593").symlink_to(starts["ast"][0])
    monkeypatch.setenv("HEARABOUTS_WEIGHTS", str(tmp_path))
    model = hearabouts.train(data, tmp_path / "m", "audioset", settings={"faster_forms": False}, report=False)
    assert model.evaluation.accuracy > 0.9
    with torch.no_grad():
        expected = build("ast", 3, start=starts["ast"][0]).eval()(torch.from_numpy(sound("hum", 3))[None])[0][0]
    np.testing.assert_allclose(model.embed(sound("hum", 3), RATE), expected, atol=1e-3)
