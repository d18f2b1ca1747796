import shutil

import numpy as np
import pytest
from sounds import RATE, sound, write, write_classes, write_table

import hearabouts
from hearabouts.data.audio_cache import decode_clips
from hearabouts.data.formats.layouts import read_dataset
from hearabouts.evaluation.seen import SeenIndex, record_seen


def test_subfolders_of_a_class_are_groups(data):
    found = hearabouts.inspect(data)
    assert (found.clips, found.groups, found.problems) == (72, 8, [])
    assert found.classes["hum"] == {"clips": 24, "minutes": pytest.approx(0.6), "groups": 8}


def test_train_and_test_folders_are_a_split_not_classes(tmp_path):
    for part in ("train", "Test"):
        write_classes(tmp_path / part, sites=1, takes=1)
    clips = read_dataset(tmp_path).clips
    assert {(clip.part, clip.labels[0]) for clip in clips} == {
        (p, k) for p in ("train", "test") for k in ("hum", "hiss", "chirp")
    }


def test_a_folder_beside_train_and_test_is_no_class(tmp_path):
    for part in ("train", "test", "unsorted"):
        write_classes(tmp_path / part, sites=1, takes=1)
    dataset = read_dataset(tmp_path)
    assert len(dataset.clips) == 6 and "3 recordings left out (no label)" in dataset.notes[0]


def test_predictions_and_stray_label_files_never_replace_the_class_folders(tmp_path):
    write_classes(tmp_path, sites=1)
    (tmp_path / "hum/site0-0/0.wav.hearabouts.txt").write_text("0\t1\thiss\n")
    assert [clip.labels for clip in read_dataset(tmp_path).clips].count(("hum",)) == 3
    (tmp_path / "hum/site0-0/0.txt").write_text("0\t1\tfridge\n")
    with pytest.raises(hearabouts.HearaboutsError, match=r"unclear whether the folders.*0\.txt"):
        read_dataset(tmp_path)


def test_a_seen_day_or_recording_is_recognised_in_a_small_new_set(tmp_path):
    def sounds(folder):
        return decode_clips(read_dataset(tmp_path / folder).clips).sounds

    for folder, days in (("old", (1, 2, 3)), ("new", (3, 3, 4))):
        for take, day in enumerate(days):
            write(
                tmp_path / folder / "hum" / f"2024030{day}_0{take}0000.wav", sound("hum", seed=take + len(days) * day)
            )
    assert [s.clip.day for s in SeenIndex(record_seen(sounds("old"))).unrelated(sounds("new"))] == ["2024-03-04"]
    for folder, seed, start in (("a", 0, 0), ("copy", 0, 2), ("other", 1, 2)):
        write(tmp_path / folder / "r.wav", sound("hum", 4, seed)).with_suffix(".txt").write_text(
            f"{start}\t{start + 1}\tx"
        )
    assert [len(SeenIndex(record_seen(sounds("a"))).unrelated(sounds(name))) for name in ("copy", "other")] == [0, 1]


def test_esc50_is_found_in_the_folder_it_was_unpacked_in(tmp_path):
    write(tmp_path / "ESC-50-master/audio/1-100-A-0.wav", sound("hum"))
    head = ["filename", "fold", "target", "category", "esc10", "src_file", "take"]
    write_table(tmp_path / "ESC-50-master/meta/esc50.csv", [head, ["1-100-A-0.wav", 1, 0, "dog", True, 100, "A"]])
    (clip,) = read_dataset(tmp_path).clips
    assert (clip.labels, clip.fold, clip.group) == (("dog",), "1", "100")


def test_urbansound_is_never_cut_by_its_start_and_end(tmp_path):
    write(tmp_path / "audio/fold5/7-3-0-0.wav", sound("hum"))
    head = ["slice_file_name", "fsID", "start", "end", "salience", "fold", "classID", "class"]
    write_table(tmp_path / "metadata/UrbanSound8K.csv", [head, ["7-3-0-0.wav", 7, 58.5, 62.5, 1, 5, 3, "dog_bark"]])
    (clip,) = read_dataset(tmp_path).clips
    assert (clip.labels, clip.fold, clip.group, clip.span) == (("dog_bark",), "5", "7", None)


