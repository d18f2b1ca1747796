import csv
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import soxr
from sounds import KINDS, RATE, lines, sound, values, write
from stored_models import edited

import hearabouts
from hearabouts.machine import cpu_count


@pytest.mark.parametrize("seconds", [0.05, 1.002, 100])
def test_any_length_gets_a_proper_answer(model, seconds):
    found = model.predict(sound("hiss", seconds), RATE)
    assert (found.label, found.end_s, found.score) == ("hiss", seconds, max(found.scores.values()))
    assert sum(found.scores.values()) == pytest.approx(1)


def test_padding_and_level_change_nothing(model):
    mixed = sound("hum", 2.3) + sound("hiss", 2.3)
    padded = np.concatenate([np.zeros(999), mixed / 16, np.zeros(3 * RATE)])
    np.testing.assert_allclose(values(model.predict(padded, RATE)), values(model.predict(mixed, RATE)), atol=5e-3)


@pytest.mark.parametrize("rate", [22_050, 48_000, 384_000])
def test_the_same_sound_at_another_rate_gives_the_same_answer(model, tmp_path, rate):
    mixed = soxr.resample(sound("hum", rate=14_000) + sound("chirp", rate=14_000), 14_000, RATE)
    path = write(tmp_path / "a.wav", np.tile(soxr.resample(mixed, RATE, rate)[:, None], 2), rate, subtype="FLOAT")
    np.testing.assert_allclose(values(model.predict(path)), values(model.predict(mixed, RATE)), atol=0.03)


def test_good_files_are_done_bad_ones_named_and_silence_has_no_label(model, tmp_path, run):
    write(tmp_path / "a.wav", sound("hum"))
    (tmp_path / "b.wav").write_text("broken")
    write(tmp_path / "c.wav", np.zeros(RATE))
    write(tmp_path / "d é.wav", sound("hiss"))
    status, out, err = run("predict", model.path, tmp_path, tmp_path / "gone.wav", "--format", "jsonl")
    assert status == 1 and "b.wav" in err and "gone.wav: no such file" in err
    assert [(Path(row["file"]).name, row["label"]) for row in lines(out)] == [
        ("a.wav", "hum"),
        ("c.wav", None),
        ("d é.wav", "hiss"),
    ]
    assert lines(out)[1]["status"] == "silent"
    rows = model.predict_files(tmp_path)
    assert [next(rows).label for _ in range(3)] == ["hum", None, "hiss"]
    with pytest.raises(hearabouts.HearaboutsError, match=r"b\.wav"):
        next(rows)


def test_min_score_adds_a_threshold(model):
    clip = next(s.clip.path for s in model.evaluation.scored.sounds if model.predict(s.clip.path).status == "ok")
    found = model.predict(clip, min_score=1.0)
    assert (found.status, found.label) == ("unsure", model.predict(clip).label)


@pytest.mark.parametrize("engine", ["onnxruntime", "openvino"])
def test_a_files_scores_do_not_depend_on_its_batch_or_on_other_threads(model, tmp_path, engine):
    opened = hearabouts.load(model.path, engine=engine)
    paths = [
        write(tmp_path / f"{n:02}.wav", (sound("hum", 0.4 + n / 3, n) + sound("hiss", 0.4 + n / 3, n)) / (1 + n))
        for n in range(20)
    ]
    with ThreadPoolExecutor(4) as pool:
        alone = list(map(values, pool.map(opened.predict, paths)))
    np.testing.assert_allclose(list(map(values, opened.predict_files(tmp_path))), alone, atol=1e-3)


def test_engines_agree_in_float32_and_reduced_precisions_stay_near(model):
    clips = [sound(kind, seed=400) for kind in KINDS]

    def scores(**how):
        opened = hearabouts.load(model.path, **how)
        return np.array([values(opened.predict(clip, RATE)) for clip in clips]), set(opened.precisions.values())

    exact, used = scores(precision="float32", engine="onnxruntime")
    assert used == {"float32"}
    np.testing.assert_allclose(scores(precision="float32", engine="openvino")[0], exact, atol=1e-4)
    for engine in ("onnxruntime", "openvino"):
        fast, used = scores(engine=engine)
        assert "int8" in used and 0 < np.abs(fast - exact).max() < 0.05


