import re

import openpyxl
import pytest
from label_files import found, lines, notes, raven, recordings, save

import hearabouts
from hearabouts.data.formats.layouts import read_dataset
from hearabouts.errors import HearaboutsError, UsageError


@pytest.fixture
def root(tmp_path):
    recordings(tmp_path, "x.wav", "y.wav", "z.wav", seconds=3)
    return tmp_path


def read(root, text, columns=()):
    save(root / "t.csv", text)
    return found(root, "t.csv", columns)


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        ("start_sec,end_sec", "1.5,2"),
        ("Onset (ms),Offset (ms)", "1500,2000"),
        ("startTimeInSeconds,endTimeInSeconds", "1.5,2"),
        ("event_onset,event_offset", "0:01.5,0:02"),
        ("tmin,tmax", "1.5,2"),
        ("begin_s,duration_ms", "1.5,500"),
        ("offset,duration", "1.5,0.5"),
        ("offset,end", "1.5,2"),
        ("start (mm:ss),end (mm:ss)", "0:01.5,0:02"),
        ("from,to", "1.5,2"),
    ],
)
def test_times_are_known_under_their_usual_names_and_units(root, headings, cells):
    assert read(root, f"file,label,{headings}\nx.wav,frog,{cells}\n") == [("x.wav", (1.5, 2), "frog")]


@pytest.mark.parametrize(
    ("headings", "cells", "message"),
    [
        ("start_sample,end_sample", "0,16000", "unclear what the times in 'start_sample', 'end_sample' mean"),
        ("time_s,remark", "1,far", "unclear what the times in 'time_s' mean"),
        ("t1,t2", "1,2", "unclear what the times in 't1', 't2' mean"),
        ("onset,remark", "1,far", "'onset', but a segment needs a start and an end"),
    ],
)
def test_unclear_times_are_refused_unless_they_are_ruled_out(root, headings, cells, message):
    text = f"file,label,{headings}\nx.wav,frog,{cells}\n"
    with pytest.raises(HearaboutsError, match=message):
        read(root, text)
    assert read(root, text, ["start="]) == [("x.wav", None, "frog")]


def test_a_time_or_split_that_is_not_used_is_mentioned(root):
    read(root, "file,label,duration,start_date,is_test,usage\nx.wav,a,3,20240501,0,train\ny.wav,b,3,20240502,1,test\n")
    assert "'duration', 'start_date' could be a time" in notes(root / "t.csv")
    assert "'is_test', 'usage' could be a split" in notes(root / "t.csv")


def test_a_subset_is_a_split_only_if_it_holds_one(root):
    read(root, "subset,file,label\nTrain,x.wav,a\nvalidate,y.wav,a\neval,z.wav,a\n")
    assert [clip.part for clip in read_dataset(root / "t.csv").clips] == ["train", "validation", "test"]
    read(root, "subset,file,label\nbirds,x.wav,a\n")
    assert "'subset' could be a split" in notes(root / "t.csv")


@pytest.mark.parametrize(
    "text",
    [
        "file,category,species\nx.wav,,toad\ny.wav,loud,frog\nz.wav,,frog\n",
        "file,class,species\nx.wav,Amphibia,toad\ny.wav,Amphibia,frog\nz.wav,Amphibia,frog\n",
        "file,annotation,species\nx.wav,far off,toad\ny.wav,two calls,frog\nz.wav,windy,frog\n",
    ],
)
def test_among_label_columns_the_content_decides_and_a_note_says_so(root, text):
    assert [clip[2] for clip in read(root, text)] == ["toad", "frog", "frog"]
    assert "'species' is taken as the label" in notes(root / "t.csv")


def test_selection_tables_with_the_same_columns_are_read_alike(root):
    save(root / "x.txt", raven(["Annotation", "Species"], (0, 1, "", "toad"), (1, 2, "", "frog")))
    save(root / "y.txt", raven(["Annotation", "Species"], (0, 1, "faint", "frog")))
    assert [clip[2] for clip in found(root)] == ["toad", "frog", "frog"]
    assert found(root, columns={"label": "annotation"}) == [("y.wav", (0, 1), "faint")]


