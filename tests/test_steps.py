"""Crops, augmentation, schedules and the ridge solver."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge as TheirRidge
from sounds import RATE, sound, write

from hearabouts.data.cache import decode_clips
from hearabouts.data.formats.layouts import read_dataset
from hearabouts.networks.networks import build
from hearabouts.training.augment import Augment, SpectralAugment
from hearabouts.training.crops import Crops
from hearabouts.training.hardware import Hardware
from hearabouts.training.recipe import MemberRecipe
from hearabouts.training.ridge import Ridge
from hearabouts.training.step import Step, rate_at

CPU = Hardware(torch.device("cpu"), bfloat16=False)


def augmented(waveform, targets=None, **settings):
    targets = torch.eye(len(waveform)) if targets is None else targets
    augment = Augment(MemberRecipe("", normalise=False, **settings), CPU.device)
    return augment(waveform, targets, RATE // 2 if "speed" in settings else waveform.shape[1], np.random.default_rng(0))


def test_gain_and_noise_keep_to_their_ranges():
    tone = torch.from_numpy(sound("hum", 1)).repeat(200, 1)
    gains = 20 * (augmented(tone, gain_db=6)[0].std(1) / tone.std(1)).log10()
    under = 20 * (tone.std(1) / (augmented(tone, noise_db=[20, 60])[0] - tone).std(1)).log10()
    assert [gains.min(), gains.max(), under.min(), under.max()] == pytest.approx([-6, 6, 20, 60], abs=0.5)


def test_mixup_mixes_labels_as_it_mixes_sound():
    waveform, targets = augmented(torch.eye(50), mixup_alpha=1.0)
    torch.testing.assert_close(waveform / waveform.sum(1, keepdim=True), targets)
    assert targets.diagonal().mean() == pytest.approx(0.5, abs=0.1)


def test_speed_moves_the_pitch():
    tone = torch.sin(2 * torch.pi * 1000 * torch.arange(RATE) / RATE).repeat(100, 1)
    pitch = 2 * torch.fft.rfft(augmented(tone, speed=0.25)[0]).abs().argmax(1)
    assert [pitch.min(), pitch.max()] == pytest.approx([800, 1250], rel=0.02)


def test_half_of_the_device_responses_are_the_users_own(tmp_path):
    write(tmp_path / "echo.wav", np.array([0.6, 0, 0, 0.3]), subtype="FLOAT")
    impulses = torch.eye(1, 2000).repeat(200, 1)
    heard = augmented(impulses, device_share=1.0, device_responses=str(tmp_path))[0]
    own = (heard[:, :4] - torch.tensor([2, 0, 0, 1]) / 5**0.5).abs().amax(1) < 1e-4
    assert own.float().mean() == pytest.approx(0.5, abs=0.1)
    torch.testing.assert_close(heard.norm(dim=1), torch.ones(200), atol=1e-3, rtol=0)


def test_specaugment_masks_up_to_a_quarter_twice_on_each_axis_and_only_in_training():
    torch.manual_seed(0)
    picture, augment = torch.randn(200, 1, 64, 100), SpectralAugment(MemberRecipe("", masks=2))
    hidden = (augment(picture) != picture)[:, 0]
    for shares in (hidden.all(1).float().mean(1), hidden.all(2).float().mean(1)):
        assert shares.max() <= 0.5 and shares.mean() == pytest.approx(0.23, abs=0.03)
    assert augment.eval()(picture) is picture


def test_mixstyle_blends_each_bands_level_with_another_clips():
    torch.manual_seed(0)
    picture = torch.randn(100, 1, 4, 500) + torch.tensor([0.0, 10.0]).repeat(50)[:, None, None, None]
    mixed = SpectralAugment(MemberRecipe("", mixstyle_share=1.0))(picture)
    assert mixed[::2].mean() == pytest.approx(5, abs=1.5)
    assert torch.corrcoef(torch.stack([mixed[0, 0, 0], picture[0, 0, 0]]))[0, 1] > 0.999


def test_schedules():
    paper = MemberRecipe("", rate=1e-4, rate_decay=0.01)
    assert [rate_at(paper, share) for share in (0, 0.5)] == pytest.approx([1e-4, 5e-5])
    cosine = MemberRecipe("", rate=1.0, schedule="cosine", warmup_share=0.2)
    assert [rate_at(cosine, share) for share in (0.1, 0.2, 0.6, 1)] == pytest.approx([0.5, 1, 0.5, 0])


def test_pretrained_parameters_learn_at_a_tenth_and_the_average_trails():
    net = build("vgg12", 2, options={"width": 0.06})
    before = {name: parameter.detach().clone() for name, parameter in net.named_parameters()}
    step = Step(net, MemberRecipe("", averaging_share=1.0), CPU, False, {"trunk.0.weight"})
    batch = torch.randn(2, RATE), torch.eye(2)
    step(*batch, rate=0.01)
    moved = {name: float((parameter.detach() - before[name]).abs().max()) for name, parameter in net.named_parameters()}
    assert [moved["trunk.0.weight"], moved["classifier.weight"]] == pytest.approx([0.001, 0.01], rel=0.01)
    first = net.classifier.weight.detach().clone()
    step(*batch, rate=0.01)
    torch.testing.assert_close(step.result.classifier.weight, (first + net.classifier.weight) / 2)


def test_muon_moves_the_convolutions_by_orthogonal_steps():
    torch.manual_seed(0)
    net = build("tiny", 8)
    before = net.trunk[3].weight.detach().clone()
    Step(net, MemberRecipe("", optimiser="muon"), CPU, False, set())(torch.randn(8, RATE), torch.eye(8), rate=0.01)
    moved = (net.trunk[3].weight.detach() - before).flatten(1)
    sizes = torch.linalg.svdvals(moved) / (0.01 * 0.2 * moved.shape[1] ** 0.5)
    assert sizes.min() > 0.6 and sizes.max() < 1.3


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    root = tmp_path_factory.mktemp("crops")
    write(
        root / "a/gap.wav", np.concatenate([sound("hum", 0.1), np.zeros(3 * RATE), sound("hum", 0.1), np.zeros(RATE)])
    )
    for seed in range(9):
        write(root / f"b/{seed}.wav", sound("hiss", 0.05 + seed / 4, seed))
    return decode_clips(read_dataset(root).clips).sounds, np.eye(2, dtype=bool)[[0] + [1] * 9]


def test_crops_are_never_silent_and_balanced_sampling_evens_the_classes(clips):
    crops = Crops(*clips, MemberRecipe(""), RATE, True, CPU)
    waveform, targets = map(
        torch.cat, zip(*(b[:2] for seed in range(40) for b in crops.epoch(np.random.default_rng(seed))), strict=True)
    )
    assert waveform.abs().amax(1).min() > 1e-4
    assert targets.mean(0).tolist() == pytest.approx([0.5, 0.5], abs=0.08)


def test_audio_kept_on_the_device_gives_the_same_crops(clips):
    crops = Crops(*clips, MemberRecipe(""), RATE, False, CPU)
    streamed = [batch[:2] for batch in crops.epoch(np.random.default_rng(0))]
    crops.keep_on_device()
    torch.testing.assert_close([batch[:2] for batch in crops.epoch(np.random.default_rng(0))], streamed, atol=0, rtol=0)


@pytest.mark.parametrize(("rows", "size"), [(30, 50), (2500, 6)], ids=["by Gram matrix", "streamed"])
def test_ridge_and_its_out_of_fold_scores_equal_scikit_learns(rows, size):
    rng = np.random.default_rng(0)
    features = rng.normal(3, rng.uniform(1, 5, size), (rows, size)).astype(np.float32)
    truth, weights, folds = rng.random((rows, 2)) < 0.5, rng.uniform(0.5, 2, rows), np.arange(rows) % 3
    ridge = Ridge(lambda: np.array_split(features, 7), truth, weights)
    standard = np.column_stack([(features - features.mean(0)) / ridge._scale.numpy(), np.ones(rows)])

    def theirs(used):
        fitted = TheirRidge(0.3, fit_intercept=False).fit(standard[used], truth[used], weights[used] / weights.mean())
        return 12 * (fitted.predict(standard) - 0.5)

    np.testing.assert_allclose(ridge.head(0.3)(features), theirs(folds >= 0), atol=2e-3)
    np.testing.assert_allclose(ridge.held_out(folds, [0.3])[0, folds == 1], theirs(folds != 1)[folds == 1], atol=2e-3)