def test_a_precision_that_is_wrong_on_this_processor_is_not_used(model, tmp_path):
    def change(card):
        for member in card["ensemble"][0]["members"]:
            member["probe_logits"][0] += 50

    assert set(hearabouts.load(edited(model.path, tmp_path / "m", change)).precisions.values()) == {"float32"}


def test_a_precision_that_moves_the_scores_is_not_kept(data, recipe, tmp_path, monkeypatch):
    monkeypatch.setattr("hearabouts.training.save.precisions.MOST_SHIFT", 1e-12)
    model = hearabouts.train(data, tmp_path / "m", recipe, settings=["members=vgg", "epochs=1"])
    assert list(model.card.members[0].precisions) == ["float32"] and not list(model.path.glob("*int8*"))


def test_int8_weights_have_seven_bits(model):
    import onnx

    tensors = onnx.load(next(model.path.glob("*.int8.onnx"))).graph.initializer
    assert (
        max(
            np.abs(onnx.numpy_helper.to_array(t).astype(int)).max()
            for t in tensors
            if t.data_type == onnx.TensorProto.INT8
        )
        == 64
    )


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("change", "damage", "message"),
    [
        (lambda card: card.update(format_version=99, new=1), None, "newer Hearabouts"),
        (lambda card: card.pop("labels"), None, "'labels' is missing"),
        (lambda card: card["labels"].pop(), None, "does not fit the labels"),
        (lambda card: card["files"].update({"../x": {"bytes": 1, "crc32": 1}}), None, "outside the folder"),
        (dict, lambda m: (m / "model.json").write_text("{"), "damaged: in model.json"),
        (dict, lambda m: (m / "vgg.onnx").unlink(), "vgg.onnx is missing"),
        (dict, lambda m: flip_a_bit(m / "vgg.onnx"), "vgg.onnx has changed"),
        (dict, shutil.rmtree, "There is no model"),
    ],
)
def test_a_damaged_or_newer_model_gets_one_message(model, data, tmp_path, run, change, damage, message):
    folder = edited(model.path, tmp_path / "m", change)
    if damage:
        damage(folder)
    status, out, err = run("predict", folder, data, "--precision", "float32")
    assert (status, out, err.count("\n")) == (1, "", 1) and message in err


@pytest.mark.parametrize("suffix", [".npz", ".npy", ".csv"])
def test_embeddings_open_in_numpy(model, tmp_path, run, suffix):
    paths = [str(write(tmp_path / f"{kind}.wav", sound(kind))) for kind in KINDS]
    write(tmp_path / "hold.wav", np.zeros(RATE))
    out = tmp_path / f"e{suffix}"
    assert run("embed", model.path, tmp_path, "-o", out)[0] == 0
    if suffix == ".npz":
        files, found = np.load(out)["files"].tolist(), np.load(out)["embeddings"]
    else:
        rows = list(csv.reader((out if suffix == ".csv" else tmp_path / "e.npy.csv").open()))[1:]
        files, found = (
            [row[0] for row in rows],
            np.load(out) if suffix == ".npy" else np.array([r[3:] for r in rows], float),
        )
    assert files == paths
    np.testing.assert_allclose(found, [model.embed(path) for path in paths], atol=1e-3)


@pytest.mark.parametrize(
    "files", [{"cpu.max": "50000 100000\n"}, {"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}]
)
def test_threads_respect_the_containers_quota(tmp_path, monkeypatch, files):
    monkeypatch.delenv("HEARABOUTS_THREADS", raising=False)
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: range(64), raising=False)
    assert cpu_count(tmp_path) == 64
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert cpu_count(tmp_path) == 1
