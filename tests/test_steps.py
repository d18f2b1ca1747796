"""The training loop and its parts: augmentation, crops, losses, schedules, checkpoints and teacher targets."""

import errno
import os
import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sounds import KINDS, RATE, sound, write, write_classes
from stored_models import TINY
from torch import nn
from torch.nn import functional

import hearabouts
from hearabouts.data.audio_cache import decode_clips
from hearabouts.data.clips import Classes
from hearabouts.data.formats.layouts import read_dataset
from hearabouts.data.splits import OFFICIAL, Split
from hearabouts.errors import HearaboutsError
from hearabouts.labelling import MULTI_LABEL, SINGLE_LABEL
from hearabouts.networks.registry import build_network
from hearabouts.training import budget
from hearabouts.training.distil.targets import TeacherTargets
from hearabouts.training.distil.teacher import Teacher
from hearabouts.training.experiment import Experiment
from hearabouts.training.hardware import Hardware
from hearabouts.training.loop import schedule
from hearabouts.training.loop.augmentation import SpectrogramAugmentation, WaveformAugmentation
from hearabouts.training.loop.batch_norm import recalibrate_batch_norm
from hearabouts.training.loop.checkpoints import Checkpoint, CheckpointStore, save_tensors
from hearabouts.training.loop.device_responses import response_bank
from hearabouts.training.loop.losses import TEACHER_FEATURES, Objective, Targets
from hearabouts.training.loop.sampler import CropSampler, EpochShape, TrainingSet
from hearabouts.training.loop.schedule import learning_rate_at
from hearabouts.training.loop.step import TrainingStep
from hearabouts.training.loop.trainer import train_member
from hearabouts.training.member_plan import MemberPlan
from hearabouts.training.recipes.schema import MemberRecipe, Recipe

CPU = Hardware(torch.device("cpu"), bfloat16=False)
CLASSES = Classes(KINDS, SINGLE_LABEL)


def augmented(waveform, **settings):
    augmentation = WaveformAugmentation(MemberRecipe("", normalise=False, **settings), RATE, CPU.device)
    size = RATE // 2 if "speed" in settings else waveform.shape[1]
    return augmentation(waveform, Targets(torch.eye(len(waveform))), size, np.random.default_rng(0))


def test_gain_and_noise_keep_to_their_ranges():
    tone = torch.from_numpy(sound("hum", 1)).repeat(200, 1)
    gains = 20 * (augmented(tone, gain_db=6)[0].std(1) / tone.std(1)).log10()
    under = 20 * (tone.std(1) / (augmented(tone, noise_db=[20, 60])[0] - tone).std(1)).log10()
    assert [gains.min(), gains.max(), under.min(), under.max()] == pytest.approx([-6, 6, 20, 60], abs=0.5)


def test_mixup_mixes_labels_as_it_mixes_sound():
    waveform, targets = augmented(torch.eye(50), mixup_alpha=1.0)
    torch.testing.assert_close(waveform / waveform.sum(1, keepdim=True), targets.labels)
    assert targets.labels.diagonal().mean() == pytest.approx(0.5, abs=0.1)


def test_speed_moves_the_pitch():
    tone = torch.sin(2 * torch.pi * 1000 * torch.arange(RATE) / RATE).repeat(100, 1)
    pitch = 2 * torch.fft.rfft(augmented(tone, speed=0.25)[0]).abs().argmax(1)
    assert [pitch.min(), pitch.max()] == pytest.approx([800, 1250], rel=0.02)


def test_one_view_depends_on_its_generator_alone_and_leaves_its_source():
    recipe = MemberRecipe("", speed=0.1, device_share=1.0, noise_db=(20,), gain_db=3, mixup_alpha=1.0)
    augmentation = WaveformAugmentation(recipe, RATE, CPU.device)
    source = sound("chirp", 2)[: augmentation.source_size(RATE)]
    first, again, other = (augmentation.augment_one(source, RATE, np.random.default_rng(seed)) for seed in (0, 0, 1))
    assert first.shape == (RATE,) and first.dtype == np.float32
    assert np.array_equal(first, again) and not np.allclose(first, other, atol=0.1)
    assert np.array_equal(source, sound("chirp", 2)[: len(source)])


