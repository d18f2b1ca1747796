"""Training with a teacher, and the tiny recipe."""

import shutil

import numpy as np
import pytest
from sounds import KINDS, ONE_MEMBER, RATE, sound, write, write_classes, write_table

import hearabouts
from hearabouts.data.formats.layouts import read_dataset
from hearabouts.model.card import ClipCounts

BRIEF = (*ONE_MEMBER, "epochs=1")


def clips_tested(model):
    return {each.fingerprint for each in model.evaluation.scored.sounds}


def folded(data, path, label=lambda clip: clip.labels[0]):
    rows = [(clip.path, label(clip), int(clip.group[-1]) % 4 + 1) for clip in read_dataset(data).clips]
    return write_table(path, [("file", "label", "fold"), *rows])


def test_a_student_keeps_its_teachers_test_clips_whatever_its_seed_and_has_seen_all_that_it_saw(tiny, model, data):
    assert clips_tested(tiny) == clips_tested(model) and tiny.evaluation.accuracy > 0.9
    assert set(tiny.card.seen.clips.split()) == set(model.card.seen.clips.split())
    assert hearabouts.evaluate(tiny, data).clips == 18


def test_a_student_keeps_its_teachers_fold_and_refuses_another(data, recipe, tmp_path, run):
    table = folded(data, tmp_path / "t.csv")
    teacher = hearabouts.train(table, tmp_path / "teacher", recipe, settings=BRIEF, test_fold=2)
    student = hearabouts.train(table, tmp_path / "student", recipe, settings=BRIEF, teacher=teacher)
    assert student.evaluation.split == "fold 2 of the data" and clips_tested(student) == clips_tested(teacher)
    status, _, said = run(
        "train", table, "-o", tmp_path / "m", "--recipe", "tiny", "--teacher", teacher.path, "--test-fold", 1
    )
    assert status == 1 and "has seen fold 1" in said


def test_a_student_of_a_teacher_that_saw_everything_has_no_result(data, recipe, tmp_path, caplog):
    teacher = hearabouts.train(data, tmp_path / "teacher", recipe, settings=BRIEF, refit=True)
    assert hearabouts.train(data, tmp_path / "m", recipe, settings=BRIEF, teacher=teacher).evaluation is None
    assert "No test clips are new to the teacher" in caplog.text


def test_clips_added_since_the_teacher_are_mostly_trained_on(model, data, recipe, tmp_path):
    write_classes(shutil.copytree(data, tmp_path / "more"), seed=1)
    student = hearabouts.train(tmp_path / "more", tmp_path / "m", recipe, settings=BRIEF, teacher=model)
    assert student.evaluation.clips == 27 and clips_tested(student).isdisjoint(model.card.seen.clips.split())


@pytest.mark.parametrize("how", ["teacher_views=2", "teacher_views=0", "frozen"])
def test_a_student_can_learn_from_the_teacher_alone(how, model, data, recipe, frozen_recipe, tmp_path):
    wrong = dict(zip(KINDS, np.roll(KINDS, 1), strict=True))
    rows = [(clip.path, wrong[clip.labels[0]], clip.group) for clip in read_dataset(data).clips]
    table = write_table(tmp_path / "t.csv", [("file", "label", "group"), *rows])
    settings = ["teacher_share=1", "calibrate=false", "checkpoints=last", "faster_forms=false"]
    settings += ["members=one"] if how == "frozen" else ["members=vgg", how]
    student = hearabouts.train(
        table, tmp_path / "m", frozen_recipe if how == "frozen" else recipe, teacher=model, settings=settings
    )
    assert [student.predict(sound(kind, seed=77), RATE).label for kind in KINDS] == list(KINDS)


@pytest.mark.parametrize("kind", ["trained", "frozen"])
def test_a_multi_label_teacher_teaches_unlabelled_audio(kind, pretrained, mixtures, recipe, frozen_recipe, tmp_path):
    for seed in range(6):
        write(tmp_path / f"more/{seed}.wav", sound("hum", 12, 500 + seed) + sound("clicks", 12, 500 + seed))
    chosen, settings = (recipe, [*ONE_MEMBER, "epochs=15"]) if kind == "trained" else (frozen_recipe, ["members=one"])
    student = hearabouts.train(
        mixtures,
        tmp_path / "m",
        chosen,
        settings=[*settings, "teacher_views=2"],
        teacher=pretrained,
        unlabelled=tmp_path / "more",
    )
    assert student.card.training.clips.unlabelled == 6 and student.evaluation.mean_average_precision > 0.9
    assert set(student.predict(sound("hum", seed=99) + sound("chirp", seed=99), RATE).labels) == {"hum", "chirp"}


def test_test_clips_among_the_unlabelled_audio_are_not_learnt_from_and_the_rest_counts_as_seen(
    model, data, recipe, tmp_path
):
    shutil.copytree(data, tmp_path / "more/copies")
    new = write_classes(tmp_path / "more/new", sites=1, seed=2)
    student = hearabouts.train(
        data, tmp_path / "m", recipe, settings=BRIEF, teacher=model, unlabelled=[tmp_path / "more"]
    )
    assert student.card.training.clips.unlabelled == 9
    assert hearabouts.evaluate(student, data).clips == 18
    with pytest.raises(hearabouts.HearaboutsError, match="trained or selected on all 9"):
        hearabouts.evaluate(student, new)


