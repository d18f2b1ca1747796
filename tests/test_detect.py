import csv
import io
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from sounds import RATE, lines, sound, write
from soundscape import EVENTS, assert_found, soundscape, stored_detector
from stored_models import FROZEN, edited

import hearabouts
from hearabouts.audio import decode
from hearabouts.data.formats.layouts import read_dataset
from hearabouts.errors import AudioError
from hearabouts.inference.events import Event
from hearabouts.inference.model import Model
from hearabouts.inference.search import SearchedSpan
from hearabouts.jobs.formats import FORMATS
from hearabouts.jobs.tally import EventTally

LONG_EVENTS = (("hum", 5, 8), ("chirp", 57, 63), ("hum", 100, 103), ("chirp", 125, 128))
ADVICE = "--background"


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    return stored_detector(tmp_path_factory.mktemp("detector") / "model")


@pytest.fixture
def detect(detector, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *args: run("detect", detector, *args, "--precision", "float32")


@pytest.fixture
def card(detect):
    """Three recordings of 30 s, from three hours. The second has no event."""
    return [
        write(Path(f"card/SM4_20240302_0{hour}0000.wav"), soundscape(events))
        for hour, events in ((6, EVENTS), (7, ()), (8, EVENTS[:1]))
    ]


@pytest.fixture
def long(detect):
    return write(Path("long/SM4_20240302_060000.wav"), soundscape(LONG_EVENTS, 130))


def table(path, **options):
    return list(csv.DictReader(Path(path).read_text().splitlines(), **options))


def test_each_event_has_a_row_with_its_place_score_and_clock_time(detect, card):
    status, out, err = detect("card", "--format", "jsonl")
    rows = lines(out)
    assert (status, err) == (0, "")
    assert_found(rows, (*EVENTS, EVENTS[0]))
    assert [row["file"] for row in rows] == [str(card[0])] * 3 + [str(card[2])]
    assert all(0.6 <= row["score"] <= 1 for row in rows)
    assert datetime.fromisoformat(rows[3]["time"]) == datetime(2024, 3, 2, 8) + timedelta(seconds=rows[3]["start_s"])


def test_python_gives_the_commands_events(detect, detector, card):
    model = hearabouts.load(detector, "float32")
    rows = lines(detect("card", "--format", "jsonl")[1])
    assert [event.to_dict() for event in model.detect_files("card")] == rows
    assert [event.to_dict() for event in model.detect(card[0])] == rows[:3]


@pytest.mark.parametrize(("name", "header_lines"), [("table", 1), ("csv", 1), ("audacity", 0), ("raven", 1)])
def test_every_format_has_a_line_for_each_event(detect, card, name, header_lines):
    found = detect(card[0], "--format", name)[1].splitlines()[header_lines:]
    assert len(found) == 3 and all(kind in line for line, (kind, *_) in zip(found, EVENTS, strict=True))


def test_raven_counts_through_the_whole_of_files_without_events(detect, card):
    detect("card", "-o", "out.selections.txt")
    last = table("out.selections.txt", delimiter="\t")[-1]
    assert (last["Selection"], float(last["Begin Time (s)"])) == ("4", 60 + float(last["File Offset (s)"]))


def test_a_recording_without_events_gets_an_empty_label_track(detect, card):
    assert detect("card", "--format", "audacity", "-o", "tracks")[0] == 0
    assert [len(path.read_text().splitlines()) for path in sorted(Path("tracks").iterdir())] == [3, 0, 1]


@pytest.mark.parametrize("name", FORMATS)
def test_no_event_is_a_result_that_replaces_the_one_before(detect, card, name):
    outputs = ("--format", name, "-o", "out", "--summary", "hours.csv")
    detect(card[0], *outputs)
    assert detect(card[1], *outputs) == (0, "", "No events were found in 30 s of audio.\n")
    assert len(Path("out").read_text().splitlines()) == (0 if name in ("jsonl", "audacity") else 1)
    assert {row["count"] for row in table("hours.csv")} == {"0"}


def test_only_limits_the_classes_and_thresholds_replace_the_models(detect, card):
    def labels(*options):
        return [row["label"] for row in lines(detect(card[0], "--format", "jsonl", *options)[1])]

    assert labels("--only", "Chirp") == ["chirp"]
    assert labels("--threshold", "chirp=1") == ["hum", "hum"]
    assert labels("--threshold", "chirp=0.6", "--threshold", "1") == ["chirp"]


def test_a_label_may_hold_an_equals_sign_and_stays_text(detector, card, run):
    model = edited(detector, Path("model"), lambda card: card.update(labels=["=a=1", "hiss", "hum"]))
    run("detect", model, card[0], "--threshold", "1", "--threshold", "=a=1=0.6", "-o", "o.csv", "--summary", "s.csv")
    assert [row["label"] for row in table("o.csv")] == ["'=a=1"] == [table("s.csv")[0]["label"]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--only", "humm"), "Did you mean 'hum'?"),
        (("--threshold", "hum"), "neither a number"),
        (("--threshold", "hum=70"), "at most 1"),
        (("--threshold", "nan"), "at most 1"),
        (("--plot", "plot.png"), "one recording"),
    ],
)
def test_a_wrong_option_is_refused_before_any_work(detect, card, options, message):
    status, out, err = detect("card", *options)
    assert (status, out) == (2, "") and message in err


