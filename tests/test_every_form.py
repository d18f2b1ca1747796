"""One set of labelled segments, written in every form that is read."""

import csv
import json
import shutil
import time
import tracemalloc

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from label_files import lines, raven, recordings, save

from hearabouts.data.formats.layouts import read_dataset

LABELS = ["toad", "Grünfink", "cafe/restaurant", "Cetti's warbler", "01", "NA"]
FILES = ["x", "y z", "étang"]
# Each segment has its own ten seconds, and its times are in milliseconds.
SEGMENTS = st.lists(
    st.tuples(
        st.sampled_from(FILES),
        st.integers(0, 4000),
        st.integers(1, 5000),
        st.lists(st.sampled_from(LABELS), min_size=1, max_size=2, unique=True),
    ),
    min_size=1,
    max_size=6,
).map(lambda drawn: [(f, 10_000 * n + at, 10_000 * n + at + size, ls) for n, (f, at, size, ls) in enumerate(drawn)])


def s(milliseconds):
    return f"{milliseconds / 1000:.4f}"


def table(root, encoding, heading, rows, name="t.csv", delimiter=","):
    (root / name).parent.mkdir(exist_ok=True)
    with (root / name).open("w", newline="", encoding=encoding) as file:
        csv.writer(file, delimiter=delimiter).writerows([heading, *rows] if heading else rows)
    return root / name


def plain(root, segments, encoding):
    rows = ([f"audio/{f}.wav", ";".join(ls), s(a), s(b)] for f, a, b, ls in segments)
    return table(root, encoding, ["file", "label", "start", "end"], rows)


def milliseconds_in_own_folder(root, segments, encoding):
    rows = ([f, json.dumps(ls), a, b - a] for f, a, b, ls in segments)
    return table(root, encoding, ["clip", "tags", "start_ms", "duration_ms"], rows, "meta/t.csv")


def european(root, segments, encoding):
    rows = (
        [f"C:\\audio\\{f}.wav", str(ls), s(a).replace(".", ","), s(b).replace(".", ",")] for f, a, b, ls in segments
    )
    return table(root, encoding, ["Path", "Species", "Begin (s)", "End (s)"], rows, delimiter=";")


def row_for_each_label(root, segments, encoding):
    rows = ([f"{f}.wav", s(a), s(b), label] for f, a, b, ls in segments for label in ls)
    return table(root, encoding, ["filename", "onset", "offset", "event_label"], rows, "t.tsv", "\t")


def without_header(root, segments, encoding):
    rows = ([f"audio/{f}.wav", s(a), s(b), "|".join(ls)] for f, a, b, ls in segments)
    return table(root, encoding, None, rows, "meta.txt", "\t")


def column_for_each_class(root, segments, encoding):
    rows = ([f"audio/{f}.wav", s(a), s(b), *(int(label in ls) for label in LABELS)] for f, a, b, ls in segments)
    return table(root, encoding, ["file", "start_time", "end_time", *LABELS], rows)


def kaleidoscope(root, segments, encoding):
    rows = (["E:\\card", "audio", f"{f}.wav", 0, s(a), s(b - a), ";".join(ls)] for f, a, b, ls in segments)
    return table(root, encoding, ["INDIR", "FOLDER", "IN FILE", "CHANNEL", "OFFSET", "DURATION", "MANUAL ID"], rows)


def workbook(root, segments, _):
    book = openpyxl.Workbook()
    book.active.append(["file", "label", "start", "end"])
    for f, a, b, ls in segments:
        book.active.append([f"audio/{f}.wav", "; ".join(ls), a / 1000, b / 1000])
    book.save(root / "t.xlsx")
    return root / "t.xlsx"


def audacity(root, segments, encoding):
    for file in FILES:
        rows = ([s(a), s(b), ";".join(ls)] for f, a, b, ls in segments if f == file)
        save(root / f"audio/{file}.txt", lines(rows), encoding)
    return root


def raven_for_each_file(root, segments, encoding):
    for file in FILES:
        rows = ((s(a), s(b), label) for f, a, b, ls in segments if f == file for label in ls)
        save(root / f"tables/{file}.Table.1.selections.txt", raven(["Annotation"], *rows), encoding)
    return root


def raven_sequence(root, segments, encoding):
    rows = []
    for f, a, b, ls in segments:
        before = 3_600_000 * FILES.index(f)
        rows.append((s(before + a), s(before + b), f"D:\\audio\\{f}.wav", s(a), "; ".join(ls)))
    return save(root / "all.txt", raven(["Begin Path", "File Offset (s)", "Species"], *rows), encoding)


FORMS = [
    *(plain, milliseconds_in_own_folder, european, row_for_each_label, without_header, column_for_each_class),
    *(kaleidoscope, workbook, audacity, raven_for_each_file, raven_sequence),
]


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=15)
@given(segments=SEGMENTS, encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
def test_every_form_gives_the_same_clips(tmp_path_factory, form, segments, encoding):
    root = tmp_path_factory.getbasetemp() / "forms" / "data"
    shutil.rmtree(root, ignore_errors=True)
    recordings(root, *(f"audio/{file}.wav" for file in FILES))
    dataset = read_dataset(form(root, segments, encoding))
    assert sorted((clip.span, clip.path.stem, sorted(clip.labels)) for clip in dataset.clips) == [
        ((start / 1000, end / 1000), file, sorted(labels)) for file, start, end, labels in segments
    ]
    assert dataset.multi_label == any(len(labels) > 1 for *_, labels in segments)


@pytest.mark.parametrize("form", [milliseconds_in_own_folder, raven_sequence])
def test_time_and_memory_grow_with_the_number_of_rows_and_no_faster(tmp_path, form):
    recordings(tmp_path, "audio/x.wav")

    def cost(rows):
        overlapping = [("x", 1000 * n, 1000 * n + 2500, [f"class {n % 40}"]) for n in range(rows)]
        data = form(tmp_path, overlapping, "utf-8")
        tracemalloc.start()
        started = time.process_time()
        assert len(read_dataset(data).clips) == rows
        measured = time.process_time() - started, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return measured

    small, large = cost(500), cost(5000)
    assert large[0] < 30 * small[0] and large[1] < 15 * small[1]


def test_100_000_rows_take_about_ten_times_as_long_as_10_000(tmp_path):
    recordings(tmp_path, "audio/x.wav")

    def seconds(rows):
        data = plain(tmp_path, [("x", 1000 * n, 1000 * n + 2500, [f"class {n % 40}"]) for n in range(rows)], "utf-8")
        started = time.process_time()
        assert len(read_dataset(data).clips) == rows
        return time.process_time() - started

    assert seconds(100_000) < 30 * seconds(10_000)