@pytest.mark.parametrize("form", [dict, lambda pairs: [f"{role}={name}" for role, name in pairs]])
def test_the_user_can_name_the_columns(root, form):
    columns = form([("file", "Datei"), ("label", "art"), ("start", "von [ms]"), ("duration", "Dauer")])
    text = "Liste 2024\nDatei;label;Art;von [ms];Dauer\nx.wav;7;Unke;500;1,5\n"
    assert read(root, text, columns) == [("x.wav", (0.5, 2), "Unke")]


@pytest.mark.parametrize(
    ("column", "message"),
    [("lable=x", "Did you mean 'label'"), ("species", "ROLE=NAME"), ("group=plot", "no column 'plot'.*file, label")],
)
def test_a_wrong_choice_of_column_is_an_error(root, column, message):
    with pytest.raises(UsageError, match=message):
        read(root, "file,label\nx.wav,a\n", [column])


def test_inspect_shows_which_column_was_read_as_what(root):
    read(root, "wav,site,weather,species\nx.wav,pond,rain,toad\ny.wav,ditch,sun,frog\n")
    shown = str(hearabouts.inspect(root / "t.csv"))
    assert "t.csv: 'wav' as file, 'site' as group, 'species' as label. Not used: weather." in shown


def test_a_column_for_each_class(root):
    rows = [
        ["observer_id", "file", "toad", "frog", "depth"],
        [0, "x.wav", 1, 0, 3],
        [1, "y.wav", True, 1.0, 0],
        [2, "z.wav", 0, 0, 1],
    ]
    assert read(root, lines(rows, ",")) == [("x.wav", None, "toad"), ("y.wav", None, "toad", "frog"), ("z.wav", None)]
    assert "toad, frog are taken as classes" in notes(root / "t.csv") and "depth are not" in notes(root / "t.csv")


def test_a_list_without_a_header_is_read_but_an_unknown_header_is_not_guessed_at(root):
    assert read(root, "x.wav,toad\ny.wav,frog\n") == [("x.wav", None, "toad"), ("y.wav", None, "frog")]
    assert read(root, "z.wav\nx.wav\t1\t2\ttoad\n") == [("x.wav", (1, 2), "toad")]
    assert read(root, "Labels of x.wav\nfile,label\nx.wav,toad\n") == [("x.wav", None, "toad")]
    with pytest.raises(HearaboutsError, match=r"no file and no label column.*Datei, Ort"):
        read(root, "Datei,Ort\nx.wav,pond\n")


def test_a_further_worksheet_with_files_is_named(root):
    book = openpyxl.Workbook()
    for page, name in ((book.active, "x.wav"), (book.create_sheet("June"), "y.wav")):
        page.append(["file", "label"])
        page.append([name, "toad"])
    book.save(root / "t.xlsx")
    assert "1 worksheet left out" in notes(root / "t.xlsx") and "'June'" in notes(root / "t.xlsx")


@pytest.mark.parametrize(
    ("heading", "cells", "note"),
    [
        ("label2", ("newt", ""), "'label2' could be a further label.*extra_labels=NAME"),
        ("Species.1", ("newt", ""), "'Species.1' could be a further label"),
        ("is_valid", ("True", "False"), "'is_valid' could be a split"),
        ("present", (1, 0), "even where 'present' says no"),
        ("Correct?", ("Y", "N"), "even where 'Correct.' says no"),
    ],
)
def test_an_unused_column_that_bears_on_the_labels_gets_a_note(root, heading, cells, note):
    save(root / "t.csv", f"file,label,{heading}\nx.wav,toad,{cells[0]}\ny.wav,frog,{cells[1]}\n")
    assert re.search(note, notes(root / "t.csv"))


@pytest.mark.parametrize("unknown", ["-1", "NA"])
def test_a_class_column_may_have_unknown_cells(root, unknown):
    clips = read(root, f"file,toad,frog,newt\nx.wav,1,0,{unknown}\ny.wav,0,1,1\n")
    assert clips == [("x.wav", None, "toad"), ("y.wav", None, "frog", "newt")]
    assert f"absent where its column says '{unknown.lower()}'" in notes(root / "t.csv")


@pytest.mark.parametrize("first", ['""\t', ""])
def test_the_row_numbers_of_r_are_passed_over_with_or_without_a_heading(root, first):
    text = first + '"file"\t"label"\n"1"\t"x.wav"\t"toad"\n"2"\t"y.wav"\t"frog"\n'
    assert read(root, text) == [("x.wav", None, "toad"), ("y.wav", None, "frog")]
    assert read_dataset(root / "t.csv").columns[0].unused == ("column 1",)
