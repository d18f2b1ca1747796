"""Models that earlier releases saved keep their scores, and can still be built on."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import soxr
from safetensors.numpy import load_file
from sounds import RATE, sound, values, write
from stored_models import ENSEMBLE, FROZEN, TINY

import hearabouts
from hearabouts.schema import to_plain

STORED = sorted((Path(__file__).parent / "stored").glob("format-*/"))
MIXED = sound("hum") + sound("hiss") / 4


@pytest.mark.parametrize("folder", STORED, ids=lambda path: path.name)
def test_models_of_every_format_still_give_their_scores(folder, run, tmp_path):
    found = hearabouts.load(folder, "float32").predict(MIXED, RATE)
    expected = json.loads(folder.with_suffix(".json").read_text())
    assert found.scores == pytest.approx(expected["scores"], abs=1e-4)
    assert found.familiarity == pytest.approx(expected["familiarity"], abs=1e-2)
    assert "chirp" in run("info", folder)[1]
    if "events" in expected:
        events = hearabouts.load(folder, "float32").detect(np.tile(MIXED, 4), RATE, threshold=1e-4)
        assert {event.label: event.score for event in events} == pytest.approx(expected["events"], abs=1e-3)
    exported = onnxruntime.InferenceSession(hearabouts.export(folder, tmp_path / "m.onnx", precision="float32").path)
    waveform = soxr.resample(MIXED, RATE, hearabouts.load(folder).sample_rate)
    np.testing.assert_allclose(exported.run(["scores"], {"waveform": waveform[None]})[0][0], values(found), atol=1e-4)


def test_the_migration_keeps_all_that_a_card_of_format_1_says():
    def assert_contains(new, old):
        if isinstance(old, dict):
            for key, value in old.items():
                assert key in new or not value, key
                assert_contains(new.get(key, value), value)
        elif isinstance(old, list):
            for pair in zip(new, old, strict=True):
                assert_contains(*pair)
        else:
            assert new == old

    for folder in (FROZEN, TINY, ENSEMBLE):
        card = hearabouts.load(folder).card
        assert_contains(to_plain(card), json.loads((folder / "model.json").read_text()))
        assert card.seen.format_1 and {member.front_end for member in card.members} == {"spectrogram"}
    assert hearabouts.load(TINY).card.training.test.split_kind == "held_back"


def test_an_ensemble_of_stored_models_equals_the_stored_ensemble(tmp_path):
    hearabouts.ensemble([FROZEN, TINY], tmp_path / "both")
    new, old = (hearabouts.load(folder, "float32") for folder in (tmp_path / "both", ENSEMBLE))
    assert new.predict(MIXED, RATE).scores == old.predict(MIXED, RATE).scores
    assert (new.card.format_version, new.card.seen) == (2, old.card.seen)


def test_stored_models_serve_as_init_and_as_teacher(data, tmp_path):
    settings = {"epochs": 1, "teacher_views": 1, "optimiser": "adam", "weight_decay": 0, "pretrained_rate_share": 0}
    child = hearabouts.train(data, tmp_path / "m", init=TINY, teacher=ENSEMBLE, settings=settings)
    old, new = (load_file(folder / "tiny.safetensors") for folder in (TINY, child.path))
    np.testing.assert_array_equal(new["backbone.0.weight"], old["trunk.0.weight"])
    assert child.card.seen.format_1 and child.card.training.teacher == ENSEMBLE.name
    assert hearabouts.train(data, tmp_path / "frozen", init=FROZEN).evaluation.accuracy > 0.9


def test_a_single_label_model_is_still_measured_on_segments_that_overlap(tmp_path):
    write(tmp_path / "a.wav", np.concatenate([sound("hum", 3, 71), sound("hiss", 3, 71)]))
    (tmp_path / "t.csv").write_text("file,label,start,end\na.wav,hum,0,3\na.wav,hiss,3,6\na.wav,chirp,1,2\n")
    found = hearabouts.evaluate(FROZEN, tmp_path / "t.csv")
    assert {label: metrics.accuracy for label, metrics in found.by_class.items()} == {"chirp": 0, "hiss": 1, "hum": 1}
