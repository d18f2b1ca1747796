"""Predictions are not labels, one odd item does not stop a data set, and all that is left out is named."""

import pytest
from label_files import found, lines, notes, raven, recordings, save
from sounds import write_table

import hearabouts
from hearabouts.data.formats.layouts import read_dataset
from hearabouts.errors import HearaboutsError
from hearabouts.jobs.names import safe_name

BIRDNET = raven(["Common Name", "Species Code", "Confidence"], (0, 3, "Siren", "siren", 0.3))


def left_out(data):
    return sorted((omission.what, omission.name.rpartition("/")[2]) for omission in read_dataset(data).omissions)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("toad/1.BirdNET.selection.table.txt", BIRDNET),
        ("toad/1.BirdNET.results.txt", "0.0\t3.0\tSiren_Siren\t0.3\n"),
        ("toad/1.BirdNET.results.csv", "Start (s),End (s),Common name,Confidence\n0,3,Siren,0.3\n"),
        ("BirdNET_SelectionTable.txt", raven(["Begin Path", "Common Name"], (0, 3, "toad/1.wav", "Siren"))),
    ],
)
def test_birdnets_results_do_not_replace_class_folders(tmp_path, name, text):
    recordings(tmp_path, "frog/2.wav", "toad/1.wav")
    path = save(tmp_path / name, text)
    assert found(tmp_path) == [("frog/2.wav", None, "frog"), ("toad/1.wav", None, "toad")]
    assert "predictions are not labels" in notes(tmp_path) and read_dataset(tmp_path).label_files == [path]


@pytest.mark.parametrize("text", [BIRDNET, "0.0\t3.0\tSiren\t0.3\n"])
def test_renamed_results_of_birdnet_in_class_folders_are_a_conflict(tmp_path, text):
    recordings(tmp_path, "frog/2.wav", "toad/1.wav")
    save(tmp_path / "toad/1.txt", text)
    with pytest.raises(HearaboutsError, match="BirdNET's predictions"):
        read_dataset(tmp_path)
    assert found(tmp_path, "toad") == [("toad/1.wav", (0, 3), "Siren")] and "guesses" in notes(tmp_path / "toad")


def test_unsure_and_silent_rows_of_our_own_table_are_left_out_and_counted(tmp_path):
    recordings(tmp_path, "x.wav")
    rows = [
        ["file", "start_s", "end_s", "time", "status", "label", "score", "heard", "level_dbfs"],
        ["x.wav", 0, 1, "", "ok", "toad", 0.9, "toad;frog", -20],
        ["x.wav", 1, 2, "", "unsure", "frog", 0.4, "", -30],
        ["x.wav", 2, 3, "", "silent", "", "", "", ""],
        ["x.wav", 3, 4, "", "ok", "corrected", 0.9, "toad", -20],
    ]
    write_table(tmp_path / "p.csv", rows)
    assert found(tmp_path, "p.csv") == [("x.wav", (0, 1), "toad", "frog"), ("x.wav", (3, 4), "corrected")]
    assert "2 rows left out (the status is unsure or silent" in notes(tmp_path / "p.csv")


def test_our_own_selection_table_counts_once_its_label_is_corrected(tmp_path):
    recordings(tmp_path, "x.wav")
    rows = [(0, 1, "(unsure: toad)", 0.4, "unsure"), (1, 2, "frog", 0.4, "unsure")]
    save(tmp_path / "x.txt", raven(["Annotation", "Confidence", "Status"], *rows))
    assert [(clip.labels, clip.channel) for clip in read_dataset(tmp_path).clips] == [(("frog",), None)]


