import csv
import json
import os
import shutil
import time

import numpy as np
import pytest
from sounds import ONE_MEMBER, RATE, sound, values, write, write_classes, write_table

import hearabouts
from hearabouts.data.formats.layouts import read_dataset
from hearabouts.destinations.staging import staging_folder
from hearabouts.training.loop.checkpoints import CheckpointStore

BRIEF = [word for setting in (*ONE_MEMBER, "epochs=2") for word in ("--set", setting)]


def test_training_ends_with_the_result_that_evaluate_gives(model, data):
    again = hearabouts.evaluate(model, data)
    assert model.evaluation.accuracy == again.accuracy > 0.9
    assert model.evaluation.log_loss == pytest.approx(again.log_loss, abs=1e-6)
    assert (again.clips, again.left_out["seen"], model.evaluation.split) == (18, 54, "held back by group")
    assert not again.optimistic and "Not pretrained: vgg, acl" in str(again)


def test_evaluate_scores_as_predict_does(model, data):
    scored = hearabouts.evaluate(model, data).scored
    np.testing.assert_allclose(scored.scores, [values(model.predict(s.clip.path)) for s in scored.sounds], atol=1e-3)


def test_evaluate_as_json_and_per_clip(model, tmp_path, run):
    rows = [
        (write(tmp_path / f"{n}.wav", sound("hum", seed=900 + n)), "HUM" if n else "hiss", "xy"[n % 2])
        for n in range(4)
    ]
    table = write_table(tmp_path / "t.csv", [("file", "label", "device"), *rows])
    status, out, _ = run("evaluate", model.path, table, "--json", "--per-clip", tmp_path / "clips.csv")
    found = json.loads(out)
    assert (status, found["clips"], found["accuracy"], found["macro_accuracy"]) == (0, 4, 0.75, 0.5)
    assert [found["by_device"][name]["accuracy"] for name in "xy"] == [0.5, 1]
    assert (list(found["members"]), found["by_class"]["hum"]["clips"]) == (["vgg", "acl"], 3)
    assert [row["correct"] for row in csv.DictReader((tmp_path / "clips.csv").open())] == list("0111")


def test_seen_audio_and_seen_groups_are_left_out_under_any_name(model, data, tmp_path):
    tested = {s.clip.path for s in model.evaluation.scored.sounds}
    trained = next(clip for clip in read_dataset(data).clips if clip.path not in tested and clip.labels == ("hum",))
    (tmp_path / "hum").mkdir()
    shutil.copy(trained.path, tmp_path / "hum" / "renamed.wav")
    with pytest.raises(hearabouts.HearaboutsError, match="nothing to evaluate"):
        hearabouts.evaluate(model, tmp_path)
    write(tmp_path / "hum" / trained.group / "new.wav", sound("hum", seed=777))
    write(tmp_path / "hum" / "elsewhere" / "new.wav", sound("hum", seed=778))
    found = hearabouts.evaluate(model, tmp_path)
    assert (found.clips, found.left_out["seen"], found.left_out["seen_group"]) == (1, 1, 1)
    assert hearabouts.evaluate(model, tmp_path, keep_seen_groups=True).optimistic


def test_the_summary_shows_both_ensembles_and_epochs_are_kept_as_csv(model, run):
    out = run("info", model.path)[1]
    assert "Best checkpoint of each member" in out and "Best combination of checkpoints" in out
    rows = list(csv.DictReader((model.path / "epochs.csv").open()))
    assert [(row["member"], int(row["epoch"])) for row in rows] == [(m, e) for m in ("vgg", "acl") for e in range(1, 9)]
    assert min(float(row["training_loss"]) for row in rows[:8]) < float(rows[0]["training_loss"]) / 2


def test_the_folder_moves_and_holds_no_path_or_pickle(model, data, tmp_path):
    moved = hearabouts.load(shutil.copytree(model.path, tmp_path / "moved"))
    assert moved.predict(sound("hum"), RATE).scores == model.predict(sound("hum"), RATE).scores
    assert {path.suffix for path in moved.path.iterdir()} == {".json", ".onnx", ".safetensors", ".csv"}
    assert not any(str(data.parent).encode() in path.read_bytes() for path in moved.path.iterdir())
    assert sorted(path.name for path in model.path.parent.iterdir()) == ["small", "small.report.html"]


def test_selecting_on_the_test_clips_is_marked_everywhere(data, recipe, tmp_path, run):
    assert (
        "(optimistic)"
        in run("train", data, "-o", tmp_path / "m", "--recipe", recipe, *BRIEF, "--set", "select_on=test")[1]
    )
    assert "(optimistic)" in run("evaluate", tmp_path / "m", data)[1]
    assert json.loads(run("evaluate", tmp_path / "m", data, "--json")[1])["optimistic"]
    assert "optimistic" in (tmp_path / "m.report.html").read_text()


def test_tiny_ungrouped_data_trains_and_says_what_is_not_measured(tmp_path, recipe, run):
    for kind, count in (("hum", 6), ("hiss", 6), ("chirp", 1)):
        for seed in range(count):
            write(tmp_path / "d" / kind / f"{seed}.wav", sound(kind, 0.05 + seed, seed, 22_050), 22_050)
    write(tmp_path / "d/hum/quiet.wav", np.zeros(RATE))
    (tmp_path / "d/hum/broken.wav").write_text("no")
    status, out, err = run("train", tmp_path / "d", "-o", tmp_path / "m", "--recipe", recipe, *BRIEF)
    assert status == 1 and err.index("broken.wav") < err.index("Expected duration")
    assert "Split by file" in out and "'group' column" in out and "too few clips or groups to split): chirp" in out
    assert "Left out as silent: 1" in out
    assert hearabouts.load(tmp_path / "m").labels == ["chirp", "hiss", "hum"]


