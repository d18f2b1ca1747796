"""The default recipe and its fallback, the tagger, and pretraining from it. The weights here are random ones."""

import json

import miniatures
import numpy as np
import onnxruntime
import pytest
import torch
from safetensors.numpy import load_file
from sounds import KINDS, ONE_MEMBER, lines, sound, values, write, write_classes

import hearabouts
from hearabouts.model.card import ClipCounts
from hearabouts.storage import sha256_of
from hearabouts.training import pipeline


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weights")
    miniatures.efficientat_library(folder)
    return folder


@pytest.fixture(scope="module")
def tagger(library, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HEARABOUTS_WEIGHTS", str(library))
        return hearabouts.load(hearabouts.download("tagger", tmp_path_factory.mktemp("downloads")))


def test_per_clip_for_unlabelled_audio_says_that_there_are_no_test_clips(tagger, recipe, tmp_path, run):
    for take in range(4):
        write(tmp_path / "audio" / f"{take}.wav", sound("hum", seed=take))
    (tmp_path / "clips.csv").write_text("mine")
    settings = [f"--set={each}" for each in (*ONE_MEMBER, "epochs=1", "teacher_views=1")]
    command = ["train", tmp_path / "audio", "--teacher", tagger.path, "--recipe", recipe, *settings]
    status, _, err = run(*command, "-o", tmp_path / "m", "--per-clip", tmp_path / "clips.csv", "--overwrite")
    assert status == 0 and "--per-clip has no effect without test clips" in err


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A local server that has no file yet, for a machine that has no weights."""
    monkeypatch.delenv("HEARABOUTS_WEIGHTS", raising=False)
    monkeypatch.setenv("HEARABOUTS_CACHE", str(tmp_path / "cache"))
    with miniatures.mirror_of(monkeypatch) as server:
        yield server


@pytest.fixture
def chosen(monkeypatch):
    """The recipes that runs were started with. They go no further."""
    recipes = []

    def stop(request, output):
        recipes.append(request.recipe)
        raise hearabouts.HearaboutsError("stopped")

    monkeypatch.setattr(pipeline, "run_pipeline", stop)
    return recipes


def test_the_default_is_one_frozen_efficientat_that_records_its_weights(library, data, tmp_path, run, monkeypatch):
    monkeypatch.setenv("HEARABOUTS_WEIGHTS", str(library))
    status, out, _ = run("train", data, "-o", tmp_path / "m")
    model = hearabouts.load(tmp_path / "m")
    (member,) = model.card.members
    assert status == 0 and model.card.training.test.accuracy > 0.9 and "--refit" in out and "member" not in out
    assert member.start_revision == f"sha256:{sha256_of(library / 'efficientat/mn04_as.pt')}"
    assert (model.card.recipe["name"], member.network, member.epoch) == ("quick", "efficientat", None)


def test_without_its_weights_the_default_becomes_broad_and_says_why_in_one_line(mirror, chosen, data, tmp_path, run):
    err = run("train", data, "-o", tmp_path / "m", "--set", "test_share=0.3")[2]
    assert [(recipe.name, recipe.test_share) for recipe in chosen] == [("broad", 0.3)]
    (note,) = (line for line in err.splitlines() if line.startswith("Note"))
    assert "The recipe broad is used" in note and "404" in note


@pytest.mark.parametrize("option", [("--resume",), ("--recipe", "quick")])
def test_a_named_recipe_or_a_resumed_run_never_falls_back(option, mirror, data, tmp_path, run):
    status, _, err = run("train", data, "-o", tmp_path / "m", *option)
    assert status == 1 and "Error: Cannot download" in err and "is used" not in err


def test_a_wrong_checksum_is_an_error_that_names_broad(mirror, chosen, data, tmp_path, run):
    mirror.files["mn04_as_mAP_432.pt"] = b"not the weights"
    status, _, err = run("train", data, "-o", tmp_path / "m")
    assert (status, chosen) == (1, []) and "SHA-256" in err and "--recipe broad" in err


def test_the_tagger_is_an_ordinary_model(tagger, tmp_path, run):
    clip = write(tmp_path / "a.wav", sound("hum", 3, rate=32_000), 32_000, subtype="FLOAT")
    (row,) = lines(run("predict", tagger.path, clip, "--format", "jsonl")[1])
    assert (tagger.sample_rate, tagger.multi_label, len(row["scores"])) == (32_000, True, 527)
    assert max(map(len, run("predict", tagger.path, clip)[1].splitlines())) < 200 + len(str(clip))
    assert run("embed", tagger.path, clip, "-o", tmp_path / "e.npz")[0] == 0
    assert np.load(tmp_path / "e.npz")["embeddings"].shape == (1, 512)
    exported = onnxruntime.InferenceSession(hearabouts.export(tagger, tmp_path / "tagger.onnx").path)
    (scores,) = exported.run(["scores"], {"waveform": sound("hum", 3, rate=32_000)[None]})
    np.testing.assert_allclose(scores[0], list(row["scores"].values()), atol=1e-4)
    assert "already" in run("download", "tagger", tagger.path.parent)[2]


def test_the_real_tagger_gives_its_makers_scores(real, tmp_path, monkeypatch):
    monkeypatch.setenv("HEARABOUTS_WEIGHTS", str(real))
    tone = 0.5 * np.sin(2 * np.pi * 440 * (np.arange(64_000) + 1e-3) / 32_000)  # no sample is digital silence
    found = hearabouts.load(hearabouts.download("tagger", tmp_path)).predict(tone, 32_000)
    published = json.loads((real / "efficientat/mn04_as.logits.json").read_text())
    logits = published["logits"]["0.5 * sin(2 pi 440 t)"]
    np.testing.assert_allclose(values(found), torch.tensor(logits).sigmoid(), atol=2e-3)


def test_a_network_is_pretrained_on_unlabelled_audio_and_serves_as_init(tagger, data, recipe, tmp_path, run):
    for number, kind in enumerate(KINDS * 3):
        write(tmp_path / f"audio/{number}.wav", sound(kind, 3, 600 + number))
    settings = [word for each in (*ONE_MEMBER, "epochs=2", "teacher_views=1") for word in ("--set", each)]
    status, out, _ = run(
        "train", tmp_path / "audio", "--teacher", tagger.path, "--recipe", recipe, "-o", tmp_path / "p", *settings
    )
    pretrained = hearabouts.load(tmp_path / "p")
    assert status == 0 and "--init" in out and "not recognised as seen" in out
    assert (pretrained.labels, pretrained.card.training.clips) == (tagger.labels, ClipCounts(unlabelled=9))
    child = hearabouts.train(data, tmp_path / "m", init=pretrained, settings=["pretrained_rate_share=0"])
    old, new = (load_file(model.path / "vgg.safetensors") for model in (pretrained, child))
    np.testing.assert_array_equal(old["backbone.0.weight"], new["backbone.0.weight"])
    assert (child.labels, child.card.caveats) == (list(KINDS), [])


def test_pretraining_on_labelled_data_keeps_its_test_clips_back(tagger, data, recipe, tmp_path, caplog):
    settings = [*ONE_MEMBER, "epochs=1", "teacher_views=1"]
    pretrained = hearabouts.train(data, tmp_path / "p", recipe, settings=settings, teacher=tagger)
    assert pretrained.card.training.clips == ClipCounts(unlabelled=54) and "labels are not the teacher's" in caplog.text
    assert hearabouts.train(data, tmp_path / "m", init=pretrained, seed=4).evaluation.clips == 18


def test_labels_are_not_lost_because_another_folder_has_none(model, recipe, tmp_path):
    write(tmp_path / "bare/a.wav", sound("hum"))
    with pytest.raises(hearabouts.HearaboutsError, match="--unlabelled"):
        hearabouts.train(
            [write_classes(tmp_path / "d", sites=1), tmp_path / "bare"], tmp_path / "m", recipe, teacher=model
        )


def test_the_default_tells_real_sounds_apart(real, tmp_path, monkeypatch):
    monkeypatch.setenv("HEARABOUTS_WEIGHTS", str(real))
    rows = [line.split(",") for line in (real / "esc50/meta/esc50.csv").read_text().splitlines()[1:]]
    chosen = [(real / "esc50/audio" / row[0], row[3], row[1]) for row in rows if row[4] == "True" and row[1] in "23"]
    (tmp_path / "t.csv").write_text("file,label,fold\n" + "".join(f"{a},{b},{c}\n" for a, b, c in chosen))
    assert hearabouts.crossval(tmp_path / "t.csv", "quick").accuracy > 0.9