def test_half_of_the_device_responses_are_the_users_own(tmp_path):
    write(tmp_path / "echo.wav", np.array([0.6, 0, 0, 0.3]), subtype="FLOAT")
    impulses = torch.eye(1, 2000).repeat(200, 1)
    filtered = augmented(impulses, device_share=1.0, device_responses=str(tmp_path))[0]
    own = (filtered[:, :4] - torch.tensor([2, 0, 0, 1]) / 5**0.5).abs().amax(1) < 1e-4
    assert own.float().mean() == pytest.approx(0.5, abs=0.1)
    torch.testing.assert_close(filtered.norm(dim=1), torch.ones(200), atol=1e-3, rtol=0)


@pytest.mark.parametrize("rate", [8000, 16_000, 44_100])
def test_device_responses_last_64_ms_and_let_the_upper_band_through_at_any_rate(rate):
    bank = response_bank("", rate)
    assert bank.shape[1] / rate == pytest.approx(0.064, abs=1e-4)
    level_db = np.median(20 * np.log10(np.abs(np.fft.rfft(bank))), axis=0)
    assert -8 < level_db[round(0.6 * len(level_db))] < 3


def test_specaugment_masks_up_to_a_quarter_twice_on_each_axis_and_only_in_training():
    torch.manual_seed(0)
    spectrogram, augmentation = torch.randn(200, 1, 64, 100), SpectrogramAugmentation(MemberRecipe("", masks=2))
    masked = (augmentation(spectrogram) != spectrogram)[:, 0]
    for fractions in (masked.all(1).float().mean(1), masked.all(2).float().mean(1)):
        assert fractions.max() <= 0.5 and fractions.mean() == pytest.approx(0.23, abs=0.03)
    assert augmentation.eval()(spectrogram) is spectrogram


def test_mixstyle_blends_each_bands_level_with_another_clips():
    torch.manual_seed(0)
    spectrogram = torch.randn(100, 1, 4, 500) + torch.tensor([0.0, 10.0]).repeat(50)[:, None, None, None]
    mixed = SpectrogramAugmentation(MemberRecipe("", mixstyle_share=1.0))(spectrogram)
    assert mixed[::2].mean() == pytest.approx(5, abs=1.5)
    assert torch.corrcoef(torch.stack([mixed[0, 0, 0], spectrogram[0, 0, 0]]))[0, 1] > 0.999


def test_the_learning_rate_decays_by_epoch_or_warms_up_into_a_cosine():
    paper = MemberRecipe("", rate=1e-4, rate_decay=0.01)
    assert [learning_rate_at(paper, progress) for progress in (0, 0.5)] == pytest.approx([1e-4, 5e-5])
    cosine = MemberRecipe("", rate=1.0, schedule="cosine", warmup_share=0.2)
    assert [learning_rate_at(cosine, progress) for progress in (0.1, 0.2, 0.6, 1)] == pytest.approx([0.5, 1, 0.5, 0])


def test_label_smoothing_works_with_one_label_and_with_several():
    torch.manual_seed(0)
    logits, labels, recipe = torch.randn(4, 4), torch.eye(4), MemberRecipe("", label_smoothing=0.2)
    single, multi = (
        Objective(lambda _: (None, logits), recipe, labelling)(None, Targets(labels))
        for labelling in (SINGLE_LABEL, MULTI_LABEL)
    )
    torch.testing.assert_close(single, functional.cross_entropy(logits, labels, reduction="sum", label_smoothing=0.2))
    smoothed = torch.where(labels == 1, 0.9, 0.1)
    torch.testing.assert_close(multi, functional.binary_cross_entropy_with_logits(logits, smoothed, reduction="sum"))


