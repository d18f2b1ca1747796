"""Real lists and recordings, from the folder that HEARABOUTS_DATA names."""

import csv
import shutil

import numpy as np
import pytest
from msgspec.structs import astuple
from sounds import ONE_MEMBER, sound, write, write_table

import hearabouts
from hearabouts.data.audio_cache import decode_clips
from hearabouts.data.clips import Classes, Clip
from hearabouts.data.formats.layouts import read_dataset
from hearabouts.data.formats.public import audioset
from hearabouts.data.sounds import Sound
from hearabouts.data.splits import OFFICIAL, split_off_test, split_off_validation
from hearabouts.evaluation.results import ScoredClips, measure
from hearabouts.labelling import SINGLE_LABEL


def rows_of(path, delimiter="\t"):
    return list(csv.DictReader(path.read_text().splitlines(), delimiter=delimiter))


def test_taus_lists_give_its_split_with_no_place_on_two_sides(real, tmp_path):
    root = shutil.copytree(real / "tau2020-lists", tmp_path / "tau", copy_function=shutil.copyfile)
    root.chmod(0o755)
    wav = write(root / "audio" / "pattern.wav", sound("hiss", 0.01)).read_bytes()
    for number, row in enumerate(rows_of(root / "meta.csv")):
        (root / row["filename"]).write_bytes(wav[:60] + number.to_bytes(4, "little") + wav[64:])
    dataset = read_dataset(root)
    sounds = decode_clips([clip for clip in dataset.clips if clip.part != "unused"]).sounds
    split = split_off_test(dataset, sounds, None, 0.2, 0)
    assert (len(split.train), len(split.test), len({s.clip.device for s in split.test})) == (13_962, 2_968, 9)
    split = split_off_validation(split, 0.1, 0)
    places = [{s.clip.group for s in part} for part in (split.train, split.validation, split.test)]
    assert sum(map(len, places)) == len(set().union(*places))
    assert (
        len(split.validation) == pytest.approx(1396, rel=0.1) and len({s.clip.labels for s in split.validation}) == 10
    )


def test_our_metrics_reproduce_a_published_system(real):
    rows = rows_of(real / "tau2020-scores/fold1_evaluate.csv")
    clips = [
        Clip(real / r["filename"], "", (r["scene_label"],), device=r["filename"][:-4].split("-")[-1]) for r in rows
    ]
    sounds = [Sound(clip, real, 16_000, 1, f"{number:016x}") for number, clip in enumerate(clips)]
    scores = np.loadtxt(real / "tau2020-scores/scores.txt") / 3
    classes = Classes(tuple(sorted({r["scene_label"] for r in rows})), SINGLE_LABEL)
    found = measure(ScoredClips(classes, sounds, scores, {}), OFFICIAL, [])
    accuracies = [found.accuracy, found.by_device["a"].accuracy, found.by_device["s2"].accuracy]
    assert accuracies == pytest.approx([0.7939, 0.8697, 0.7273], abs=5e-5)
    assert found.log_loss == pytest.approx(1.115, abs=5e-4)


def test_real_tau_clips_train_and_the_originals_are_predicted(real, recipe, tmp_path):
    model = hearabouts.train(real / "tau-clips", tmp_path / "m", recipe, settings=[*ONE_MEMBER, "epochs=2"])
    assert len(model.labels) == 10 and sum(astuple(model.card.training.clips)) == 70
    rows = list(model.predict_files(real / "tau-originals"))
    assert [(round(row.end_s), round(sum(row.scores.values()), 6)) for row in rows] == [(10, 1)] * 3


def test_audiosets_lists_parse(real):
    vocabulary = audioset.read_vocabulary(real / "audioset-lists")
    lists = [
        audioset.read_segments(real / "audioset-lists" / f"{n}_segments.csv", vocabulary)
        for n in ("balanced_train", "eval")
    ]
    assert [len(segments) for segments in lists] == [22_160, 20_371]
    assert len({label for segment in lists[0] for label in segment.labels}) == len(vocabulary) == 527


@pytest.mark.all_mixes
def test_the_default_recipe_learns_real_sounds_from_few_clips(real, tmp_path, monkeypatch):
    monkeypatch.setenv("HEARABOUTS_WEIGHTS", str(real))
    rows = rows_of(real / "esc50/meta/esc50.csv", ",")
    chosen = [
        (real / "esc50/audio" / row["filename"], label, fold)
        for label in ("dog", "rain", "clock_tick")
        for fold in "23"
        for row in [row for row in rows if (row["category"], row["fold"]) == (label, fold)][::2]
    ]
    model = hearabouts.train(
        write_table(tmp_path / "t.csv", [("file", "label", "fold"), *chosen]), tmp_path / "m", test_fold=3
    )
    assert model.evaluation.clips == 12 and model.evaluation.accuracy > 0.9
    assert [member.start for member in model.card.members] == ["efficientat/mn04_as"]
