"""Runs are killed when they reach seeded points, and must end as if they had not been."""

import errno
import random
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
from sounds import COMMAND, KINDS, lines, sound, write

import hearabouts
from hearabouts.training import checkpoints


def kill_when(command, reached, how=signal.SIGKILL):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would pass on that it ignores Ctrl-C
    with subprocess.Popen(
        [*COMMAND, *map(str, command)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        while not reached():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.002)
        process.send_signal(how)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    root = tmp_path_factory.mktemp("archive")
    for number in range(6):
        write(root / f"{number}.wav", np.concatenate([sound(kind, 40, number) for kind in KINDS]))
    return root


def test_a_killed_prediction_resumes_with_no_row_missing_or_doubled(model, archive, tmp_path, run):
    def command(name):
        return [
            "predict",
            model.path,
            archive,
            "--every",
            0.25,
            "--smooth",
            3,
            "-o",
            tmp_path / f"{name}.jsonl",
            "--summary",
            tmp_path / f"{name}.csv",
        ]

    assert run(*command("whole"))[0] == 0
    out, size = tmp_path / "killed.jsonl", (tmp_path / "whole.jsonl").stat().st_size
    for share in sorted(random.Random(0).uniform(0.05, 0.7) for _ in range(3)):
        out.unlink(missing_ok=True)
        kill_when(
            [*command("killed"), "--resume"], lambda share=share: out.exists() and out.stat().st_size > share * size
        )
    with (tmp_path / "killed.jsonl.partial/journal.jsonl").open("a") as journal:
        journal.write('{"row": {"fi')
    assert "another --min-score" in run(*command("killed"), "--resume", "--min-score", 0.5)[2]
    assert run(*command("killed"), "--resume")[0] == 0
    found, expected = lines(out.read_text()), lines((tmp_path / "whole.jsonl").read_text())
    assert [(row["file"], row["start_s"]) for row in found] == [(row["file"], row["start_s"]) for row in expected]
    assert [row["score"] for row in found] == pytest.approx([row["score"] for row in expected], abs=1e-3)
    assert (tmp_path / "killed.csv").read_text() == (tmp_path / "whole.csv").read_text()
    assert not list(tmp_path.glob("*.partial"))
    assert "already finished" in run(*command("killed"), "--resume")[2]


def test_results_of_another_model_are_not_mixed_in(model, data, tmp_path, run):
    other = hearabouts.ensemble([model, model], tmp_path / "other")
    assert run("predict", model.path, data / "hum", "-o", tmp_path / "out.csv")[0] == 0
    before = (tmp_path / "out.csv").read_text()
    status, _, err = run("predict", other.path, data / "hum", "-o", tmp_path / "out.csv", "--resume")
    assert status == 1 and "another model" in err and (tmp_path / "out.csv").read_text() == before


def weights(folder):
    return {path.name: path.read_bytes() for path in [*folder.glob("*.safetensors"), folder / "epochs.csv"]}


def test_killed_training_resumes_to_the_same_weights(model, data, recipe, tmp_path, run):
    command = ["train", data, "-o", tmp_path / "m", "--recipe", recipe]
    state = tmp_path / "m.partial"
    kill_when(command, (state / "state/vgg/state.safetensors").exists)
    assert "--resume" in run(*command)[2]
    assert "other data, settings or seed" in run(*command, "--resume", "--seed", 1)[2]
    kill_when([*command, "--resume"], (state / "state/acl/state.safetensors").exists, signal.SIGINT)
    kill_when([*command, "--resume"], (state / "model/vgg.onnx").exists)
    assert not (tmp_path / "m").exists()
    assert run(*command, "--resume")[0] == 0
    assert weights(tmp_path / "m") == weights(model.path) and not state.exists()
    assert "already finished" in run(*command, "--resume")[2]


def test_a_killed_student_resumes_to_the_same_weights(tiny, model, data, tmp_path, run):
    command = [
        "train",
        data,
        "-o",
        tmp_path / "m",
        "--recipe",
        "tiny",
        "--teacher",
        model.path,
        "--seed",
        3,
        "--resume",
    ]
    for key in ("epochs", "teacher_views", "crop_s", "min_steps"):
        command += ["--set", f"{key}={tiny.card.recipe['members']['tiny'][key]}"]
    command += ["--set", "validation_share=0.2"]
    for file in ("tiny.lessons/0.safetensors", "tiny/state.safetensors"):
        kill_when(command, (tmp_path / "m.partial/state" / file).exists)
    assert run(*command)[0] == 0
    assert (tmp_path / "m/tiny.safetensors").read_bytes() == (tiny.path / "tiny.safetensors").read_bytes()


def test_a_full_disk_damages_neither_the_old_model_nor_the_run(model, data, recipe, tmp_path, run, monkeypatch):
    target = shutil.copytree(model.path, tmp_path / "m")
    command = ["train", data, "-o", target, "--recipe", recipe, "--overwrite"]
    calls, save = [], checkpoints.save_file

    def fill_up(tensors, path, metadata):
        calls.append(path)
        if len(calls) < 6:
            return save(tensors, path, metadata)
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device", str(path))

    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "save_file", fill_up)
        status, _, err = run(*command)
    assert status == 1 and "No space left on device" in err and weights(target) == weights(model.path)
    status, _, err = run(*command, "--resume")
    assert status == 0 and "goes on after epoch" in err and weights(target) == weights(model.path)
