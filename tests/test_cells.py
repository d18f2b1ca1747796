import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from label_files import found, lines, notes, raven, recordings, save
from sounds import write_table

from hearabouts.data.formats.cells import read_cells
from hearabouts.data.formats.layouts import read_dataset
from hearabouts.data.formats.sheets import read_text
from hearabouts.errors import HearaboutsError


@pytest.mark.parametrize("both", ["toad;frog", "toad; frog", "toad,frog", "['toad', 'frog']"])
@pytest.mark.parametrize("form", ["table", "audacity", "raven", "folders"])
def test_several_labels_in_a_cell_mean_the_same_everywhere(tmp_path, form, both):
    cells = {"1": both, "2": "toad", "3": "frog"}
    for name, cell in cells.items():
        recordings(tmp_path, f"{cell}/{name}.wav" if form == "folders" else f"{name}.wav")
        if form in ("audacity", "raven"):
            save(tmp_path / f"{name}.txt", raven(["Species"], (0, 1, cell)) if form == "raven" else f"0\t1\t{cell}\n")
    if form == "table":
        write_table(tmp_path / "t.csv", [("file", "label"), *((f"{name}.wav", cell) for name, cell in cells.items())])
    dataset = read_dataset(tmp_path)
    assert {clip.path.stem: clip.labels for clip in dataset.clips} == {
        "1": ("toad", "frog"),
        "2": ("toad",),
        "3": ("frog",),
    }
    assert dataset.multi_label


@pytest.mark.parametrize(
    ("cell", "labels"),
    [
        ('["Speech, man", "caf\\u00e9"]', ("Speech, man", "café")),
        ("['toad' 'frog']", ("toad", "frog")),
        ("[np.str_('toad'), np.str_('frog')]", ("toad", "frog")),
        ("""["Cetti's Warbler", 'frog']""", ("Cetti's Warbler", "frog")),
        ("('toad',)", ("toad",)),
        ('c("toad", "frog")', ("toad", "frog")),
        ("{'toad'}", ("toad",)),
        ("[3, 17]", ("3", "17")),
        ("[]", ()),
        ("(object) rustling", ("(object) rustling",)),
        ("(far)", ("(far)",)),
    ],
)
def test_a_list_never_becomes_a_class(cell, labels):
    assert read_cells({cell: "here"}).labels[cell] == labels


@pytest.mark.parametrize("cell", ['{"toad": 0.9}', '[{"start": 1, "labels": ["toad"]}]', "[['toad'], ['frog']]"])
def test_a_nested_list_is_an_error(cell):
    with pytest.raises(HearaboutsError, match=r"row 9: .* is not a plain list"):
        read_cells({cell: "row 9"})


def test_a_comma_that_stays_in_a_label_is_pointed_out():
    assert "'Speech, man'" in read_cells({"Speech, man": "", "dog": ""}).notes[0]


def test_a_minus_before_a_class_folder_means_that_the_class_is_absent(tmp_path):
    recordings(tmp_path, "toad/1.wav", "-toad/2.wav", "-5/3.wav", "5/4.wav")
    assert sorted(clip[2:] for clip in found(tmp_path)) == [(), ("-5",), ("5",), ("toad",)]


def test_further_columns_of_a_track_are_no_part_of_the_label(tmp_path):
    recordings(tmp_path, "x.wav")
    save(tmp_path / "x.txt", "0\t1\ttoad\t0.91\n1\t2\ttoad\t0.35\tfar\n")
    assert found(tmp_path) == [("x.wav", (0, 1), "toad"), ("x.wav", (1, 2), "toad")]
    assert "1 column left out (it follows the label" in notes(tmp_path)


@pytest.mark.parametrize("suffix", [".wav", ""])
@pytest.mark.parametrize("last", ["", '"', "fine"])
def test_an_open_quotation_mark_never_swallows_rows(tmp_path, suffix, last):
    recordings(tmp_path, "x.wav", "y.wav", "z.wav")
    rows = [["file", "label", "remark"], [f"x{suffix}", "a", '"'], [f"y{suffix}", "b", ""], [f"z{suffix}", "c", last]]
    with pytest.raises(HearaboutsError, match=r"row 2.*quotation mark"):
        read_dataset(save(tmp_path / "t.csv", lines(rows, ",")))
    save(tmp_path / "x.txt", raven(["Species", "Notes"], (0, 1, "a", '"'), (1, 2, '"b"', ""), (2, 3, "c", last)))
    assert [clip[2] for clip in found(tmp_path, "x.txt")] == ["a", "b", "c"]


