"""Runs are killed when they reach seeded points, and must end as if they had not been."""

import errno
import shutil
import signal

from killing import kill_when

from hearabouts.training.loop import checkpoints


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
    for file in ("tiny.targets/round-0.safetensors", "tiny/state.safetensors"):
        kill_when(command, (tmp_path / "m.partial/state" / file).exists)
    assert run(*command)[0] == 0
    assert (tmp_path / "m/tiny.safetensors").read_bytes() == (tiny.path / "tiny.safetensors").read_bytes()


def test_a_full_disk_damages_neither_the_old_model_nor_the_run(model, data, recipe, tmp_path, run, monkeypatch):
    target = shutil.copytree(model.path, tmp_path / "m")
    command = ["train", data, "-o", target, "--recipe", recipe, "--overwrite"]
    calls, save = [], checkpoints.write_bytes

    def fill_up(path, content, durable):
        calls.append(path)
        if len(calls) < 9:
            return save(path, content)
        raise OSError(errno.ENOSPC, "No space left on device", str(path))

    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "write_bytes", fill_up)
        status, _, err = run(*command)
    assert status == 1 and "No space left on device" in err and weights(target) == weights(model.path)
    status, _, err = run(*command, "--resume")
    assert status == 0 and "resumes after epoch" in err and weights(target) == weights(model.path)