def test_a_class_keeps_its_name_through_sorted_clips(tmp_path):
    labels = ["cafe/restaurant", "park", "park"]
    names = [f"{safe_name(label)}/walk/{number}.wav" for number, label in enumerate(labels)]
    recordings(tmp_path, *names)
    rows = ([name, label, "model"] for name, label in zip(names, ["cafe/restaurant", "park", "edited"], strict=True))
    write_table(tmp_path / "clips.csv", [["file", "label", "labelled_by"], *rows])
    (tmp_path / names[0]).rename(tmp_path / "park/walk/0.wav")
    (tmp_path / names[1]).rename((tmp_path / names[0]).with_name("1.wav"))
    dataset = read_dataset(tmp_path)
    assert {clip.path.stem: clip.labels[0] for clip in dataset.clips} == {"0": "park", "1": labels[0], "2": "park"}
    assert len(dataset.notes) == 1 and "clips.csv has others for" in dataset.notes[0]


def test_odd_items_are_passed_over_and_each_is_named(tmp_path):
    recordings(tmp_path, *(f"{name}.wav" for name in "abcdefg"))
    files = {
        "a.txt": raven(["Species"], (0, 1, "toad"), (2, 2, "toad"), (3, 4, "")),
        "b.txt": raven(["Species"]),
        "c.txt": "",
        "d.txt": raven(["Peak Freq (Hz)"], (0, 1, 440)),
        "e.txt": "Recorded in the rain.",
        "f.TextGrid": 'File type = "ooTextFile"',
        "orphan.txt": "0\t1\tfrog\n",
        "other.csv": "file,label\ng.wav,owl\n",
        "h.w4v": "",
    }
    for name, text in (files | {"README.txt": "A survey."}).items():
        save(tmp_path / name, text)
    assert found(tmp_path) == [("a.wav", (0, 1), "toad")]
    assert left_out(tmp_path) == [
        ("file", "e.txt"),
        ("file", "f.TextGrid"),
        *(("label file", name) for name in ("d.txt", "orphan.txt")),
        ("point label", "a.txt, row 3"),
        *(("recording", name) for name in (*(f"{name}.wav" for name in "defg"), "h.w4v")),
        ("row", "a.txt, row 4"),
        ("table", "other.csv"),
    ]
    assert {path.name for path in read_dataset(tmp_path).label_files} == files.keys() - {"h.w4v"}
    assert {name for name in files if name not in notes(tmp_path)} == {"b.txt", "c.txt"}  # they say: no events


def test_a_table_passes_over_points_rows_without_an_event_and_compressed_recordings(tmp_path):
    recordings(tmp_path, "x.wav")
    rows = [["x.wav", 0, 1, "toad"], ["x.wav", 1, 1, "toad"], ["gone.wav", "NaN", "NaN", ""], ["y.wac", 0, 1, "frog"]]
    table = write_table(tmp_path / "t.csv", [["file", "onset", "offset", "label"], *rows])
    assert left_out(table) == [("point label", "t.csv, row 3"), ("recording", "y.wac"), ("row", "t.csv, row 4")]


def test_inspect_lists_all_that_is_left_out_for_programs(tmp_path):
    recordings(tmp_path, "toad/1.wav", "frog/2.wav", *(f"{number}.wav" for number in range(30)))
    assert len({item["name"] for item in hearabouts.inspect(tmp_path).left_out}) == 30


@pytest.mark.parametrize(
    "text",
    [
        "-0.02\t1.5\ttree frog\n",
        "0 1.5 tree frog\n",
        "0;1,5;tree frog\n",
        '"0"\t"1.5"\t"tree frog"\n',
        "Pond survey\n\n0\t1.5\ttree frog\n",
        lines([["label", "start_ms", "duration_ms"], ["tree frog", 0, 1500]]),
    ],
)
def test_a_track_that_was_typed_or_converted_is_read(tmp_path, text):
    recordings(tmp_path, "x.wav")
    save(tmp_path / "x.txt", text)
    assert found(tmp_path) == [("x.wav", (0, 1.5), "tree frog")]


@pytest.mark.parametrize("data", [".", "results.csv"])
def test_birdnets_csv_is_called_guesses_when_it_gives_the_labels(tmp_path, data):
    recordings(tmp_path, "x.wav")
    save(tmp_path / "results.csv", "Start (s),End (s),Common name,Confidence,File\n0,3,Siren,0.2,x.wav\n")
    assert "its labels are guesses" in notes(tmp_path / data)