def test_minutes_set_the_schedule_by_the_clock(data, recipe, tmp_path, monkeypatch):
    """On a clock that only steps move: 60 s at 1 s a step, less the export, with six steps an epoch."""
    from hearabouts.training.loop import trainer

    now = [time.monotonic()]

    class SlowStep(trainer.TrainingStep):
        def __call__(self, *arguments):
            now[0] += 1
            return super().__call__(*arguments)

    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr(trainer, "TrainingStep", SlowStep)
    started = now[0]
    hearabouts.train(data, tmp_path / "m", recipe, settings=[*ONE_MEMBER, "epochs=2"], minutes=1)
    assert 55 <= now[0] - started <= 60


def test_checkpoints_on_disk_are_bounded(data, recipe, tmp_path, monkeypatch):
    counts, offer = [], CheckpointStore.offer
    monkeypatch.setattr(
        CheckpointStore,
        "offer",
        lambda store, *a: (offer(store, *a), counts.append(len(list(store.folder.glob("epoch-*"))))),
    )
    hearabouts.train(data, tmp_path / "m", recipe, settings=[*ONE_MEMBER, "epochs=12"])
    assert len(counts) == 12 and max(counts) <= 4


def test_a_model_is_replaced_only_when_asked_and_nothing_else_ever(model, data, recipe, tmp_path, run):
    target = shutil.copytree(model.path, tmp_path / "m")
    command = ("train", data, "-o", target, "--recipe", recipe, *BRIEF)
    assert run(*command)[::2] == (
        1,
        f"Error: The model {target} already exists. Choose another name, or replace it with --overwrite.\n",
    )
    (target / "mine.onnx").write_text("mine")
    assert "mine.onnx" in run(*command, "--overwrite")[2]
    (target / "mine.onnx").unlink()
    assert "never replaced" in run("train", data, "-o", data, "--recipe", recipe, "--overwrite")[2]
    with staging_folder(target, True):
        assert "Another run" in run(*command, "--overwrite")[2]
    assert hearabouts.load(target).identity == model.identity
    assert run(*command, "--overwrite")[0] == 0
    assert [member.name for member in hearabouts.load(target).card.members] == ["vgg"]


@pytest.mark.parametrize(
    ("make", "more", "status", "message"),
    [
        (lambda d: None, [], 1, "There is no file or folder"),
        (lambda d: d.mkdir(), [], 1, "No audio files"),
        (lambda d: write(d / "a.wav", sound("hum")), [], 1, "have no labels"),
        (lambda d: write_classes(d, ["hum"], 1), ["--no-background"], 1, "only the class 'hum'"),
        (lambda d: write_classes(d, sites=1), ["--test-fold", "1"], 1, "no fold column"),
        (lambda d: write_classes(d, sites=1), ["--device", "abacus"], 2, "'abacus' is not available"),
        (lambda d: write_classes(d, sites=1), ["--set", "network=vg12"], 2, "Did you mean 'vgg12'"),
        (lambda d: write_classes(d, sites=1), ["--set", "crop_s=0.1"], 2, "fails on crops of 0.1 s"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(tmp_path, recipe, run, make, more, status, message):
    make(tmp_path / "d")
    found = run("train", tmp_path / "d", "-o", tmp_path / "m", "--recipe", recipe, *more)
    assert found[0] == status and found[2].count("Error: ") == 1 and message in found[2]
    assert not list(tmp_path.glob("m*"))


def test_a_label_unknown_to_the_model_is_named(model, tmp_path, run):
    write(tmp_path / "tram" / "a.wav", sound("hum"))
    status, _, err = run("evaluate", model.path, tmp_path)
    assert status == 1 and "a.wav: the model has no label 'tram'" in err


def test_the_demo_runs_and_says_that_it_is_synthetic(tmp_path, run, monkeypatch):
    from hearabouts.demo import run as demo
    from hearabouts.demo import scenes

    narrow = ["options.width=0.06", "faster_forms=false"]
    monkeypatch.setattr(demo, "write_scenes", lambda root: scenes.write_scenes(root, places=4, clips=3, seconds=1))
    monkeypatch.setattr(demo, "train", lambda *args, **more: hearabouts.train(*args, **more, settings=narrow))
    status, out, _ = run("demo", tmp_path, "--minutes", 0.05)
    assert status == 0 and "s1 (unheard)" in out and "on 15 clips: the data's own test split" in out
    assert "$ hearabouts predict" in out and "synthetic" in out


def test_training_works_under_names_that_are_not_utf_8(recipe, tmp_path, run):
    odd = tmp_path / os.fsdecode(b"caf\xe9")
    write_classes(tmp_path / "plain", sites=4, takes=1).rename(odd)
    for path in list(odd.rglob("*.wav")):
        path.rename(path.with_name(os.fsdecode(b"\xe9t\xe9.wav")))
    output = tmp_path / os.fsdecode(b"mod\xe8le")
    assert run("train", odd, "-o", output, "--recipe", recipe, *BRIEF, "--per-clip", tmp_path / "clips.csv")[0] == 0
    assert (tmp_path / "clips.csv").read_text().count("udce9t") == 3
    assert hearabouts.train(odd, tmp_path / "child", init=output).evaluation.clips == 3


def test_a_report_that_is_not_ours_stops_training_before_it_starts(data, recipe, tmp_path, run):
    (tmp_path / "m.report.html").write_text("my notes")
    status, _, err = run("train", data, "-o", tmp_path / "m", "--recipe", recipe)
    assert status == 2 and "m.report.html" in err and "Training" not in err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["my notes"]
