"""Which recording, channel and seconds a label belongs to."""

import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from label_files import RAVEN, found, lines, notes, raven, recordings, save
from sounds import RATE, sound, write

import hearabouts
from hearabouts.data.audio_cache import decode_clips
from hearabouts.data.clips import Clip, Dataset
from hearabouts.data.formats.layouts import read_dataset
from hearabouts.data.overlaps import share_labels
from hearabouts.errors import HearaboutsError

SEQUENCE = ["Begin Path", "File Offset (s)", "Species"]


@pytest.mark.parametrize("written", ["x.wav", "x", "X.WAV", "pond/x.wav", "E:\\field\\pond\\x.wav", "/mnt/old/x.flac"])
@pytest.mark.parametrize("table", ["t.csv", "labels/t.csv", "labels/2024/t.csv"])
def test_a_table_finds_the_one_recording_that_fits(tmp_path, table, written):
    recordings(tmp_path, "audio/pond/x.wav", "audio/ditch/y.wav")
    save(tmp_path / table, f"file,label\n{written},toad\n")
    assert found(tmp_path, table) == [("audio/pond/x.wav", None, "toad")]
    assert "a search had to find" in notes(tmp_path / table)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["x.wav"], "fits several recordings.*ditch/x.wav.*pond/x.wav"),
        (["y"], "fits several recordings.*y.flac.*y.wav"),
        (["D:\\pond\\z.wav"], "there is no file"),
        (["D:\\north\\w.wav", "D:\\south\\w.wav"], "both .* fit only"),
    ],
)
def test_a_table_never_chooses_between_recordings(tmp_path, rows, message):
    recordings(tmp_path, "pond/x.wav", "ditch/x.wav", "y.wav", "y.flac", "ditch/z.wav", "w.wav")
    with pytest.raises(HearaboutsError, match=message):
        read_dataset(save(tmp_path / "t.csv", lines([("file", "label"), *((row, "toad") for row in rows)], ",")))


def test_a_missing_recording_is_not_taken_from_a_neighbouring_data_set(tmp_path):
    recordings(tmp_path, "mine/y.wav", "other/x.wav")
    with pytest.raises(HearaboutsError, match="there is no file"):
        read_dataset(save(tmp_path / "mine/t.csv", "file,label\nx.wav,toad\n"))


@pytest.mark.parametrize(
    "name", ["x.wav.txt", "X_labels.txt", "labels_x.txt", "x - checked.txt", "tracks/x.Table.1.txt", "x.tsv", "x.lab"]
)
def test_a_label_file_finds_its_recording_by_its_name(tmp_path, name):
    recordings(tmp_path, "x.wav")
    save(tmp_path / name, "0\t1\ttoad\n")
    assert found(tmp_path) == found(tmp_path, name) == [("x.wav", (0, 1), "toad")]


def test_label_files_keep_to_their_own_site_and_take(tmp_path):
    recordings(tmp_path, "audio/pond/x.wav", "audio/ditch/x.wav", "audio/ditch/y.wav")
    for name in ("pond/x", "ditch/x", "pond/y", "ditch/y_2"):
        save(tmp_path / f"labels/{name}.txt", f"0\t1\t{name}\n")
    assert [(clip[0], clip[2]) for clip in found(tmp_path)] == [
        ("audio/ditch/x.wav", "ditch/x"),
        ("audio/pond/x.wav", "pond/x"),
    ]
    assert "2 label files left out (no recording has its name)" in notes(tmp_path)
    save(tmp_path / "x.txt", "0\t1\ttoad\n")
    with pytest.raises(HearaboutsError, match="fits several recordings"):
        read_dataset(tmp_path)


def test_a_selection_is_cut_from_the_file_that_it_names(tmp_path):
    recordings(tmp_path, "x.wav", "y.wav", "ditch/y.wav")
    rows = [(61, 62, "F:\\2024\\y.wav", 1, "toad"), (122, 123, "F:\\2024\\ditch\\y.wav", 2, "frog")]
    save(tmp_path / "x.Table.1.selections.txt", raven(SEQUENCE, *rows))
    assert found(tmp_path) == [("y.wav", (1, 2), "toad"), ("ditch/y.wav", (2, 3), "frog")]


def test_a_missing_file_of_a_sequence_is_not_replaced_by_the_first(tmp_path):
    recordings(tmp_path, "x.wav", "renamed.wav")
    save(tmp_path / "x.txt", raven(SEQUENCE, (61, 62, "gone.wav", 1, "toad")))
    save(tmp_path / "renamed.txt", raven(SEQUENCE, (1, 2, "ZOOM0001.WAV", 1, "frog")))
    assert found(tmp_path) == [("renamed.wav", (1, 2), "frog")]
    assert "gone.wav (in " in notes(tmp_path) and "renamed.txt is taken to label" in notes(tmp_path)


def test_a_sequence_needs_its_offsets(tmp_path):
    recordings(tmp_path, "x.wav", "y.wav")
    save(tmp_path / "x.txt", raven(["Begin File", "Species"], (61, 62, "y.wav", "toad")))
    with pytest.raises(HearaboutsError, match="File Offset"):
        read_dataset(tmp_path)