def test_the_summary_has_a_row_for_each_recorded_hour_even_without_events(detect, card):
    detect("card", "--only", "hum", "-o", "out.csv", "--summary", "hours.csv")
    summary = table("hours.csv")
    assert [(row["period"], row["start"], row["count"]) for row in summary] == [
        ("total", "", "3"),
        ("day", "2024-03-02", "3"),
        ("hour", "2024-03-02T06:00", "2"),
        ("hour", "2024-03-02T07:00", "0"),
        ("hour", "2024-03-02T08:00", "1"),
    ]
    assert [3600 * float(row["hours_recorded"]) for row in summary] == pytest.approx([90, 90, 30, 30, 30], abs=0.01)
    seconds = sum(float(row["end_s"]) - float(row["start_s"]) for row in table("out.csv"))
    assert float(summary[0]["seconds"]) == pytest.approx(seconds)


def test_an_event_over_midnight_counts_once_and_its_seconds_are_divided():
    start, tally = datetime(2024, 3, 2, 23, 59, 24), EventTally(["hum"])
    tally.add(SearchedSpan("a", 0, 72, [Event("a", 33, 43, "hum", 1, -20, start + timedelta(seconds=33))], start))
    tally.add(SearchedSpan("no clock", 0, 36, [Event("no clock", 1, 2, "hum", 1, -20)]))
    tally.write(out := io.StringIO())
    assert out.getvalue().splitlines() == [
        "period,start,label,count,seconds,hours_recorded",
        "total,,hum,2,11.000,0.030000",
        "day,2024-03-02,hum,1,3.000,0.010000",
        "day,2024-03-03,hum,0,7.000,0.010000",
        "hour,2024-03-02T23:00,hum,1,3.000,0.010000",
        "hour,2024-03-03T00:00,hum,0,7.000,0.010000",
    ]


@contextmanager
def ctrl_c_after(spans):
    search_files = Model.search_files

    def search_and_stop(*args):
        for count, span in enumerate(search_files(*args), 1):
            yield span
            if count == spans:
                raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Model, "search_files", search_and_stop)
        yield


@pytest.mark.parametrize("spans", [1, 3, 4])
def test_a_stopped_job_resumes_with_no_event_missing_or_doubled(detect, card, long, spans):
    command = ("long", "card", "-o", "out.csv", "--summary", "hours.csv")
    detect("long", "card", "-o", "whole.csv", "--summary", "whole-hours.csv")
    with ctrl_c_after(spans):
        assert detect(*command)[0] == 1
    assert 0 < len(table("out.csv")) < 8
    assert "another --only or --threshold" in detect(*command, "--resume", "--only", "hum")[2]
    assert detect(*command, "--resume")[0] == 0
    assert_found(table("out.csv"), (*LONG_EVENTS, *EVENTS, EVENTS[0]))
    assert Path("hours.csv").read_text() == Path("whole-hours.csv").read_text()
    assert "already finished" in detect(*command, "--resume")[2]


def test_predict_does_not_resume_a_detection(detect, detector, card, run):
    with ctrl_c_after(1):
        detect("card", "-o", "out.csv")
    assert "another command" in run("predict", detector, "card", "-o", "out.csv", "--resume")[2]


@pytest.fixture
def unplug(monkeypatch):
    """Makes reading fail after the first 102 s, which is within an event of the long recording."""
    read = decode._read

    def read_and_fail(path, note):
        samples = np.concatenate([block for block, _ in read(path, note)])
        yield samples[: 102 * RATE], RATE
        if len(samples) > 102 * RATE:
            raise OSError(5, "Input/output error")

    @contextmanager
    def unplugged():
        with monkeypatch.context() as patch:
            patch.setattr(decode, "_read", read_and_fail)
            yield

    return unplugged


def test_a_recording_that_failed_halfway_is_searched_to_its_end_on_resuming(detect, card, long, unplug):
    command = ("long", "card", "-o", "out.csv", "--summary", "hours.csv")
    with unplug(), ctrl_c_after(3):
        assert "Input/output error" in detect(*command)[2]
    assert detect(*command, "--resume")[0] == 0
    assert_found([row for row in table("out.csv") if row["file"] == str(long)], LONG_EVENTS)
    assert 3600 * float(table("hours.csv")[0]["hours_recorded"]) == pytest.approx(130 + 90, abs=0.01)


