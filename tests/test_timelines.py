import csv
import io
from datetime import datetime

import numpy as np
import pytest
from PIL import Image
from sounds import RATE, lines, read, sound, values, write

from hearabouts.data.formats.layouts import read_dataset
from hearabouts.inference.prediction import Prediction
from hearabouts.jobs import formats
from hearabouts.jobs.examples import safe_name
from hearabouts.jobs.tally import Tally
from hearabouts.jobs.timeline import refine


@pytest.fixture
def walk(tmp_path):
    """Hum for 4 s, silence for 2 s, hiss for 4 s, started 3 s before midnight."""
    samples = np.concatenate([sound("hum", 4), np.zeros(2 * RATE), sound("hiss", 4)])
    return write(tmp_path / "audio" / "SM4_20240302_235957.wav", samples, subtype="FLOAT")


def stretch(start, hum, familiarity=1.0, file="a.wav", level=-20.0):
    return Prediction(file, start, start + 1, level_dbfs=level).decided(
        {"hum": hum, "hiss": 1 - hum}, familiarity, None
    )


def test_each_stretch_has_its_label_level_and_clock_time(model, walk, run):
    rows = lines(run("predict", model.path, walk, "--every", 2, "--format", "jsonl")[1])
    assert [(row["start_s"], row["label"]) for row in rows] == [
        (0, "hum"),
        (2, "hum"),
        (4, None),
        (6, "hiss"),
        (8, "hiss"),
    ]
    assert [rows[0]["time"], rows[3]["time"]] == ["2024-03-02T23:59:57", "2024-03-03T00:00:03"]
    assert rows[4]["level_dbfs"] == pytest.approx(20 * np.log10(sound("hiss", 4)[2 * RATE :].std()), abs=0.02)


def test_a_stretch_scores_the_same_as_that_stretch_cut_out(model, tmp_path):
    samples = sound("hum", 12, rate=44_100) * np.linspace(0, 3, 12 * 44_100) + sound("hiss", 12, rate=44_100)
    rows = list(model.timeline(write(tmp_path / "all.wav", samples / 2, 44_100), 4))
    cuts = [model.predict(write(tmp_path / "cut.wav", part / 2, 44_100)) for part in np.split(samples, 3)]
    np.testing.assert_allclose(list(map(values, rows)), list(map(values, cuts)), atol=1e-6)


def test_smoothing_outvotes_a_blip_but_stops_at_the_end_of_a_file():
    rows = [stretch(0, 0.9), stretch(1, 0.3), stretch(2, 0.9), stretch(0, 0.1, file="b.wav")]
    assert [row.scores["hum"] for row in refine(rows, smooth=3)] == pytest.approx([0.6, 0.7, 0.6, 0.1])


def test_merging_joins_equal_neighbours_and_keeps_unsure_apart():
    rows = [stretch(0, 0.9, level=-10), stretch(1, 0.7, level=-100), stretch(2, 0.9, familiarity=-1), stretch(3, 0.1)]
    merged = list(refine(rows, merge=True))
    assert [(row.start_s, row.end_s, row.status) for row in merged] == [(0, 2, "ok"), (2, 3, "unsure"), (3, 4, "ok")]
    assert (merged[0].score, merged[0].level_dbfs) == pytest.approx((0.8, -13.01), abs=0.01)


def test_the_summary_splits_time_at_midnight_and_sets_unsure_and_silent_apart():
    tally = Tally()
    tally.add(Prediction("a", 0, 10, "ok", "hum", time=datetime(2024, 3, 2, 23, 59, 57)))
    tally.add(Prediction("b", 0, 5, "unsure", "hum"))
    tally.add(Prediction("b", 5, 7))
    assert tally.rows() == [
        ("total", "", "ok", "hum", 10),
        ("total", "", "silent", "", 2),
        ("total", "", "unsure", "", 5),
        ("day", "2024-03-02", "ok", "hum", 3),
        ("day", "2024-03-03", "ok", "hum", 7),
        ("hour", "2024-03-02T23:00", "ok", "hum", 3),
        ("hour", "2024-03-03T00:00", "ok", "hum", 7),
    ]


@pytest.mark.parametrize("form", ["audacity", "raven"])
def test_label_files_can_be_trained_on(walk, form):
    rows = [
        stretch(0, 0.9, file=walk.name),
        stretch(1, 0.9, -1, walk.name),
        Prediction(walk.name, 2, 3),
        stretch(3, 0.2, file=walk.name),
    ]
    with walk.with_suffix(".txt").open("w") as out:
        formats.write(rows, ["hum", "hiss"], form, out)
    assert [(clip.span, clip.labels) for clip in read_dataset(walk.parent).clips] == [
        ((0, 1), ("hum",)),
        ((3, 4), ("hiss",)),
    ]