def test_audioset_matches_every_usual_name_and_counts_the_missing(tmp_path):
    names = {
        "-0RWZT-miFs": "Y{}",
        "Yabcdefghij": "{}",
        "a_b-c_d_123": "{}_30000",
        "bbbbbbbbbbb": "Y{}_30.000_40.000",
        "Ycccccccc_1": "Y{}_931_932",
    }
    for video, name in names.items():
        write(tmp_path / "clips" / f"{name.format(video)}.flac", sound("hum"))
    (tmp_path / "class_labels_indices.csv").write_text('index,mid,display_name\n0,/m/1,"Speech, man"\n1,/m/2,"Dog"\n')
    rows = "".join(f'{video}, 30.000, 40.000, "/m/1,/m/2"\n' for video in [*names, "gone-for-ok"])
    (tmp_path / "balanced_train_segments.csv").write_text(
        f"# a\n# b\n# YTID, start_seconds, end_seconds, positive_labels\n{rows}"
    )
    dataset = read_dataset(tmp_path)
    assert [(c.group, c.labels, c.span) for c in dataset.clips] == [
        (video, ("Speech, man", "Dog"), None) for video in names
    ]
    assert "5 of 6 segments have audio, 1 are missing" in dataset.notes[0]


def test_audacity_and_raven_labels_give_their_segments(tmp_path):
    samples = sound("hiss", 6)
    for name in ("a", "b"):
        write(tmp_path / "site" / f"{name}.wav", samples, subtype="FLOAT")
    (tmp_path / "site/a.txt").write_text(
        "1.000000\t2,500000\towl\n\\\t100\t900\n3.0\t3.0\tpoint\n4\t5\t(unsure: owl)\n"
    )
    head = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tAnnotation\n"
    (tmp_path / "site/b.Table.1.selections.txt").write_text(
        f"{head}1\tWaveform 1\t1\t4\t5\tfox\n1\tSpectrogram 1\t1\t4\t5\tfox\n"
    )
    (tmp_path / "site/notes.txt").write_text("windy")
    owl, fox = decode_clips(read_dataset(tmp_path).clips).sounds
    assert (owl.clip.labels, fox.clip.labels) == (("owl",), ("fox",))
    np.testing.assert_array_equal(owl.read(), samples[RATE : RATE * 5 // 2])
    np.testing.assert_array_equal(fox.read(), samples[4 * RATE : 5 * RATE])


def test_a_raven_table_over_several_files_uses_their_offsets(tmp_path):
    for name in ("a", "b"):
        write(tmp_path / f"{name}.wav", sound("hiss", 6))
    head = "Begin Time (s)\tEnd Time (s)\tBegin Path\tFile Offset (s)\tSpecies\n"
    (tmp_path / "all.txt").write_text(f"{head}1\t2\tD:\\x\\a.wav\t1\towl\n8\t9.5\tD:\\x\\b.wav\t2\tfox\n")
    assert [(c.path.name, c.span) for c in read_dataset(tmp_path).clips] == [("a.wav", (1, 2)), ("b.wav", (2, 3.5))]


@pytest.mark.parametrize(("days", "groups"), [(3, 3), (1, 0)])
def test_a_recorders_day_is_a_group_unless_that_leaves_too_few(tmp_path, days, groups):
    for kind in ("hum", "hiss"):
        for take in range(6):
            write(tmp_path / kind / f"SM4_2024030{1 + take % days}_0{take}0000.wav", sound(kind, seed=take))
    assert hearabouts.inspect(tmp_path).groups == groups


def test_inspect_names_the_problems(tmp_path, run):
    write_classes(tmp_path, sites=3, takes=1)
    shutil.copy(tmp_path / "hum/site0-0/0.wav", tmp_path / "hiss/copy.wav")
    write(tmp_path / "hum/quiet.wav", np.zeros(RATE))
    (tmp_path / "hum/broken.wav").write_text("no")
    status, out, _ = run("inspect", tmp_path)
    assert status == 1
    assert "broken.wav" in out and "digital silence: 1 clip" in out
    assert any(
        "different labels" in line and "copy.wav (hiss)" in line and "0.wav (hum)" in line for line in out.splitlines()
    )


def test_a_label_column_added_to_a_public_table_is_the_label(tmp_path):
    write(tmp_path / "audio/1.wav", sound("hum"))
    rows = [
        ["filename", "category", "src_file", "label", "annotation"],
        ["1.wav", "dog", 100, "animal", "near\nand loud"],
    ]
    assert read_dataset(write_table(tmp_path / "meta/mine.csv", rows)).clips[0].labels == ("animal",)