def test_a_students_loss_is_hintons_plus_the_error_of_its_features():
    torch.manual_seed(0)
    recipe = MemberRecipe("", teacher_share=0.7, teacher_temperature=3, teacher_hints=2)
    logits, soft_targets, embedding = torch.randn(4, 4), torch.randn(4, 4).softmax(1), torch.randn(4, 6)
    features = torch.randn(4, TEACHER_FEATURES)
    objective = Objective(lambda _: (embedding, logits), recipe, SINGLE_LABEL, embedding_size=6)
    hard, soft = -logits.log_softmax(1).trace(), -(soft_targets * (logits / 3).log_softmax(1)).sum()
    feature_error = 4 * (objective.projection(embedding) - features).square().mean()
    found = objective(None, Targets(torch.eye(4), soft_targets, features))
    torch.testing.assert_close(found, 0.3 * hard + 0.7 * 9 * soft + 2 * feature_error)


def test_pretrained_parameters_learn_at_a_tenth_and_the_average_trails():
    network, recipe = build_network("vgg12", 2, RATE, options={"width": 0.06}), MemberRecipe("", averaging_share=1.0)
    before = {name: parameter.detach().clone() for name, parameter in network.named_parameters()}
    step = TrainingStep(Objective(network, recipe, SINGLE_LABEL), recipe, CPU, 2, {"backbone.0.weight"})
    batch = torch.randn(2, RATE), Targets(torch.eye(2))
    step(*batch, learning_rate=0.01)
    moved = {name: float((value.detach() - before[name]).abs().max()) for name, value in network.named_parameters()}
    assert [moved["backbone.0.weight"], moved["classifier.weight"]] == pytest.approx([0.001, 0.01], rel=0.01)
    first = network.classifier.weight.detach().clone()
    step(*batch, learning_rate=0.01)
    torch.testing.assert_close(step.result.classifier.weight, (first + network.classifier.weight) / 2)


def test_muon_moves_the_convolutions_by_orthogonal_steps():
    torch.manual_seed(0)
    network, recipe = build_network("tiny", 8, RATE), MemberRecipe("", optimiser="muon")
    before = network.backbone[3].weight.detach().clone()
    step = TrainingStep(Objective(network, recipe, SINGLE_LABEL), recipe, CPU, 8)
    step(torch.randn(8, RATE), Targets(torch.eye(8)), learning_rate=0.01)
    moved = (network.backbone[3].weight.detach() - before).flatten(1)
    sizes = torch.linalg.svdvals(moved) / (0.01 * 0.2 * moved.shape[1] ** 0.5)
    assert sizes.min() > 0.6 and sizes.max() < 1.3


def test_recalibrated_batch_norm_has_the_statistics_of_clean_input_whatever_it_had_before():
    rng = np.random.default_rng(0)
    batches = rng.normal(rng.normal(size=(5, 1, 3)), [1, 2, 3], (5, 16, 3))
    network = nn.Sequential(
        nn.Dropout(0.5), nn.BatchNorm1d(3, affine=False), nn.ReLU(), nn.BatchNorm1d(3, momentum=0.3)
    )
    network(100 + torch.randn(16, 3))
    recalibrate_batch_norm(network, list(torch.from_numpy(batches).float()), CPU)

    standardised = (batches - batches.mean(1, keepdims=True)) / np.sqrt(batches.var(1, keepdims=True) + 1e-5)
    for norm, inputs in ((network[1], batches), (network[3], np.maximum(standardised, 0))):
        np.testing.assert_allclose(norm.running_mean, inputs.mean((0, 1)), atol=1e-5)
        np.testing.assert_allclose(norm.running_var, inputs.var(1, ddof=1).mean(0), rtol=1e-4)
    assert network[3].momentum == 0.3 and not any(module.training for module in network.modules())


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    """One clip that is mostly digital silence, and nine of another class."""
    root = tmp_path_factory.mktemp("crops")
    burst = sound("hum", 0.1)
    write(root / "a/gap.wav", np.concatenate([burst, np.zeros(3 * RATE), burst, np.zeros(RATE)]))
    for seed in range(9):
        write(root / f"b/{seed}.wav", sound("hiss", 0.05 + seed / 4, seed))
    return TrainingSet.labelled(decode_clips(read_dataset(root).clips).sounds, np.eye(2, dtype=bool)[[0] + [1] * 9])


