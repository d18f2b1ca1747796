"""Training with background, and the presence head of classifiers. The encoder is a small random one."""

import json
import shutil

import numpy as np
import onnxruntime
import pytest
from sounds import RATE, sound, values, write, write_table

import hearabouts
from hearabouts.data.audio_cache import decode_clips
from hearabouts.data.clips import Clip
from hearabouts.errors import suggest
from hearabouts.evaluation.seen import SeenIndex
from hearabouts.training.detection.background import BackgroundSources, detector_clips
from hearabouts.training.detection.mixes import Ingredients, Mix
from hearabouts.training.detection.thresholds import Levels

pytestmark = pytest.mark.all_mixes

SMALL = ("members=one", "faster_forms=false", "min_window_s=1", "max_window_s=1", "views=0")
TEST_EVENTS = (("hum", 4, 7), ("chirp", 12, 14), ("hum", 20, 22), ("chirp", 21, 25))


def recording(events=(), seconds=30, seed=0):
    """Rumble with a whistle at 1 kHz, and each (kind, start_s, end_s) laid over it."""
    rng, time = np.random.default_rng(seed), np.arange(seconds * RATE) / RATE
    samples = np.convolve(rng.normal(size=len(time)), np.ones(8) / 250, "same") + 0.01 * np.sin(2000 * np.pi * time)
    for kind, start_s, end_s in events:
        event = sound(kind, end_s - start_s, seed=seed + start_s)
        samples[start_s * RATE : end_s * RATE] += 0.04 * event / event.std()
    return samples.astype(np.float32)


def annotate(path, events, **more):
    write(path, recording(events, **more))
    path.with_suffix(".txt").write_text("".join(f"{start}\t{end}\t{kind}\n" for kind, start, end in events))
    return path


def assert_finds(model, events=TEST_EVENTS):
    found = sorted(model.detect(recording(TEST_EVENTS, seed=99), RATE), key=lambda event: event.start_s)
    assert [event.label for event in found] == [kind for kind, *_ in events]
    np.testing.assert_allclose([(e.start_s, e.end_s) for e in found], [span for _, *span in events], atol=0.8)


def has_seen(model, path, span):
    sounds = decode_clips([Clip(path, path.name, (), span=span)]).sounds
    return not SeenIndex(model.card.seen).unseen(sounds)


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    root = tmp_path_factory.mktemp("examples")
    for kind in ("chirp", "hum"):
        for take in range(6):
            write(root / kind / f"{take}.wav", sound(kind, seed=take))
    return root


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """It holds events too, as real background does."""
    events = [("hum", 10, 13), ("chirp", 30, 33), ("hum", 50, 53)]
    return write(tmp_path_factory.mktemp("site") / "site.wav", recording(events, seconds=60, seed=1))


@pytest.fixture(scope="module")
def detector(examples, site, frozen_recipe, tmp_path_factory):
    folder = tmp_path_factory.mktemp("detector") / "model"
    return hearabouts.train(examples, folder, frozen_recipe, settings=SMALL, background=[site.parent])


def test_a_detector_finds_overlapping_events_although_its_background_held_some(detector):
    assert detector.card.is_detector and detector.labels == ["chirp", "hum"]
    assert detector.card.training.background_s == 60
    assert_finds(detector)


def test_predict_says_background_where_there_is_no_class_and_hears_one_event_in_a_long_file(detector):
    nothing = detector.predict(recording(seed=5), RATE)
    assert (nothing.status, nothing.label, nothing.labels) == ("background", None, [])
    one = detector.predict(recording([("chirp", 17, 19)], seed=5), RATE)
    assert (one.status, one.labels) == ("ok", ["chirp"])


def test_the_exported_detector_gives_the_scores_of_predict(detector, tmp_path):
    hearabouts.export(detector, tmp_path / "d.onnx")
    clip = recording([("hum", 2, 4)], seconds=8, seed=6)
    session = onnxruntime.InferenceSession(tmp_path / "d.onnx")
    (scores,) = session.run(None, {"waveform": clip[None]})
    detection = json.loads(session.get_modelmeta().custom_metadata_map["detection"])
    assert detection == {"window_s": 1, "hop_s": 0.25, "thresholds": list(detector.card.thresholds.values())}
    np.testing.assert_allclose(scores[0], values(detector.predict(clip, RATE)), atol=1e-4)
    assert scores[0, 0] < 0.5 < scores[0, 1]