def test_a_recording_that_test_clips_were_cut_from_is_not_learnt_from(model, recipe, tmp_path):
    rows = []
    for number, part in enumerate(["train"] * 4 + ["test"]):
        path = write(tmp_path / f"{number}.wav", np.concatenate([sound(kind, 2, 900 + number) for kind in KINDS]))
        rows += [(path, kind, 2 * at, 2 * at + 2, part) for at, kind in enumerate(KINDS)]
    table = write_table(tmp_path / "t.csv", [("file", "label", "start", "end", "split"), *rows])
    copy = shutil.copy(tmp_path / "4.wav", tmp_path / "renamed.wav")
    student = hearabouts.train(
        table,
        tmp_path / "m",
        recipe,
        settings=[*BRIEF, "validation_share=0"],
        teacher=model,
        unlabelled=[copy, tmp_path / "0.wav"],
    )
    assert student.card.training.clips == ClipCounts(train=12, test=3, unlabelled=1)


def test_unlabelled_recordings_from_the_days_of_test_clips_are_not_learnt_from(model, recipe, tmp_path):
    for day in range(1, 6):
        write(tmp_path / f"card/2026050{day}_230000.WAV", sound("hum", seed=700 + day))
        for hour, kind in enumerate(KINDS):
            write(tmp_path / f"data/{kind}/2026050{day}_0{hour}0000.WAV", sound(kind, seed=800 + day))
    settings = [*BRIEF, "validation_share=0"]
    student = hearabouts.train(
        tmp_path / "data", tmp_path / "m", recipe, settings=settings, teacher=model, unlabelled=tmp_path / "card"
    )
    assert student.card.training.clips == ClipCounts(train=12, test=3, unlabelled=4)
    assert hearabouts.evaluate(student, tmp_path / "data").clips == 3


def test_what_the_teacher_knew_of_a_datas_own_test_clips_stands_beside_the_result(model, data, recipe, tmp_path):
    rows = [(each.clip.path, each.clip.labels[0], each.clip.group, "train") for each in model.evaluation.scored.sounds]
    known = next(clip for clip in read_dataset(data).clips if clip.group not in {row[2] for row in rows})
    rows += [(known.path, known.labels[0], known.group, "test")]
    rows += [(write(tmp_path / f"{kind}.wav", sound(kind, seed=999)), kind, known.group, "test") for kind in KINDS]
    table = write_table(tmp_path / "t.csv", [("file", "label", "group", "split"), *rows])
    stored = hearabouts.train(table, tmp_path / "m", recipe, settings=BRIEF, teacher=model).card.training.test
    assert (stored.clips, stored.left_out, stored.optimistic) == (3, {"seen": 1}, True)


def test_wrong_teachers_are_refused_before_any_work(model, pretrained, data, tmp_path, run):
    other = folded(data, tmp_path / "t.csv", lambda clip: clip.labels[0].replace("hum", "drone"))
    for arguments, status, message in [
        ([other, "--teacher", model.path], 1, "does not know 'drone'"),
        ([data, "--teacher", pretrained.path], 1, "several labels"),
        ([data, "--teacher", tmp_path / "none"], 1, "There is no model"),
        ([data, "--teacher", model.path, "--unlabelled", data], 1, "None of the unlabelled audio"),
        ([data, "--unlabelled", data], 2, "--teacher"),
        ([data, "--teacher", model.path, "--unlabelled", tmp_path / "none"], 1, "no file or folder"),
    ]:
        found, _, said = run("train", *arguments, "-o", tmp_path / "m", "--recipe", "tiny")
        assert found == status and message in said
    copy = shutil.copytree(model.path, tmp_path / "teacher")
    assert "one of the inputs" in run("train", data, "-o", copy, "--teacher", copy, "--overwrite")[2]


@pytest.mark.parametrize(
    ("classes", "network", "narrowed"), [(50, "tiny", False), (400, "tiny", True), (10, "aclnet", True)]
)
def test_tiny_keeps_within_the_limits_whatever_the_classes(classes, network, narrowed, tmp_path):
    rows = [(write(tmp_path / f"{n}.wav", sound("hiss", 0.2, n)), f"class {n}") for n in range(classes)]
    table = write_table(tmp_path / "t.csv", [("file", "label"), *rows])
    settings = {"epochs": 1, "network": network, "crop_s": 0.5, "max_window_s": 1}
    model = hearabouts.train(table, tmp_path / "m", "tiny", settings=settings)
    counts = hearabouts.export(model, tmp_path / "m.onnx")
    assert 100_000 < counts.dcase_bytes <= 128_000 and counts.dcase_macs <= 30_000_000 and counts.file_bytes <= 300_000
    assert ("width" in model.card.recipe["members"]["tiny"]["options"]) == narrowed


def test_tiny_holds_back_enough_clips_for_unsure_from_small_data(tmp_path):
    data = write_classes(tmp_path / "data", sites=30, takes=1)
    model = hearabouts.train(data, tmp_path / "m", "tiny", settings={"epochs": 1, "crop_s": 0.5})
    assert model.card.training.clips == ClipCounts(train=60, validation=12, test=18)
    assert model.card.training.calibrated and model.card.ensemble[0].familiarity_weights


def test_limits_that_no_width_meets_are_refused(data, tmp_path):
    with pytest.raises(hearabouts.HearaboutsError, match="cannot be made narrower"):
        hearabouts.train(data, tmp_path / "m", "tiny", settings={"most_bytes": 500})