def drawn(sampler):
    batches = list(sampler.epoch(np.random.default_rng(0)))
    return torch.cat([batch.waveform for batch in batches]), torch.cat([batch.targets.labels for batch in batches])


def test_crops_are_never_silent_and_balanced_sampling_evens_the_classes(uneven):
    waveform, labels = drawn(CropSampler(uneven, EpochShape(40, 8), RATE, True, CPU))
    assert waveform.abs().amax(1).min() > 1e-4
    assert labels.mean(0).tolist() == pytest.approx([0.5, 0.5], abs=0.08)


def test_audio_kept_on_the_device_gives_the_same_crops(uneven, monkeypatch):
    streamed = drawn(CropSampler(uneven, EpochShape(3, 8), RATE, False, CPU))
    monkeypatch.setattr(Hardware, "fits", lambda self, size_bytes: True)
    torch.testing.assert_close(drawn(CropSampler(uneven, EpochShape(3, 8), RATE, False, CPU)), streamed, atol=0, rtol=0)


def zero_a_block(path):
    content = bytearray(path.read_bytes())
    content[-64:-32] = bytes(32)
    path.write_bytes(content)


DAMAGE = {
    "emptied": lambda path: path.write_bytes(b""),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:-9]),
    "a zeroed block": zero_a_block,
}


def filled_store(folder):
    store, network = CheckpointStore(folder, keep=2), nn.Linear(8, 8)
    for epoch, rank in enumerate([0.5, 0.9, 0.1, 0.7], 1):
        nn.init.constant_(network.weight, epoch)
        store.history.epoch = epoch
        store.offer(Checkpoint(epoch, epoch / 4, [rank]), network, np.full((2, 3), rank))
    store.save_state({"count": torch.tensor(7)})
    return store


def test_a_store_keeps_the_best_checkpoints_in_a_folder_whose_name_is_not_utf_8(tmp_path):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    filled_store(folder)
    store = CheckpointStore(folder, keep=2)
    assert [checkpoint.epoch for checkpoint in store.history.kept] == [2, 4] and len(list(folder.glob("epoch-*"))) == 2
    best = store.history.kept[0]
    assert (store.weights(best)["weight"] == 2).all() and (store.logits(best) == 0.9).all()
    assert store.state()["count"] == 7 and store.history.epoch == 4


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_state_or_checkpoint_is_an_error_that_names_it(damage, tmp_path):
    store = filled_store(tmp_path)
    DAMAGE[damage](tmp_path / "epoch-2.safetensors")
    with pytest.raises(HearaboutsError, match=r"epoch-2\.safetensors is damaged.*--overwrite"):
        store.weights(store.history.kept[0])
    DAMAGE[damage](tmp_path / "state.safetensors")
    with pytest.raises(HearaboutsError, match=r"state\.safetensors is damaged"):
        CheckpointStore(tmp_path, keep=2)


