import csv
import unicodedata

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sounds import sound, write, write_table

from hearabouts.data.formats.layouts import read_dataset
from hearabouts.data.formats.seconds import Seconds
from hearabouts.errors import HearaboutsError

ROWS = [["audio/a.wav", "park", 0.5, 1.25, 1], ["audio/b c.wav", "01", 0, 1, 2], ["audio/a.wav", "NA", 1.25, 1.5, 2]]
CLEAN = [
    ("a.wav", ("park",), (0.5, 1.25), "1"),
    ("b c.wav", ("01",), (0, 1), "2"),
    ("a.wav", ("NA",), (1.25, 1.5), "2"),
]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("tables")
    for name in ("a", "b c", unicodedata.normalize("NFD", "café 森")):
        write(root / "audio" / f"{name}.wav", sound("hum"))
    return root


def clips(path):
    return [(clip.path.name, clip.labels, clip.span, clip.fold) for clip in read_dataset(path).clips]


def table(root, text):
    (root / "t.csv").write_text(text, encoding="utf-8")
    return root / "t.csv"


@given(
    delimiter=st.sampled_from(",;\t"),
    decimal=st.sampled_from(".,"),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
    above=st.lists(st.sampled_from([[], ["Survey, spring 2024"], ["", "", ""]]), max_size=3),
    header=st.sampled_from(
        [["file", "label", "start", "end", "fold"], [" File Name", "CLASS ", "Start (s)", "End (s)", "Fold"]]
    ),
    gap=st.sampled_from([[], [[]], [[""] * 5]]),
    slash=st.sampled_from("/\\"),
)
def test_a_table_as_people_save_it_is_the_clean_table(
    root, delimiter, decimal, ending, encoding, above, header, gap, slash
):
    rows = [
        [row[0].replace("/", slash), row[1], *(str(value).replace(".", decimal) for value in row[2:])] for row in ROWS
    ]
    with (root / "t.csv").open("w", newline="", encoding=encoding) as file:
        csv.writer(file, delimiter=delimiter, lineterminator=ending).writerows(
            [*above, header, rows[0], *gap, *rows[1:], *gap]
        )
    assert clips(root / "t.csv") == CLEAN


def test_xlsx_is_the_clean_table(root):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    page = book.create_sheet()
    for row in [["My survey"], [], ["File", "Label", "Start", "End", "Fold"], *ROWS]:
        page.append(row)
    book.save(root / "t.xlsx")
    assert clips(root / "t.xlsx") == CLEAN


def test_a_name_in_another_unicode_form_is_found_and_kept_as_typed(root):
    (clip,) = read_dataset(table(root, "file,label\naudio\\café 森.wav,None\n")).clips
    assert (clip.name, clip.path.is_file(), clip.labels) == ("audio\\café 森.wav", True, ("None",))


def test_spellings_of_a_label_are_one_class_and_said_so(root):
    rows = [["audio/a.wav", label] for label in ("Park", "park", "park ", "park")]
    dataset = read_dataset(write_table(root / "t.csv", [["file", "label"], *rows]))
    assert {clip.labels for clip in dataset.clips} == {("park",)}
    assert "'Park', 'park', 'park '" in dataset.notes[0]


@pytest.mark.parametrize(
    ("heading", "cells", "first", "multi"),
    [
        ("label", ["dog; rain", "dog"], ("dog", "rain"), True),
        ("labels", ["dog,rain", "wind"], ("dog", "rain"), True),
        ("label", ["Speech, man", "dog"], ("Speech, man",), False),
    ],
)
def test_several_labels_in_a_cell(root, heading, cells, first, multi):
    rows = zip(("audio/a.wav", "audio/b c.wav"), cells, strict=True)
    dataset = read_dataset(write_table(root / "t.csv", [["file", heading], *rows]))
    assert (dataset.clips[0].labels, dataset.multi_label) == (first, multi)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,kind\naudio/a.wav,x\n", "no label column.*file, kind"),
        ("file,label\naudio/a.wav,x\naudio/z.wav,y\n", "row 3: there is no file 'audio/z.wav'"),
        ("file,label\naudio/a.wav,\n", r"lists no clips. 1 row left out \(no label\).*row 2"),
        ("file,label\naudio/a.wav,dog, barking\n", "row 2 has more cells"),
        ("file,label,split\naudio/a.wav,x,tset\n", "row 2: the split 'tset'"),
        ("file,label,start,end\naudio/a.wav,x,2,1\n", "row 2: the end"),
        ("file,label,start,end\naudio/a.wav,x,soon,1\n", "row 2: 'soon' is not a time"),
        ('file,label,start,end\naudio/a.wav,x,1,"1,234"\n', "could be 1234 or 1.234"),
        ('file,label\naudio/a.wav,"x\naudio/a.wav,y\n', "row 2.*quotation mark"),
        ("file,label,start,end\naudio/a.wav,x,NaN,1\n", "row 2: 'NaN' is not a time"),
        ("file,label,start,end\naudio/a.wav,x,-3,1\n", "row 2: the start"),
        ("file,label\n", "lists no clips"),
    ],
)
def test_a_wrong_table_is_named_with_its_row(root, text, message):
    with pytest.raises(HearaboutsError, match=f"t.csv.*{message}"):
        read_dataset(table(root, text))


def test_another_encoding_is_refused_with_the_way_out(root):
    (root / "t.csv").write_text("file,label\naudio/a.wav,café\n", encoding="utf-32")
    with pytest.raises(HearaboutsError, match="CSV UTF-8"):
        read_dataset(root / "t.csv")


@given(st.integers(0, 10**7), st.sampled_from(["{:.2f}", "{:,.2f}", "{:.6f}"]), st.booleans())
def test_times_are_read_with_either_decimal_mark(hundredths, form, swap):
    text = form.format(hundredths / 100).translate(str.maketrans(",.", ".,") if swap else {})
    assert Seconds([text], "\t")(text, "here") == pytest.approx(hundredths / 100)


def test_an_unclear_time_follows_the_rest_of_its_table():
    assert Seconds(["0,5", "1,250"], ",")("1,250", "here") == 1.25
    assert Seconds(["0.5", "1,250"], ",")("1,250", "here") == 1250
    assert Seconds([], ",")("1:02:03.5", "here") == 3723.5
