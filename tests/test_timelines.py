import csv
import io
import json
import os
import shutil
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from PIL import Image
from sounds import RATE, lines, read, sound, values, write

import hearabouts
from hearabouts.data.audio_cache import decode_clips
from hearabouts.data.clips import Clip
from hearabouts.data.formats.layouts import read_dataset
from hearabouts.evaluation.seen import SeenIndex, record_seen
from hearabouts.inference.prediction import Prediction
from hearabouts.jobs import formats
from hearabouts.jobs.names import safe_name
from hearabouts.jobs.plot import frequency_ticks
from hearabouts.jobs.tally import Tally
from hearabouts.jobs.timeline import refine


@pytest.fixture(scope="module")
def model():
    return hearabouts.load(Path(__file__).parent / "stored/format-1-tiny", "float32")


def model_with(labels, sample_rate=RATE):
    """All that a format asks of a model."""
    return SimpleNamespace(labels=labels, multi_label=False, sample_rate=sample_rate)


@pytest.fixture
def walk(tmp_path):
    """Hum for 4 s, silence for 2 s, hiss for 4 s, started 3 s before midnight."""
    samples = np.concatenate([sound("hum", 4), np.zeros(2 * RATE), sound("hiss", 4)])
    return write(tmp_path / "audio" / "SM4_20240302_235957.wav", samples, subtype="FLOAT")


def segment(start, hum, familiarity=1.0, file="a.wav", level=-20.0):
    return Prediction(file, start, start + 1, level_dbfs=level).decided(
        {"hum": hum, "hiss": 1 - hum}, familiarity, None
    )


def test_each_segment_has_its_label_level_and_clock_time(model, walk, run):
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


def test_a_segment_scores_the_same_as_that_segment_cut_out(model, tmp_path):
    samples = sound("hum", 12, rate=44_100) * np.linspace(0, 3, 12 * 44_100) + sound("hiss", 12, rate=44_100)
    rows = list(model.timeline(write(tmp_path / "all.wav", samples / 2, 44_100), 4))
    cuts = [model.predict(write(tmp_path / "cut.wav", part / 2, 44_100)) for part in np.split(samples, 3)]
    np.testing.assert_allclose(list(map(values, rows)), list(map(values, cuts)), atol=1e-6)


def test_smoothing_outweighs_a_blip_but_stops_at_the_end_of_a_file():
    rows = [segment(0, 0.9), segment(1, 0.3), segment(2, 0.9), segment(0, 0.1, file="b.wav")]
    assert [row.scores["hum"] for row in refine(rows, smooth=3)] == pytest.approx([0.6, 0.7, 0.6, 0.1])


def test_merging_joins_equal_neighbours_and_keeps_unsure_apart():
    rows = [segment(0, 0.9, level=-10), segment(1, 0.7, level=-100), segment(2, 0.9, familiarity=-1), segment(3, 0.1)]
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
        segment(0, 0.9, file=walk.name),
        segment(1, 0.9, -1, walk.name),
        Prediction(walk.name, 2, 3),
        segment(3, 0.2, file=walk.name),
    ]
    with walk.with_suffix(".txt").open("w") as out:
        formats.write(rows, model_with(["hum", "hiss"]), form, out)
    assert [(clip.span, clip.labels) for clip in read_dataset(walk.parent).clips] == [
        ((0, 1), ("hum",)),
        ((3, 4), ("hiss",)),
    ]


def test_raven_counts_on_through_several_files():
    formats.write(
        [segment(0, 1), segment(1, 1), segment(0, 1, file="b.wav")], model_with(["hum"]), "raven", out := io.StringIO()
    )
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
    formats.write([row], model_with(list(row.scores)), form, out := io.StringIO())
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


def test_raven_and_the_plot_reach_up_to_half_the_models_rate():
    formats.write([segment(0, 1)], model_with(["hum"], 32_000), "raven", out := io.StringIO())
    assert next(csv.DictReader(out.getvalue().splitlines(), delimiter="\t"))["High Freq (Hz)"] == "16000"
    assert frequency_ticks(32_000) == [0, 500, 2000, 4000, 8000, 16_000]
    assert frequency_ticks(8000) == [0, 500, 2000, 4000]


def test_a_csv_row_has_the_scores_in_the_models_order_and_blanks_for_silence():
    rows = [segment(0, 0.75, file='a,"b.wav'), Prediction("c.wav", 0, 1)]
    formats.write(rows, model_with(["hiss", "hum"]), "csv", out := io.StringIO())
    assert out.getvalue().split("\r\n")[1:] == [
        '"a,""b.wav",0,1,,ok,hum,0.750000,,-20.00,0.250000,0.750000',
        "c.wav,0,1,,silent,,,,,,",
        "",
    ]