def test_a_full_disk_names_the_file_and_leaves_nothing(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space left.*weights\.safetensors"):
        save_tensors({"weight": torch.ones(2)}, tmp_path / "weights.safetensors")
    assert not list(tmp_path.iterdir())


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    return read_dataset(write_classes(tmp_path_factory.mktemp("loop"), sites=4, takes=1)).clips


@pytest.fixture(scope="module")
def sounds(clips):
    return decode_clips(clips).sounds


def experiment_of(sample_rate=RATE, taught=False, **settings):
    member = MemberRecipe("tiny", {"width": 0.25}, **{"epochs": 4, "min_steps": 2, "batch_size": 4} | settings)
    plan = MemberPlan("small.one", member, CLASSES, sample_rate, seed=0)
    teacher = Teacher(hearabouts.load(TINY, "float32"), CLASSES, sample_rate) if taught else None
    recipe = Recipe({plan.name: member}, sample_rate=sample_rate)
    return Experiment(recipe, CLASSES, {plan.name: plan}, 0, CPU, teacher), plan


@pytest.mark.parametrize(
    "settings",
    [
        {"averaging_share": 0.5, "dropout": 0.2, "noise_db": (30,), "mixup_alpha": 0.3, "masks": 1},
        {"taught": True, "teacher_views": 2, "optimiser": "muon", "speed": 0.1, "device_share": 0.5},
        {"taught": True, "teacher_views": 0},
    ],
    ids=["alone", "with fixed views", "with a teacher for every batch"],
)
def test_a_resumed_run_gives_the_very_weights_of_an_unbroken_one(settings, sounds, tmp_path, monkeypatch):
    experiment, plan = experiment_of(**settings)
    train_member(experiment, plan, CheckpointStore(tmp_path / "unbroken", 5), sounds, sounds[::4])

    save_state = CheckpointStore.save_state

    def save_and_stop(store, tensors):
        save_state(store, tensors)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(CheckpointStore, "save_state", save_and_stop)
        train_member(experiment, plan, CheckpointStore(tmp_path / "resumed", 5), sounds, sounds[::4])
    for path in tmp_path.glob("resumed.targets/*"):
        zero_a_block(path)  # the teacher's targets are made again
    assert CheckpointStore(tmp_path / "resumed", 5).history.epoch == 1
    train_member(experiment, plan, CheckpointStore(tmp_path / "resumed", 5), sounds, sounds[::4])

    unbroken, resumed = (CheckpointStore(tmp_path / name, 5) for name in ("unbroken", "resumed"))
    assert unbroken.history == resumed.history and len(resumed.history.kept) == 4
    for checkpoint in resumed.history.kept:
        torch.testing.assert_close(resumed.weights(checkpoint), unbroken.weights(checkpoint), atol=0, rtol=0)


def train_by_the_clock(first_step_s, step_s, sounds, folder, monkeypatch):
    """Train for 15 s on a clock that only the steps move. Gives each step's learning rate, and the store."""
    clock, learning_rates, take_step = SimpleNamespace(now=0.0), [], TrainingStep.__call__

    def timed_step(step, waveform, targets, learning_rate):
        clock.now += step_s if learning_rates else first_step_s
        learning_rates.append(learning_rate)
        return take_step(step, waveform, targets, learning_rate)

    monkeypatch.setattr(schedule, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(TrainingStep, "__call__", timed_step)
    experiment, plan = experiment_of(epochs=30, rate=0.01, schedule="cosine", warmup_share=0.1, min_steps=1)
    store = CheckpointStore(folder, 1)
    train_member(experiment, plan, store, sounds, sounds[::4], deadline=15)
    assert store.history.progress == 1
    return learning_rates, store


def test_a_slow_first_step_leaves_the_whole_schedule_to_the_time_that_is_left(sounds, tmp_path, monkeypatch, caplog):
    learning_rates, store = train_by_the_clock(12, 1 / 16, sounds, tmp_path, monkeypatch)
    assert len(learning_rates) == 1 + 3 * 16
    assert max(learning_rates) == pytest.approx(0.01, rel=0.01) and learning_rates[-1] < 1e-4
    assert np.argmax(learning_rates) == 6  # a tenth of the way
    assert store.history.rows[-1]["validation_accuracy"] == 1 and "too few" not in caplog.text


@pytest.mark.parametrize(("first_step_s", "steps"), [(12, "4 training steps"), (20, "1 training step")])
def test_too_few_steps_to_learn_give_a_warning(first_step_s, steps, sounds, tmp_path, monkeypatch, caplog):
    train_by_the_clock(first_step_s, 1, sounds, tmp_path, monkeypatch)
    assert f"only {steps} of 'small.one', too few to learn" in caplog.text


def test_a_teacher_at_another_rate_gets_resampled_audio():
    model = hearabouts.load(TINY, "float32")
    chirps = [sound("chirp", rate=32_000)]
    ((scores, embedding),) = Teacher(model, Classes(("hum", "chirp"), SINGLE_LABEL), 32_000).infer(chirps)
    own = model.predict(chirps[0], 32_000).scores
    assert scores[1] / scores[0] == pytest.approx(own["chirp"] / own["hum"], rel=1e-4) and scores[1] > 0.5
    assert scores.sum() == pytest.approx(1)
    np.testing.assert_allclose(embedding, model.embed(chirps[0], 32_000), atol=1e-5)


@pytest.mark.parametrize("rate", [RATE, 32_000])
def test_a_students_crops_are_cut_from_the_views_that_the_teacher_scored(rate, clips, tmp_path, monkeypatch):
    experiment, plan = experiment_of(rate, taught=True, teacher_views=2, device_share=0.5, teacher_temperature=1)
    noises = decode_clips([clip for clip in clips if clip.labels == ("hiss",)], rate).sounds
    experiment, teacher, views = replace(experiment, unlabelled=noises[2:]), experiment.teacher, []

    def infer(sounds):
        views.extend(sounds := list(sounds))
        return Teacher.infer(teacher, sounds)

    monkeypatch.setattr(teacher, "infer", infer)
    data = TeacherTargets(experiment, plan, teacher, noises[:2], tmp_path, None, resuming=False).training_set
    (batch,) = CropSampler(data, EpochShape(1, 4), rate, False, CPU).epoch(np.random.default_rng(0))
    crops = WaveformAugmentation(plan.recipe, rate, CPU.device).play(batch.waveform, rate, batch.playback).numpy()
    for crop, found in zip(crops, batch.targets.teacher_scores, strict=True):
        correlation = np.fft.irfft(np.fft.rfft(views) * np.fft.rfft(crop, len(views[0])).conj()).max(1)
        nearest = views[(correlation / np.linalg.norm(views, axis=1)).argmax()]
        assert correlation.max() > 0.6 * (crop @ crop)
        expected = teacher.model.predict(nearest, rate).scores
        np.testing.assert_allclose(found, [expected[kind] for kind in KINDS], atol=1e-4)
    labels, scores = data.targets.labels, data.targets.teacher_scores
    assert labels[:4].tolist() == [[0, 1, 0]] * 4  # two views of each labelled clip
    torch.testing.assert_close(labels[4:], scores[4:])


def test_a_small_frozen_encoder_takes_little_of_the_time_budget(sounds):
    experiment, _ = experiment_of(frozen=True)
    deadline = time.monotonic() + 10
    assert 2 < deadline - budget.plan_time(experiment, Split(sounds, sounds * 50, OFFICIAL), deadline, False) < 3.5


def test_the_budget_allows_for_each_time_that_torch_scores_the_test_clips(sounds, monkeypatch):
    monkeypatch.setattr(budget, "fastest_time", lambda work, runs: 0.8)  # for 8 s of audio
    one, plan = experiment_of()
    two = replace(one, members={"a": plan, "b": plan})
    split = Split(sounds, sounds, OFFICIAL)
    test_pass_s = 0.1 * 1.5 * len(sounds)
    searched, alone = (budget.rehearse(experiment, plan, split).finishing_s for experiment in (two, one))
    assert searched - alone == pytest.approx(2 * test_pass_s, rel=0.01)
    plain, refitted = (budget.plan_time(one, split, 1e6, refit) for refit in (False, True))
    assert plain - refitted == pytest.approx(test_pass_s, rel=0.01)