def test_a_copied_folder_uses_its_own_recordings(tmp_path):
    recordings(tmp_path, "old/x.wav")
    save(tmp_path / "old/all.txt", raven(SEQUENCE, (0, 1, tmp_path / "old/x.wav", 0, "toad")))
    shutil.copytree(tmp_path / "old", tmp_path / "new")
    assert found(tmp_path, "new") == [("new/x.wav", (0, 1), "toad")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("x.txt", lines([[*RAVEN[2:5], "Species"], [1, 0, 1, "hum"], [2, 0, 1, "hiss"]])),
        ("id.csv", "IN FILE,CHANNEL,OFFSET,DURATION,MANUAL ID\nx.wav,0,0,1,hum\nx.wav,1,0,1,hiss\n"),
        ("t.csv", "file,channel,start,end,label\nx.wav,1.0,0,1,hum\nx.wav,2.0,0,1,hiss\n"),
    ],
)
def test_a_segment_is_cut_from_its_channel(tmp_path, name, text):
    write(tmp_path / "x.wav", np.stack([sound("hum"), sound("hiss")], axis=1), subtype="FLOAT")
    sounds = decode_clips(read_dataset(save(tmp_path / name, text)).clips).sounds
    assert [each.clip.labels for each in sounds] == [("hum",), ("hiss",)]
    for each in sounds:
        np.testing.assert_array_equal(each.read(), sound(each.clip.labels[0])[:RATE])


def test_a_selection_above_the_models_band_gets_the_setting_that_reaches_it(tmp_path):
    write(tmp_path / "x.wav", sound("hum", 2, rate=48_000), 48_000)
    rows = [[*RAVEN[3:], "Species"], [0, 1, "17,000.0", "21,000.0", "bat"], [1, 1.5, 7000, 9000, "tit"]]
    save(tmp_path / "x.txt", lines(rows))
    assert [clip.band_hz for clip in read_dataset(tmp_path).clips] == [(17_000, 21_000), (7000, 9000)]
    (note,) = [problem for problem in hearabouts.inspect(tmp_path).problems if "selection" in problem]
    assert "1 selection (bat) lies wholly above 8 kHz" in note and "--set sample_rate=48000" in note


def test_a_label_that_covers_half_of_a_segment_is_carried_by_it(tmp_path):
    recordings(tmp_path, "x.wav")
    rows = [(0, 4, "toad"), (0, 1, "frog"), (3, 4.5, "frog"), (5, 9, "toad"), (8, 12, "owl")]
    save(tmp_path / "x.txt", lines(rows))
    dataset = read_dataset(tmp_path)
    assert [(clip.labels, clip.overlapping) for clip in dataset.clips] == [
        (("toad", "frog"), ("frog",)),
        (("frog", "toad"), ("toad",)),
        (("frog", "toad"), ("toad",)),
        (("toad",), ()),
        (("owl",), ()),
    ]
    assert dataset.multi_label and "3 clips" in dataset.notes[0] and "multi-label" in dataset.notes[0]


def test_rows_that_give_one_file_a_label_each_are_one_clip(tmp_path):
    recordings(tmp_path, "x.wav", "y.wav", seconds=2)
    save(tmp_path / "t.csv", "file,label,start,end\nx.wav,toad,,\n./x.wav,frog,,\ny.wav,rain,,\ny.wav,owl,0,0.9\n")
    assert found(tmp_path, "t.csv") == [
        ("x.wav", None, "toad", "frog"),
        ("y.wav", None, "rain"),
        ("y.wav", (0, 0.9), "owl", "rain"),
    ]


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(1, 8), st.sampled_from("abc")), min_size=1, max_size=12))
def test_shared_labels_agree_with_counting_tenths_of_a_second(tmp_path_factory, segments):
    path = tmp_path_factory.getbasetemp() / "x.wav"
    clips = [Clip(path, "x", (label,), span=(start / 10, (start + size) / 10)) for start, size, label in segments]
    tenths = {
        name: {start + n for start, size, label in segments if label == name for n in range(size)} for name in "abc"
    }
    expected = {
        (start / 10, (start + size) / 10): {
            n for n in "abc" if 2 * len(tenths[n] & {*range(start, start + size)}) >= size
        }
        for start, size, _ in segments
    }
    assert {clip.span: set(clip.labels) for clip in share_labels(Dataset(path, "", clips)).clips} == expected


def test_times_in_a_wrong_unit_are_refused_and_a_stray_end_is_noted(tmp_path):
    recordings(tmp_path, "x.wav", "y.wav", seconds=2)
    save(tmp_path / "t.csv", "file,label,start,end\nx.wav,toad,0,800\ny.wav,frog,500,1900\n")
    with pytest.raises(HearaboutsError, match=r"2 of 2 segments.*row 3.*row 2.*start_ms"):
        hearabouts.inspect(tmp_path / "t.csv")
    save(tmp_path / "t.csv", "file,label,start,end\nx.wav,toad,0,2.01\nx.wav,toad,0,1\ny.wav,frog,1,30\n")
    (note,) = [problem for problem in hearabouts.inspect(tmp_path / "t.csv").problems if "Cut short" in problem]
    assert "1 segment" in note and "row 4" in note


@pytest.mark.parametrize("before", ["", "E:\\field\\"])
def test_a_missing_sites_recording_is_not_replaced_by_its_namesake_from_another_site(tmp_path, before):
    recordings(tmp_path, "pond/0500.wav", "pond/0600.wav")
    save(tmp_path / "t.csv", f"file,label\n{before}pond/0600.wav,frog\n{before}ditch/0500.wav,toad\n")
    with pytest.raises(HearaboutsError, match=r"row 3: there is no file .*ditch/0500"):
        read_dataset(tmp_path / "t.csv")
