"""Background labels, the table of a review, and which recordings count as annotated with events."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from label_files import lines, raven, recordings, save
from sounds import write_table

from hearabouts.data import spans
from hearabouts.data.annotated import annotated_recordings
from hearabouts.data.formats.layouts import read_dataset
from hearabouts.errors import HearaboutsError

REVIEW = ["file", "start_s", "end_s", "label", "group", "decision", "proposed", "proposed_score", "sampled"]
TIMED = ["file", "start_s", "end_s", "label"]


def annotate(root, **tracks):
    """Recordings of ten seconds, each with a label track of (start, end, label) rows."""
    recordings(root, *(f"{name}.wav" for name in tracks), seconds=10)
    for name, rows in tracks.items():
        save(root / f"{name}.txt", lines(rows))
    return root


def annotated(data):
    found = annotated_recordings(read_dataset(data))
    return {own.path.stem: [(*event.span, *event.own_labels) for event in own.events] for own in found}


def background(dataset):
    assert not any(clip.labels for clip in dataset.background)
    return [(clip.path.stem, clip.span) for clip in dataset.background]


def labelled(dataset):
    return [(clip.path.stem, clip.span, *clip.labels) for clip in dataset.clips]


def test_background_in_brackets_is_no_class_but_the_bare_word_is(tmp_path):
    rows = [(0, 1, "dog"), (2, 3, "(Background)"), (4, 5, "background"), (6, 7, "(background);dog")]
    dataset = read_dataset(annotate(tmp_path, a=rows))
    assert background(dataset) == [("a", (2, 3))]
    assert labelled(dataset) == [("a", (0, 1), "dog"), ("a", (4, 5), "background"), ("a", (6, 7), "dog")]
    assert not dataset.multi_label


def test_a_background_folder_stands_beside_class_folders_label_files_or_a_table(tmp_path):
    recordings(tmp_path / "folders", "dog/a.wav")
    annotate(tmp_path / "tracks", a=[(0, 1, "dog")])
    recordings(tmp_path / "table", "audio/a.wav")
    write_table(tmp_path / "table/t.csv", [("file", "label"), ("audio/a.wav", "dog")])
    for name in ("folders", "tracks", "table"):
        recordings(tmp_path / name, "(background)/b.wav", "(background)/c.wav")
        dataset = read_dataset(tmp_path / name)
        assert background(dataset) == [("b", None), ("c", None)]
        assert [clip.labels for clip in dataset.clips] == [("dog",)]
        assert tmp_path / name / "(background)/b.wav" in dataset.files


def test_a_table_of_background_alone_needs_other_data_and_is_grouped_by_day(tmp_path):
    recordings(tmp_path, "examples/dog/a.wav", "site/REC1_20240301_060000.wav")
    table = write_table(tmp_path / "t.csv", [TIMED, ("site/REC1_20240301_060000.wav", 0, 5, "(background)")])
    dataset = read_dataset([tmp_path / "examples", table])
    assert [clip.group for clip in dataset.background] == ["rec1 2024-03-01"]
    with pytest.raises(HearaboutsError, match=r"no label but \(background\)"):
        read_dataset(table)


def test_a_table_that_names_a_recorders_day_joins_that_group(tmp_path):
    recordings(tmp_path, "examples/dog/REC1_20240301_060000.wav", "a.wav")
    table = write_table(tmp_path / "t.csv", [("file", "label", "group"), ("a.wav", "cat", "REC1 2024-03-01")])
    first, second = read_dataset([tmp_path / "examples", table]).clips
    assert first.group == second.group


def test_a_review_is_read_without_remarks_and_annotates_nothing(tmp_path):
    recordings(tmp_path, "a.wav", seconds=10)
    rows = [
        ("a.wav", 0, 1, "dog", "a", "confirmed", "dog", 0.9, "best"),
        ("a.wav", 2, 3, "(background)", "a", "rejected", "dog", 0.6, "random"),
        ("a.wav", 4, 5, "cat", "a", "relabelled", "dog", 0.7, ""),
        ("gone.wav", 6, 7, "", "a", "skipped", "dog", 0.5, ""),
        ("a.wav", 7, 8, "", "a", "Rejected", "dog", 0.5, ""),
        ("a.wav", 8, 9, "dog", "", "", "", "", ""),
    ]
    dataset = read_dataset(write_table(tmp_path / "review.csv", [REVIEW, *rows]))
    assert labelled(dataset) == [("a", (0, 1), "dog"), ("a", (4, 5), "cat"), ("a", (8, 9), "dog")]
    assert background(dataset) == [("a", (2, 3)), ("a", (7, 8))]
    assert dataset.notes == []
    assert annotated_recordings(dataset) == []


@pytest.mark.parametrize("rows", [[], [("a.wav", 0, 1, "", "a", "skipped", "dog", 0.9, "")]])
def test_a_review_without_decisions_is_valid_beside_other_data(tmp_path, rows):
    recordings(tmp_path, "examples/dog/b.wav", "a.wav")
    table = write_table(tmp_path / "review.csv", [REVIEW, *rows])
    dataset = read_dataset([tmp_path / "examples", table])
    assert (len(dataset.clips), dataset.notes) == (1, [])
    with pytest.raises(HearaboutsError, match="lists no clips"):
        read_dataset(table)


def test_a_rejected_row_that_keeps_its_label_is_left_out_with_a_note(tmp_path):
    recordings(tmp_path, "a.wav")
    rows = [("a.wav", 0, 1, "dog", "", "rejected", "dog", 1, ""), ("a.wav", 2, 3, "cat", "", "rejected", "dog", 1, "")]
    dataset = read_dataset(write_table(tmp_path / "review.csv", [REVIEW, *rows]))
    assert labelled(dataset) == [("a", (2, 3), "cat")]
    assert "its label is the rejected one" in dataset.notes[0]


def test_a_review_adds_the_events_that_an_annotation_lacks(tmp_path):
    site = annotate(tmp_path / "site", a=[(1, 2, "dog")])
    rows = [("site/a.wav", start, start + 1, "dog", "", "confirmed", "dog", 1, "") for start in (1.2, 5)]
    table = write_table(tmp_path / "review.csv", [REVIEW, *rows])
    assert annotated([site, table]) == {"a": [(1, 2, "dog"), (5, 6, "dog")]}


def test_gaps_lie_between_the_events_and_carry_the_recordings_fields(tmp_path):
    recordings(tmp_path, "a.wav", seconds=10)
    rows = [("a.wav", *span, "dog", "north", "b", 2, "test", 1) for span in [(9, ""), (0, 1), (3, 4), (3.5, 5)]]
    table = write_table(tmp_path / "t.csv", [[*TIMED, "group", "device", "fold", "split", "channel"], *rows])
    [recording] = annotated_recordings(read_dataset(table))
    assert [gap.span for gap in recording.gaps()] == [(1, 3), (5, 9)]
    gap = recording.gaps()[0]
    assert (gap.labels, gap.group, gap.device, gap.fold, gap.part, gap.channel) == ((), "north", "b", "2", "test", 1)


def test_each_source_is_events_or_scenes_as_a_whole(tmp_path):
    events = annotate(tmp_path / "events", busy=[(0, 8, "dog")], calm=[(0, 1, "dog"), (1, 10, "(background)")])
    scenes = annotate(tmp_path / "scenes", long=[(0, 10, "park")], short=[(0, 1, "tram")])
    assert annotated([events, scenes]) == {"busy": [(0, 8, "dog")], "calm": [(0, 1, "dog")]}


def test_a_recording_that_also_has_a_label_without_times_has_no_gaps(tmp_path):
    site = annotate(tmp_path / "site", a=[(1, 2, "dog")], b=[(1, 2, "dog")])
    table = write_table(tmp_path / "t.csv", [("file", "label"), ("site/a.wav", "cat")])
    assert list(annotated([site, table])) == ["b"]


def test_an_empty_label_file_says_that_a_recording_has_no_events(tmp_path):
    annotate(tmp_path / "north", a=[(0, 8, "dog")])
    annotate(tmp_path / "south", b=[], c=[])
    save(tmp_path / "south/c.txt", raven(["Annotation"]))
    recordings(tmp_path / "north", "unchecked.wav", seconds=10)
    assert annotated(tmp_path) == {"a": [(0, 8, "dog")], "b": [], "c": []}
    [left_out] = read_dataset(tmp_path).omissions
    assert left_out.name.endswith("unchecked.wav")


def test_an_empty_label_file_among_scenes_or_class_folders_annotates_nothing(tmp_path):
    scenes = annotate(tmp_path / "scenes", a=[(0, 10, "park")], b=[(0, 10, "tram")], c=[])
    annotate(tmp_path / "folders/dog", a=[])
    assert annotated(scenes) == annotated(tmp_path / "folders") == {}
    assert "it is empty" in " ".join(read_dataset(scenes).notes)


@pytest.mark.parametrize(("heading", "expected"), [("event_label", ["a", "b"]), ("label", ["a"])])
def test_a_bare_row_says_that_there_are_no_events_only_in_dcases_lists(tmp_path, heading, expected):
    recordings(tmp_path, "a.wav", "b.wav", seconds=10)
    rows = [("filename", "onset", "offset", heading), ("a.wav", 1, 2, "dog"), ("b.wav", "", "", "")]
    table = write_table(tmp_path / "t.csv", rows)
    assert list(annotated(table)) == expected
    assert len(read_dataset(table).omissions) == 2 - len(expected)


def test_a_models_answers_are_no_annotation(tmp_path):
    recordings(tmp_path, "a.wav", seconds=10)
    rows = [("a.wav", 0, 2, "dog", "ok", 0.9), ("a.wav", 2, 10, "", "background", "")]
    table = write_table(tmp_path / "answers.csv", [[*TIMED, "status", "score"], *rows])
    track = save(tmp_path / "a.hearabouts.txt", lines([(0, 2, "dog"), (2, 10, "(background)")]))
    for path in (table, track):
        dataset = read_dataset(path)
        assert background(dataset) == [("a", (2, 10))]
        assert "guesses" in " ".join(dataset.notes)
        assert annotated_recordings(dataset) == []
    save(tmp_path / "a.txt", lines([(4, 5, "cat")]))
    assert read_dataset(tmp_path).background == []


@pytest.mark.parametrize(
    "rows",
    [
        [("IN FILE", "OFFSET", "DURATION", "MANUAL ID"), ("a.wav", 1, 1, "dog"), ("a.wav", 3, 1, "")],
        [(*TIMED, "predicted", "score", "correct"), ("a.wav", 1, 2, "dog", "dog", 0.9, 1)],
        [("file", "label", "source_start_s", "score", "labelled_by"), ("a.wav", "dog", 3, 0.9, "model")],
    ],
    ids=["Kaleidoscope", "evaluate --per-clip", "predict --clips"],
)
def test_a_table_of_chosen_segments_is_no_annotation(tmp_path, rows):
    recordings(tmp_path, "a.wav", seconds=10)
    assert annotated(write_table(tmp_path / "t.csv", rows)) == {}


def test_inspect_counts_events_and_background_of_a_single_class(tmp_path, run):
    annotate(tmp_path, a=[(1, 2, "dog"), (4, 6, "dog"), (5, 9, "(background)")], b=[])
    found = json.loads(run("inspect", tmp_path, "--json")[1])
    assert (found["annotated_recordings"], found["events"], found["background_s"]) == (2, 2, 17)
    status, out, _ = run("inspect", tmp_path)
    assert status == 0
    assert "2 events in 2 recordings" in out
    assert "Background: 17 s" in out
    assert "--background" not in out


def test_inspect_says_that_a_single_class_needs_background(tmp_path, run):
    recordings(tmp_path, "dog/a.wav", seconds=1)
    assert "needs --background" in run("inspect", tmp_path)[1]


SPANS = st.lists(st.tuples(st.integers(0, 20), st.integers(0, 20)), max_size=6)


@given(SPANS, SPANS)
def test_spans_behave_as_sets_of_seconds(first, second):
    def each_second(own):
        return {second for start, end in own for second in range(int(start), int(end))}

    assert each_second(spans.without(first, second)) == each_second(first) - each_second(second)
    assert each_second(spans.shared(first, second)) == each_second(first) & each_second(second)
    assert spans.seconds(first) == len(each_second(first))
