"""A model's own sample rate, from training to export."""

import numpy as np
import onnxruntime
import pytest
import soxr
from sounds import ONE_MEMBER, RATE, sound, values, write
from stored_models import FROZEN, at_32_khz, edited

import hearabouts

HIGH = {"low": 10_000, "high": 13_000}


def whistle(label, seed, rate=48_000):
    """Noise that says nothing of the class, under a tone above 8 kHz that says all."""
    rng = np.random.default_rng([seed, HIGH[label]])
    time = np.arange(rate) / rate
    tone = np.sin(2 * np.pi * HIGH[label] * rng.uniform(0.95, 1.05) * time) * np.hanning(rate)
    return (0.2 * tone + 0.03 * rng.normal(size=rate)).astype(np.float32)


@pytest.fixture(scope="module")
def whistles(tmp_path_factory):
    root = tmp_path_factory.mktemp("whistles")
    for label in HIGH:
        for seed in range(100):
            write(root / label / f"{seed}.wav", whistle(label, seed), 48_000)
    return root


@pytest.fixture(scope="module")
def wide(whistles, recipe, tmp_path_factory):
    settings = [*ONE_MEMBER, "epochs=4", "test_share=0.5", "sample_rate=32000"]
    return hearabouts.train(whistles, tmp_path_factory.mktemp("wide") / "m", recipe, settings=settings)


def test_classes_that_differ_only_above_8_khz_are_learnt_at_32_khz_and_not_at_16(
    wide, whistles, recipe, tmp_path, caplog
):
    narrow = hearabouts.train(whistles, tmp_path / "m", recipe, settings=[*ONE_MEMBER, "epochs=4", "test_share=0.5"])
    assert (wide.sample_rate, wide.evaluation.clips, narrow.evaluation.clips) == (32_000, 100, 100)
    assert wide.evaluation.accuracy >= 0.95 and narrow.evaluation.accuracy == pytest.approx(0.5, abs=0.13)
    assert "--set sample_rate=32000" in caplog.text


def test_frozen_members_do_not_share_embeddings_across_rates(whistles, frozen_recipe):
    def accuracy(rate):
        settings = ["members=two", "views=0", f"sample_rate={rate}"]
        return hearabouts.crossval(whistles, frozen_recipe, settings=settings, folds=2).accuracy

    assert accuracy(16_000) == pytest.approx(0.5, abs=0.12) and accuracy(32_000) >= 0.95


def test_prediction_and_export_work_at_the_models_rate(wide, tmp_path):
    clip = whistle("high", 500)
    rows = list(wide.timeline(np.concatenate([whistle("low", 500), clip]), 1, 48_000))
    assert [(row.start_s, row.end_s, row.label) for row in rows] == [(0, 1, "low"), (1, 2, "high")]
    exported = onnxruntime.InferenceSession(hearabouts.export(wide, tmp_path / "m.onnx").path)
    (scores,) = exported.run(["scores"], {"waveform": soxr.resample(clip, 48_000, 32_000)[None]})
    np.testing.assert_allclose(scores[0], values(rows[1]), atol=1e-3)


def test_fine_tuning_keeps_the_rate_and_recognises_seen_clips_at_another(wide, whistles, recipe, tmp_path, caplog):
    brief = [*ONE_MEMBER, "epochs=1", "test_share=0.5"]
    assert hearabouts.train(whistles, tmp_path / "same", recipe, settings=brief, init=wide).sample_rate == 32_000
    other = hearabouts.train(whistles, tmp_path / "other", init=wide, settings=[*brief, "sample_rate=24000"], seed=5)
    assert {s.clip.path for s in other.evaluation.scored.sounds} == {s.clip.path for s in wide.evaluation.scored.sounds}
    assert "The --init model learnt at 32 kHz" in caplog.text


def test_a_teacher_at_another_rate_is_noted(data, recipe, tmp_path, caplog):
    settings = [*ONE_MEMBER, "epochs=1", "teacher_views=1", "sample_rate=8000"]
    assert hearabouts.train(data, tmp_path / "m", recipe, settings=settings, teacher=FROZEN).sample_rate == 8_000
    assert "The teacher works at 16 kHz, so it gets audio resampled from 8 kHz" in caplog.text


def test_an_onnx_encoder_gets_resampled_audio_with_a_note(model, data, tmp_path, caplog):
    (tmp_path / "r.toml").write_text(
        f'[members.own]\nnetwork = "onnx"\nfrozen = true\nstart = "{model.path}/vgg.onnx"\n'
    )
    wide = hearabouts.train(data, tmp_path / "m", tmp_path / "r.toml", settings=["sample_rate=44100"])
    assert "The member 'own' works at 16 kHz, so it gets audio resampled from 44.1 kHz" in caplog.text
    clip = soxr.resample(sound("hum", 1, rate=12_000), 12_000, RATE) + 1e-3 * sound("hiss", 1)
    (own,) = onnxruntime.InferenceSession(model.path / "vgg.onnx").run(["embedding"], {"waveform": clip[None]})
    assert np.corrcoef(wide.embed(clip, RATE), own[0])[0, 1] > 0.99


def test_models_of_two_rates_make_no_ensemble(tmp_path):
    with pytest.raises(hearabouts.HearaboutsError, match="16 kHz and 32 kHz"):
        hearabouts.ensemble([FROZEN, edited(FROZEN, tmp_path / "wide", at_32_khz)], tmp_path / "both")


@pytest.mark.parametrize("rate", [7_999, 48_001])
def test_a_rate_outside_the_range_is_refused(rate, data, tmp_path, run):
    status, _, err = run("train", data, "-o", tmp_path / "m", "--set", f"sample_rate={rate}")
    assert status == 2 and "between 8000 and 48000" in err