def test_a_remark_of_several_lines_is_no_open_quotation_mark(tmp_path):
    recordings(tmp_path, "x.wav", "y.wav")
    rows = [["file", "label", "remark"], ["x.wav", "a", "far\nwind, rain, and a car"], ["y.wav", "b", ""]]
    assert len(read_dataset(write_table(tmp_path / "t.csv", rows)).clips) == 2


def test_devices_and_groups_ignore_letter_case(tmp_path):
    recordings(tmp_path, "x.wav", "y.wav", "z.wav")
    text = "file,label,device,group\nx.wav,a,Zoom,Pond\ny.wav,a,zoom,pond \nz.wav,b,Zoom,POND\n"
    assert {(clip.device, clip.group) for clip in read_dataset(save(tmp_path / "t.csv", text)).clips} == {
        ("Zoom", "pond")
    }


@given(
    st.lists(st.text("abcéüß°µ±Å€ ", min_size=1, max_size=6).map("x{}z".format), min_size=1, max_size=3),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_unicode_text_is_never_taken_for_windows_1252(tmp_path_factory, labels, encoding):
    text = lines((0, 1, label) for label in labels)
    assert read_text(save(tmp_path_factory.getbasetemp() / "labels.txt", text, encoding)) == text


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_tables_and_label_files_from_windows_are_read(tmp_path, encoding):
    recordings(tmp_path, "x.wav", "y.wav", "étang.wav")
    save(tmp_path / "x.txt", "0\t1\tRotkehlchen ’süß’\n", encoding)
    save(tmp_path / "y.txt", raven(["Species", "Notes"], (0, 1, "Épervier", "9 °C")), encoding)
    assert [clip[2] for clip in found(tmp_path)] == ["Rotkehlchen ’süß’", "Épervier"]
    csv.writer(text := io.StringIO()).writerows([["file", "label"], ["étang.wav", "Héron"]])
    save(tmp_path / "t.csv", text.getvalue(), encoding)
    assert found(tmp_path, "t.csv") == [("étang.wav", None, "Héron")]


@pytest.mark.parametrize("padding", range(3))
def test_a_long_label_file_is_recognised_wherever_its_first_part_ends(tmp_path, padding):
    recordings(tmp_path, "x.wav")
    save(tmp_path / "x.txt", lines([(0, 1, "x" * padding + "あ" * 9000), (1, 2, "あ")]))
    assert len(found(tmp_path)) == 2


@pytest.mark.parametrize("cell", ["set()", "list()", "character(0)"])
def test_an_empty_list_from_python_or_r_is_no_class(cell):
    assert read_cells({cell: "row 2"}).labels[cell] == ()


@pytest.mark.parametrize("cell", ["NA", "nan", "#N/A", "toad;None"])
def test_a_class_that_looks_like_a_missing_value_gets_a_note(cell):
    cells = read_cells({cell: "row 2", "frog": "row 3"})
    assert cells.labels[cell] == tuple(cell.split(";"))
    assert len(cells.notes) == 1 and f"missing value: '{cells.labels[cell][-1]}'" in cells.notes[0]


@pytest.mark.parametrize(("others", "plural"), [([], True), (["toad", "frog", "toad, frog"], False)])
def test_a_name_is_never_split_at_its_comma_in_silence(others, plural):
    cells = read_cells(dict.fromkeys(["Chirp, tweet", *others], "row 2"), plural)
    assert cells.labels["Chirp, tweet"] == ("Chirp", "tweet")
    assert len(cells.notes) == 1 and "as in 'Chirp, tweet'. " in cells.notes[0]
    listed = "['Chirp, tweet']"
    assert read_cells(dict.fromkeys([listed, *others], "row 2"), plural).labels[listed] == ("Chirp, tweet",)


def test_the_lines_of_a_cell_are_labels_if_they_also_stand_alone():
    cells = read_cells(dict.fromkeys(["toad\nfrog", "toad", "frog", "natterjack\ntoad"], "row 2"))
    assert cells.labels["toad\nfrog"] == ("toad", "frog")
    assert cells.labels["natterjack\ntoad"] == ("natterjack\ntoad",)