def test_raven_counts_on_through_several_files():
    formats.write([stretch(0, 1), stretch(1, 1), stretch(0, 1, file="b.wav")], ["hum"], "raven", out := io.StringIO())
    last = list(csv.DictReader(out.getvalue().splitlines(), delimiter="\t"))[-1]
    assert [last[key] for key in ("Selection", "Begin Time (s)", "Begin Path", "File Offset (s)")] == [
        "3",
        "2",
        "b.wav",
        "0",
    ]


@pytest.mark.parametrize("form", ["csv", "raven", "audacity", "table"])
def test_formulas_and_tabs_stay_text(form):
    row = Prediction("@a\tb\n\x1b.wav", 0, 1, level_dbfs=-3).decided({"=cmd()": 0.9, "x\ty": 0.1}, None, None)
    formats.write([row], list(row.scores), form, out := io.StringIO())
    table = list(csv.reader(io.StringIO(out.getvalue()), delimiter="," if form == "csv" else "\t"))
    assert len(table) == (1 if form == "audacity" else 2) and len(table[0]) == len(table[-1])
    assert "'=cmd()" in out.getvalue() and not any(cell.startswith(("=", "@")) for cells in table for cell in cells)


def test_clips_summary_and_plot_come_from_one_run(model, walk, tmp_path, run):
    extras = ("--clips", tmp_path / "clips", "--summary", tmp_path / "time.csv", "--plot", tmp_path / "plot.png")
    assert run("predict", model.path, walk, "--every", 2, "--merge", "-o", tmp_path / "out.csv", *extras)[0] == 0
    clips = read_dataset(tmp_path / "clips").clips
    assert (
        sorted(clip.labels[0] for clip in clips) == ["hiss", "hiss", "hum", "hum"]
        and len({c.group for c in clips}) == 1
    )
    np.testing.assert_allclose(
        read(next(tmp_path.glob("clips/hum/*/*_000002.00s.wav"))), sound("hum", 4)[2 * RATE :], atol=1e-6
    )
    assert len(read_dataset(tmp_path / "clips" / "clips.csv").clips) == 4
    assert (
        sum(float(r["seconds"]) for r in csv.DictReader((tmp_path / "time.csv").open()) if r["period"] == "hour") == 10
    )
    assert len(Image.open(tmp_path / "plot.png").getcolors(1 << 20)) > 200
    assert "not an empty folder" in run("predict", model.path, walk, *extras)[2]


def test_a_label_cannot_lead_out_of_the_clips_folder():
    names = [safe_name(label) for label in ("../../x", "..", "a/b", "a_b", "CON", "")]
    assert len(set(names)) == 6 and not any("/" in name or name.startswith(".") for name in names)


def test_several_recordings_get_an_audacity_file_each(model, walk, run):
    write(walk.with_name("b.wav"), sound("hum"))
    assert run("predict", model.path, walk.parent, "--format", "audacity")[0] == 2
    assert run("predict", model.path, walk.parent, "--format", "audacity", "-o", walk.parent)[0] == 0
    assert (walk.parent / "b.wav.hearabouts.txt").read_text().startswith("0.000000\t1.500000\t")


def test_an_output_never_replaces_a_recording_the_model_or_results_with_nothing(model, walk, tmp_path, run):
    before = walk.read_bytes()
    assert run("predict", model.path, walk, "-o", walk)[0] == 2 and walk.read_bytes() == before
    assert run("predict", model.path, walk, "-o", model.path / "out.csv")[0] == 2
    (tmp_path / "out.csv").write_text("earlier")
    (tmp_path / "bad.wav").write_text("no")
    assert run("predict", model.path, tmp_path / "bad.wav", "-o", tmp_path / "out.csv")[0] == 1
    assert (tmp_path / "out.csv").read_text() == "earlier"


def test_an_output_never_replaces_the_users_labels_but_does_replace_its_own(model, data, walk, tmp_path, run):
    labels, table = walk.with_suffix(".txt"), tmp_path / "labels.csv"
    labels.write_text("0\t1\towl\n")
    table.write_text("file,label\na.wav,owl\n")
    for command in (
        ("predict", model.path, walk, "--format", "audacity", "-o", labels),
        ("predict", model.path, walk, "-o", table),
        ("evaluate", model.path, data, "--per-clip", table),
        ("evaluate", model.path, data, "--report", walk),
    ):
        before = command[-1].read_bytes()
        assert run(*command)[0] == 2 and command[-1].read_bytes() == before
    for _ in range(2):
        assert run("predict", model.path, walk, "--format", "audacity", "-o", tmp_path / "own.txt")[0] == 0
