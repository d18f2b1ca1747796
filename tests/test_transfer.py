"""Frozen members, multi-label pretraining, fine-tuning, refits, cross-validation and ensembles."""

import csv
import json

import numpy as np
import pytest
from safetensors.numpy import load_file
from sounds import KINDS, ONE_MEMBER, RATE, sound, values, write, write_classes, write_table

import hearabouts
from hearabouts.data.formats.layouts import read_dataset
from hearabouts.model.card import ClipCounts
from hearabouts.training.detection.mixes import Mix
from hearabouts.training.probe.cache import EmbeddingCache


def test_frozen_members_fit_on_all_but_the_test_clips(frozen):
    assert frozen.card.training.clips == ClipCounts(train=54, test=18)
    assert frozen.evaluation.accuracy == 1 and frozen.evaluation.calibration_error < 0.1


def test_what_is_unlike_the_training_clips_is_unsure(frozen):
    def unsure(kinds):
        return np.mean(
            [frozen.predict(sound(k, seed=500 + n), RATE).status == "unsure" for k in kinds for n in range(10)]
        )

    assert unsure(KINDS) <= 0.2 and unsure(["clicks"]) >= 0.9


def test_new_clips_and_fixed_labels_embed_only_what_is_new(frozen, frozen_recipe, data, tmp_path, monkeypatch):
    rows = [(clip.path, clip.labels[0].replace("hum", "drone"), clip.group) for clip in read_dataset(data).clips]
    group = next(row[2] for row in rows if row[2] not in {s.clip.group for s in frozen.evaluation.scored.sounds})
    rows.append((write(tmp_path / "new.wav", sound("hiss", seed=31_337)), "hiss", group))
    table = write_table(tmp_path / "t.csv", [("file", "label", "group"), *rows])
    stored, store = [], EmbeddingCache._store
    monkeypatch.setattr(
        EmbeddingCache,
        "_store",
        lambda own, view, rows: (stored.append(view.sound), store(own, view, rows)),
    )
    assert hearabouts.train(table, tmp_path / "m", frozen_recipe).predict(sound("hum"), RATE).label == "drone"
    # Two members have two views each, and the presence head takes one window of the clip.
    assert [each.clip.path.name for each in stored if not isinstance(each, Mix)] == ["new.wav"] * 5


def test_a_multi_label_model_predicts_and_evaluates(pretrained, mixtures, run):
    assert set(pretrained.predict(sound("hum", seed=99) + sound("chirp", seed=99), RATE).labels) == {"hum", "chirp"}
    found = json.loads(run("evaluate", pretrained.path, mixtures, "--json")[1])
    assert found["mean_average_precision"] > 0.9 and "accuracy" not in found


def test_frozen_members_learn_several_labels_too(mixtures, frozen_recipe, tmp_path):
    model = hearabouts.train(mixtures, tmp_path / "m", frozen_recipe, settings=["members=one"])
    assert set(model.predict(sound("hum", seed=99) + sound("chirp", seed=99), RATE).labels) == {"hum", "chirp"}


def test_init_starts_from_the_parent_and_inherits_what_it_saw(pretrained, data, tmp_path):
    child = hearabouts.train(data, tmp_path / "m", init=pretrained, settings=["epochs=2", "pretrained_rate_share=0"])
    old, new = (load_file(m.path / "vgg.safetensors") for m in (pretrained, child))
    np.testing.assert_array_equal(old["backbone.0.weight"], new["backbone.0.weight"])
    assert not np.allclose(old["classifier.weight"], new["classifier.weight"], atol=0.01)
    assert (child.labels, child.multi_label, child.card.caveats) == (list(KINDS), False, [])
    assert set(pretrained.card.seen.clips.split()) < set(child.card.seen.clips.split())


def test_test_clips_that_the_parent_saw_are_not_scored(model, data, tmp_path):
    child = hearabouts.train(
        data, tmp_path / "m", init=model, settings=[*ONE_MEMBER, "epochs=1", "test_share=0.6"], seed=3
    )
    assert {s.fingerprint for s in child.evaluation.scored.sounds} == {
        s.fingerprint for s in model.evaluation.scored.sounds
    }


@pytest.mark.parametrize("kind", ["recipe", "frozen_recipe"])
def test_a_refit_learns_from_all_clips_and_keeps_the_earlier_result(kind, data, tmp_path, run, request):
    status, out, _ = run("train", data, "-o", tmp_path / "m", "--recipe", request.getfixturevalue(kind), "--refit")
    assert status == 0 and "from before the refit" in out and "on 18 clips" in out
    assert "all 72 clips" in run("evaluate", tmp_path / "m", data)[2]
    assert hearabouts.evaluate(tmp_path / "m", write_classes(tmp_path / "new", sites=2, seed=5)).accuracy > 0.9