@pytest.mark.parametrize(
    ("name", "expected"),
    [("a.CSV", "csv"), ("a.json", "jsonl"), ("a.jsonl", "jsonl"), ("a.selections.txt", "raven"), ("a.txt", "table")],
)
def test_the_outputs_name_chooses_the_format(name, expected):
    assert formats.format_for(Path(name)).name == expected


@pytest.mark.parametrize(("own_rate", "saved_rate"), [(8000, 8000), (44_100, 44_100), (96_000, 48_000)])
def test_clips_keep_the_recordings_rate_up_to_48_khz(model, tmp_path, run, own_rate, saved_rate):
    recording = write(tmp_path / "a.wav", sound("hum", 2, rate=own_rate), own_rate)
    assert run("predict", model.path, recording, "--clips", tmp_path / "clips")[0] == 0
    (clip,) = map(soundfile.info, tmp_path.glob("clips/*/*/*.wav"))
    assert (clip.samplerate, clip.frames) == (saved_rate, 2 * saved_rate)


def test_a_model_trained_on_clips_knows_the_parts_of_the_recording_that_they_came_from(model, tmp_path, run):
    samples = np.concatenate([sound("hum", 2, rate=96_000), np.zeros(192_000), sound("hiss", 2, rate=96_000)])
    recording = write(tmp_path / "a.wav", samples, 96_000)
    assert run("predict", model.path, recording, "--every", 2, "--clips", tmp_path / "clips")[0] == 0
    (only_hum,) = (clip for clip in read_dataset(tmp_path / "clips").clips if "000000.00s" in clip.path.name)
    seen = SeenIndex(record_seen(decode_clips([only_hum]).sounds))

    renamed = Path(shutil.copy(recording, tmp_path / "renamed.wav"))
    parts = [Clip(renamed, "renamed.wav", ("x",), span=span) for span in (None, (0.5, 1.5), (4, 6))]
    sounds = decode_clips(parts).sounds
    assert [each.clip.span for each in seen.unseen(sounds)] == [(4, 6)]
    assert seen.unrelated(sounds) == []


@pytest.fixture
def latin(walk):
    """A recording whose name, and whose folder's, are not UTF-8."""
    folder = walk.parent / os.fsdecode(b"\xe9t\xe9")
    try:
        folder.mkdir()
    except OSError:
        pytest.skip("this file system takes only Unicode names")
    return walk.rename(folder / os.fsdecode(b"caf\xe9.wav"))


@pytest.mark.parametrize("form", formats.FORMATS)
def test_a_name_that_is_not_utf8_works_in_every_format(model, latin, run, form):
    output = latin.with_suffix(".out")
    status, printed, _ = run("predict", model.path, latin, "--format", form)
    assert status == 0 and run("predict", model.path, latin, "--format", form, "-o", output)[0] == 0
    assert output.read_bytes().decode() == printed
    assert form == "audacity" or "caf\\udce9.wav" in printed
    assert form != "jsonl" or json.loads(printed)["file"] == str(latin)


@pytest.mark.parametrize("suffix", [".png", ".svg", ".pdf"])
def test_a_name_that_is_not_utf8_can_be_plotted(model, latin, run, suffix):
    assert run("predict", model.path, latin, "--plot", latin.with_suffix(suffix))[0] == 0
    assert latin.with_suffix(suffix).stat().st_size > 5000


def test_a_name_that_is_not_utf8_gives_clips_tracks_and_embeddings(model, latin, run):
    clips, tracks = latin.parent / "clips", latin.parent / "tracks"
    tracks.mkdir()
    assert run("predict", model.path, latin, "--every", 4, "--clips", clips, "--format=audacity", "-o", tracks)[0] == 0
    assert [len(track.read_text().splitlines()) for track in tracks.iterdir()] == [3]
    assert len(decode_clips(read_dataset(clips / "clips.csv").clips).sounds) == 3
    for suffix in (".npz", ".npy"):
        assert run("embed", model.path, latin, "-o", latin.with_suffix(suffix))[0] == 0
    assert np.load(latin.with_suffix(".npz"))["files"].tolist() == [str(latin)]
    assert "caf\\udce9.wav,0.0,10.0" in latin.with_suffix(".npy.csv").read_text()