def test_background_counts_as_seen_under_any_name(detector, site, tmp_path):
    shutil.copy(site, tmp_path / "copy.wav")
    assert has_seen(detector, tmp_path / "copy.wav", (20, 22))


def test_building_on_a_detector_gives_a_detector_and_never_a_classifier_with_its_recipe(detector, examples, tmp_path):
    assert hearabouts.train(examples, tmp_path / "m", init=detector).card.is_detector
    with pytest.raises(hearabouts.HearaboutsError, match="--recipe"):
        hearabouts.train(examples, tmp_path / "c", init=detector, no_background=True)


def test_a_refit_also_learns_the_test_examples_and_little_background_gets_a_note(
    examples, frozen_recipe, tmp_path, run
):
    site = write(tmp_path / "site.wav", recording(seconds=6))
    settings = [f"--set={each}" for each in (*SMALL, "test_share=0.3")]
    command = ["train", examples, "--recipe", frozen_recipe, *settings, "--background", site, "--refit"]
    status, out, err = run(*command, "-o", tmp_path / "m")
    assert status == 0 and "all examples and 6 s of background" in out and "8 examples, and 4 more" in err
    assert "very little background" in err
    assert all(has_seen(hearabouts.load(tmp_path / "m"), path, None) for path in examples.rglob("*.wav"))


def test_a_word_of_a_long_label_is_suggested():
    assert suggest("rooster", ["Goose", "Chicken, rooster"]) == "Did you mean 'Chicken, rooster'?"


def test_one_example_of_one_class_is_enough(site, frozen_recipe, tmp_path):
    write(tmp_path / "data" / "chirp" / "only.wav", sound("chirp"))
    model = hearabouts.train(tmp_path / "data", tmp_path / "m", frozen_recipe, settings=SMALL, background=site)
    assert_finds(model, [event for event in TEST_EVENTS if event[0] == "chirp"])


def test_gaps_are_background_by_default_and_a_note_says_so(frozen_recipe, tmp_path, run):
    for seed in range(2):
        events = [(("hum", "chirp")[turn % 2], 2 + 7 * turn, 4 + 7 * turn) for turn in range(4)]
        annotate(tmp_path / "data" / f"{seed}.wav", events, seed=seed)
    command = ["train", tmp_path / "data", "--recipe", frozen_recipe, *(f"--set={each}" for each in SMALL)]
    status, out, err = run(*command, "-o", tmp_path / "d")
    assert status == 0 and "A detector of 2 classes" in out and "--no-background" in err
    assert_finds(hearabouts.load(tmp_path / "d"))
    assert run(*command, "-o", tmp_path / "c", "--no-background")[0] == 0
    assert not hearabouts.load(tmp_path / "c").multi_label


def test_labels_that_cover_most_of_the_audio_train_a_classifier(frozen_recipe, tmp_path):
    annotate(tmp_path / "data" / "a.wav", [("hum", 0, 4), ("chirp", 5, 9)], seconds=10)
    model = hearabouts.train(tmp_path / "data", tmp_path / "m", frozen_recipe, settings=SMALL)
    assert not model.card.is_detector and not model.multi_label


def test_held_back_recordings_are_not_learnt_even_as_background_and_give_event_metrics(frozen_recipe, tmp_path):
    rows = [("file", "start", "end", "label", "split")]
    for seed, part in enumerate(("train", "train", "test")):
        events = [(("hum", "chirp")[turn % 2], 2 + 7 * turn, 4 + 7 * turn) for turn in range(4)]
        path = write(tmp_path / "audio" / f"{seed}.wav", recording(events, seed=seed))
        rows += [(path, start, end, kind, part) for kind, start, end in events]
    table = write_table(tmp_path / "t.csv", rows)
    model = hearabouts.train(table, tmp_path / "m", frozen_recipe, settings=SMALL, background=tmp_path / "audio")
    assert has_seen(model, tmp_path / "audio" / "0.wav", (5, 8)) and not has_seen(model, path, (0, 30))
    events = model.evaluation.events
    assert (events.found, events.missed, events.false) == (4, 0, 0)
    assert json.loads((tmp_path / "m" / "model.json").read_text())["training"]["test"]["events"]["found"] == 4