def test_an_unreadable_file_costs_no_event_of_the_others(detect, detector):
    write(Path("audio/a.wav"), soundscape([("hum", 7, 10)], 10))
    Path("audio/b.wav").write_text("broken")
    status, out, err = detect("audio", "--format", "jsonl")
    assert status == 1 and "b.wav" in err and len(lines(out)) == 1
    events = hearabouts.load(detector).detect_files("audio")
    assert next(events).label == "hum"
    with pytest.raises(AudioError, match=r"b\.wav"):
        next(events)


def test_a_cluster_finds_the_same_events(detect, card):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        there = detect("card", "--format", "raven", "--cluster", cluster.scheduler_address)
    assert there[:2] == detect("card", "--format", "raven")[:2]


@pytest.mark.parametrize("name", ["out.csv", "out.selections.txt"])
def test_training_knows_the_events_for_guesses(detect, card, name):
    detect("card", "-o", name)
    dataset = read_dataset(Path(name))
    assert [clip.labels for clip in dataset.clips] == [("hum",), ("chirp",), ("hum",), ("hum",)]
    assert "its labels are guesses" in " ".join(dataset.notes)


def test_clips_hold_the_events(detect, card):
    assert detect("card", "--clips", "clips")[0] == 0
    assert sorted(clip.labels[0] for clip in read_dataset(Path("clips")).clips) == ["chirp", "hum", "hum", "hum"]


@pytest.fixture
def drawn(monkeypatch):
    """The number of bars in each lane of the latest plot."""
    from matplotlib.figure import Figure

    bars, savefig = {}, Figure.savefig

    def look_and_save(figure, *args, **options):
        lanes = figure.axes[1]
        middles = [round(path.vertices[:4, 1].mean()) for bar in lanes.collections for path in bar.get_paths()]
        bars.update({label.get_text(): middles.count(at) for at, label in enumerate(lanes.get_yticklabels())})
        savefig(figure, *args, **options)

    monkeypatch.setattr(Figure, "savefig", look_and_save)
    return bars


def test_the_plot_has_a_lane_for_each_class_and_a_bar_for_each_event(detect, card, drawn):
    assert detect(card[0], "--plot", "plot.png")[0] == 0
    assert drawn == {"chirp": 1, "hiss": 0, "hum": 2} and Path("plot.png").stat().st_size > 5000


@pytest.mark.parametrize(("recording", "lanes"), [(0, {"hum": 2, "(other classes)": 1}), (1, {"(no events)": 0})])
def test_of_many_classes_the_plot_shows_the_most_frequent(detect, card, drawn, monkeypatch, recording, lanes):
    monkeypatch.setattr("hearabouts.jobs.plot._MOST_LANES", 1)
    detect(card[recording], "--plot", "plot.png")
    assert drawn == lanes


def test_predict_sets_background_apart_in_all_its_outputs(detector, card, run, drawn):
    extras = ("--summary", "time.csv", "--clips", "clips", "--plot", "plot.png")
    status, out, _ = run("predict", detector, card[0], "--every", 1, "--merge", *extras)
    rows = out.splitlines()[1:]
    assert status == 0 and [row.split()[0] for row in rows[::2]] == ["(background)"] * 4
    assert len({row.index("card") for row in rows}) == 1
    assert drawn == {"chirp": 1, "hum": 2, "(background)": 4}
    totals = {(row["status"], row["label"]): row["seconds"] for row in table("time.csv") if row["period"] == "total"}
    assert totals == {("background", ""): "22.000", ("ok", "chirp"): "2.000", ("ok", "hum"): "6.000"}
    assert {clip.labels for clip in read_dataset(Path("clips")).clips} == {("chirp",), ("hum",)}


def test_smoothing_a_detector_erases_short_events_and_says_so_once(detector, card, run):
    _, out, err = run("predict", detector, "card", "--every", 1, "--smooth", 9, "--format", "jsonl")
    assert {row["status"] for row in lines(out)} == {"background"} and err.count("erases short events") == 1
    assert "erases" not in run("predict", FROZEN, "card", "--every", 1, "--smooth", 9)[2]


def test_searching_long_recordings_without_background_gets_one_note(detect, card, long, run):
    assert run("detect", FROZEN, long, f"./{long}")[2].count(ADVICE) == 1
    assert ADVICE not in run("detect", FROZEN, "card")[2] + detect(long)[2]
    tagger = edited(FROZEN, Path("tagger"), lambda card: card["training"].update(published=True))
    assert ADVICE not in run("detect", tagger, long)[2]


def test_a_long_timeline_gets_that_note_only_if_much_of_it_is_unsure(detect, long, run):
    scenes = write(Path("scenes.wav"), np.concatenate([sound("hum", 50), sound("hiss", 50)]))
    options = ("--every", 5, "--min-score", 0.9)
    assert run("predict", FROZEN, long, *options)[2].count(ADVICE) == 1
    assert ADVICE not in run("predict", FROZEN, scenes, *options)[2]