def test_trained_and_frozen_members_make_one_ensemble(data, recipe, tmp_path):
    (tmp_path / "r.toml").write_text(
        recipe.read_text() + '[members.cold]\nnetwork = "resnet50"\nfrozen = true\noptions = { width = 0.06 }\n'
    )
    settings = [
        "members=vgg,cold",
        "rule=log",
        "optimiser=adamw",
        "schedule=cosine",
        "averaging_share=0.1",
        "mixstyle_share=0.4",
    ]
    model = hearabouts.train(data, tmp_path / "m", tmp_path / "r.toml", settings=settings)
    assert list(model.evaluation.members) == ["vgg", "cold"] and model.evaluation.accuracy > 0.9


def test_an_encoder_without_a_hidden_layer_can_be_trained_too(data, frozen_recipe, tmp_path):
    settings = ["members=two", "frozen=false", "epochs=4", "faster_forms=false"]
    model = hearabouts.train(data, tmp_path / "m", frozen_recipe, settings=settings)
    assert model.card.members[0].epoch and model.evaluation.accuracy > 0.9


def test_crossval_scores_every_clip_once_in_grouped_folds(data, frozen_recipe, run):
    found = json.loads(run("crossval", data, "--recipe", frozen_recipe, "--folds", 4, "--json")[1])
    assert (found["clips"], [fold["clips"] for fold in found["folds"].values()]) == (72, [18] * 4)
    assert found["accuracy"] == found["accuracy_mean"] == 1 and "by group" in found["split"]


def test_crossval_on_the_datas_folds_finds_nothing_in_random_labels(data, frozen_recipe, tmp_path):
    rng = np.random.default_rng(0)
    rows = [(clip.path, rng.choice(["x", "y"]), n % 2 + 1) for n, clip in enumerate(read_dataset(data).clips)]
    found = hearabouts.crossval(write_table(tmp_path / "t.csv", [("file", "label", "fold"), *rows]), frozen_recipe)
    assert list(found.folds) == ["1", "2"] and found.accuracy < 0.7


def test_crossval_trains_networks_too(data, recipe):
    assert hearabouts.crossval(data, recipe, settings=ONE_MEMBER, folds=2).accuracy > 0.8


def test_an_ensemble_is_the_mean_of_its_models(model, frozen, pretrained, tmp_path, run):
    assert run("ensemble", model.path, frozen.path, "-o", tmp_path / "e")[0] == 0
    both, mixed = hearabouts.load(tmp_path / "e"), sound("hum") + sound("hiss")
    np.testing.assert_allclose(
        values(both.predict(mixed, RATE)),
        np.mean([values(m.predict(mixed, RATE)) for m in (model, frozen)], 0),
        atol=1e-3,
    )
    assert set(both.card.seen.clips.split()) == {*model.card.seen.clips.split(), *frozen.card.seen.clips.split()}
    assert (
        "only one of them has 'clicks', 'hiss'" in run("ensemble", model.path, pretrained.path, "-o", tmp_path / "f")[2]
    )


def test_members_with_one_front_end_share_it(frozen):
    (one, _), (two, _) = hearabouts.load(frozen.path, "float32").open()
    assert one.front is two.front is not None


def test_init_goes_on_without_the_parents_device_responses_and_says_so(data, recipe, tmp_path, caplog):
    write(tmp_path / "microphones/echo.wav", np.array([0.6, 0, 0, 0.3]))
    settings = [*ONE_MEMBER, "epochs=1", "device_share=0.5", f"device_responses={tmp_path / 'microphones'}"]
    parent = hearabouts.train(data, tmp_path / "parent", recipe, settings=settings, report=False)
    child = hearabouts.train(data, tmp_path / "child", init=parent, report=False)
    assert child.card.recipe["members"]["vgg"]["device_responses"] == "" and child.card.members[0].from_model
    assert "device responses 'microphones', which are not here" in caplog.text


def test_crossval_gives_each_clips_fold_and_calls_no_measured_class_unmeasured(frozen_recipe, tmp_path, run):
    data = write_classes(tmp_path / "data", sites=6, takes=1)
    for seed in range(3):
        write(data / "clicks" / f"rare{seed}" / "0.wav", sound("clicks", seed=seed))
    status, out, err = run("crossval", data, "--recipe", frozen_recipe, "--per-clip", tmp_path / "clips.csv")
    assert status == 0 and "clicks" in out and "Not measured" not in out + err
    assert {row["fold"] for row in csv.DictReader((tmp_path / "clips.csv").open())} == set("12345")