def test_every_decision_of_a_review_is_learnt_however_many_there_are(frozen_recipe, tmp_path):
    rows = [("file", "start_s", "end_s", "label", "decision")]
    for seed in range(4):
        events = [("chirp", 1 + 4 * turn, 2 + 4 * turn) for turn in range(6)]
        path = write(tmp_path / f"{seed}.wav", recording(events, seed=seed))
        rows += [(path, start, end, kind, "confirmed") for kind, start, end in events]
        rows.append((path, 27, 28, "(background)", "rejected"))
    model = hearabouts.train(write_table(tmp_path / "t.csv", rows), tmp_path / "m", frozen_recipe, settings=SMALL)
    training = model.card.training
    assert (training.clips.train, training.clips.test, training.background_s) == (24, 0, 4)


def test_background_that_is_all_labelled_or_contradicted_is_an_error(examples, site, frozen_recipe, tmp_path, run):
    command = ["train", examples, "--recipe", frozen_recipe, "-o", tmp_path / "m"]
    status, _, err = run(*command, "--background", examples)
    assert status == 1 and "None of the background can be used" in err
    status, _, err = run(*command, "--background", site, "--no-background")
    assert status == 2 and "contradict" in err


def test_a_tiny_student_of_a_detector_is_one_too(detector, examples, site, tmp_path):
    settings = {"epochs": 3, "teacher_views": 1, "crop_s": 1, "max_window_s": 1, "precision": "auto"}
    settings |= {"faster_forms": False, "mixup_alpha": 0}
    student = hearabouts.train(examples, tmp_path / "t", "tiny", settings=settings, teacher=detector, background=site)
    assert student.card.is_detector
    assert_finds(student)


def test_a_classifier_is_unsure_of_a_dead_input_unless_a_class_sounds_like_it(examples, frozen, frozen_recipe):
    model = hearabouts.train(examples, examples.with_name("classifier"), frozen_recipe, settings=SMALL)
    last_bit = np.random.default_rng(0).integers(-1, 2, 5 * RATE) / 32768
    assert model.predict(last_bit, RATE).status == "unsure"
    assert model.predict(sound("chirp", seed=50), RATE).status == "ok"
    hiss = frozen.predict(sound("hiss", seed=5000), RATE)
    assert (hiss.label, hiss.status) == ("hiss", "ok")


def test_days_of_background_give_a_bounded_and_even_sample(tmp_path):
    spans = [Clip(tmp_path / f"{day}.wav", "", (), span=(0, 86_400)) for day in range(10)]
    windows = detector_clips(BackgroundSources(checked=spans), [], 3.0, seed=0).checked
    assert len(windows) == 1200 and {window.span[1] - window.span[0] for window in windows} == {3}
    assert min(sum(window.path == clip.path for window in windows) for clip in spans) > 90


def test_a_mix_holds_its_example_however_much_of_the_clip_is_quiet(tmp_path):
    samples = np.concatenate([1e-3 * sound("hiss", 8), sound("chirp", 0.2), 1e-3 * sound("hiss", 8)])
    (example,) = decode_clips([Clip(write(tmp_path / "a.wav", samples), "a", ("chirp",))]).sounds
    for seed in range(10):
        mix = Mix.of(Ingredients(RATE, RATE, (0, seed), example, is_clean=True), "")
        assert 1500 < np.abs(np.fft.rfft(mix.read())).argmax() < 3800 and mix.clip.labels == ("chirp",)


def test_levels_lie_at_the_top_of_the_absent_logits_and_at_the_mean_of_the_present_ones():
    logits = np.concatenate([np.linspace(-10, 0, 101), [4, 6]])[:, None]
    levels = Levels.of(logits, logits > 1)
    assert [levels.at(0)[0], levels.at(1)[0]] == pytest.approx([-0.1, 5])
