"""Prediction jobs are killed, lose their files or fill the disk, and must end as well as they can."""

import csv
import errno
import os
import random
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from killing import kill_when
from sounds import COMMAND, KINDS, lines, sound, write

from hearabouts.destinations import receipts
from hearabouts.inference.model import Model
from hearabouts.jobs import batch, embeddings, journal

STORED = Path(__file__).parent / "stored"
TINY = STORED / "format-1-tiny"
needs_dev_full = pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")


@pytest.fixture
def audio(tmp_path, monkeypatch):
    """Five recordings of three seconds, with clock times and a second of silence each, in the current folder."""
    monkeypatch.chdir(tmp_path)
    return [
        write(Path(f"audio/SM4_20240302_0{n}0000.wav"), np.concatenate([sound(kind, 2, n), np.zeros(16_000)]))
        for n, kind in enumerate([*KINDS, *KINDS[:2]])
    ]


@contextmanager
def after_rows(count, action):
    """Call `action` once the model has given so many rows."""
    answer = Model.answer

    def answer_and_act(*args, **options):
        for given, row in enumerate(answer(*args, **options), 1):
            yield row
            if given == count:
                action()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Model, "answer", answer_and_act)
        yield


@contextmanager
def before_decoding(action):
    """Call `action` after the job has listed its files, and before it opens one."""
    find_audio = batch.find_audio

    def find_and_act(paths):
        names = find_audio(paths)
        action()
        return names

    with pytest.MonkeyPatch.context() as patch:
        for module in (batch, embeddings):
            patch.setattr(module, "find_audio", find_and_act)
        yield


def press_ctrl_c():
    raise KeyboardInterrupt


def interrupt(run, command, rows):
    with after_rows(rows, press_ctrl_c):
        assert run(*command)[0] == 1


def files_in(table):
    return [row["file"] for row in csv.DictReader(Path(table).read_text().splitlines())]


PREDICT = ("predict", TINY, "audio", "--every", 1, "--precision", "float32")
TO_CSV = (*PREDICT, "-o", "out.csv")


def test_a_killed_prediction_resumes_with_no_row_missing_or_doubled(tmp_path, run):
    for number in range(6):
        write(tmp_path / f"audio/{number}.wav", np.concatenate([sound(kind, 40, number) for kind in KINDS]))

    def command(name):
        outputs = ["-o", tmp_path / f"{name}.jsonl", "--summary", tmp_path / f"{name}.csv"]
        return ["predict", STORED / "format-1", tmp_path / "audio", "--every", 0.25, "--smooth", 3, *outputs]

    assert run(*command("whole"))[0] == 0
    out, size = tmp_path / "killed.jsonl", (tmp_path / "whole.jsonl").stat().st_size
    seeded = random.Random(0)
    for limit in (seeded.uniform(0.05, 0.1) * size, seeded.uniform(0.45, 0.55) * size):
        kill_when([*command("killed"), "--resume"], lambda limit=limit: out.exists() and out.stat().st_size > limit)
    with (tmp_path / "killed.jsonl.partial/journal.jsonl").open("a") as torn:
        torn.write('["row",1.5,')
    assert "another --min-score" in run(*command("killed"), "--resume", "--min-score", 0.5)[2]
    assert run(*command("killed"), "--resume")[0] == 0
    found, expected = lines(out.read_text()), lines((tmp_path / "whole.jsonl").read_text())
    assert [(row["file"], row["start_s"]) for row in found] == [(row["file"], row["start_s"]) for row in expected]
    assert [row["score"] for row in found] == pytest.approx([row["score"] for row in expected], abs=1e-3)
    assert (tmp_path / "killed.csv").read_text() == (tmp_path / "whole.csv").read_text()
    assert not list(tmp_path.glob("*.partial"))
    assert "already finished" in run(*command("killed"), "--resume")[2]


def test_rows_appear_as_they_come_and_resuming_repeats_them_without_predicting_them(audio, run):
    assert run(*PREDICT, "-o", "whole.csv")[0] == 0
    so_far = []
    with after_rows(7, lambda: (so_far.extend(files_in("out.csv")), press_ctrl_c())):
        run(*TO_CSV)
    assert len(so_far) == 7
    with after_rows(15 - 7 + 1, pytest.fail):
        assert run(*TO_CSV, "--resume")[0] == 0
    found, expected = (list(csv.reader(Path(name).read_text().splitlines())) for name in ("out.csv", "whole.csv"))
    assert found[:8] == expected[:8] and [row[:6] for row in found] == [row[:6] for row in expected]


def test_a_killed_job_can_be_started_again_without_overwrite(audio, run):
    interrupt(run, TO_CSV, 7)
    assert run(*TO_CSV)[0] == 0 and len(files_in("out.csv")) == 15


@pytest.mark.parametrize("resume", [(), ("--resume",)])
@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace(b"ok", b"OK", 1),
        lambda text: text + b"checked by ear\n",
        lambda text: b"".join(text.splitlines(keepends=True)[:-1]),
    ],
    ids=["changed", "added", "deleted"],
)
def test_a_killed_jobs_rows_are_kept_once_they_were_edited(audio, run, edit, resume):
    interrupt(run, TO_CSV, 7)
    edited = edit(Path("out.csv").read_bytes())
    Path("out.csv").write_bytes(edited)
    status, _, err = run(*TO_CSV, *resume)
    assert status == 2 and "out.csv" in err and Path("out.csv").read_bytes() == edited
    assert run(*TO_CSV, *resume, "--overwrite")[0] == 0 and len(files_in("out.csv")) == 15


def test_results_of_another_model_are_not_mixed_in(audio, run):
    assert run("predict", TINY, "audio", "-o", "out.csv")[0] == 0
    before = Path("out.csv").read_text()
    status, _, err = run("predict", STORED / "format-1-frozen", "audio", "-o", "out.csv", "--resume")
    assert status == 1 and "another model" in err and Path("out.csv").read_text() == before


def test_rows_of_a_recording_that_has_changed_are_not_resumed(audio, run):
    interrupt(run, TO_CSV, 7)
    write(audio[0], sound("hum"))
    status, _, err = run(*TO_CSV, "--resume")
    assert status == 1 and f"{audio[0]} has changed" in err


def test_a_damaged_journal_costs_only_the_rows_after_the_damage(audio, run):
    interrupt(run, TO_CSV, 10)
    path = Path("out.csv.partial/journal.jsonl")
    content = path.read_bytes()
    path.write_bytes(content[:-600] + bytes(100) + content[-500:])
    assert run(*TO_CSV, "--resume")[0] == 0
    assert files_in("out.csv") == [str(path) for path in audio for _ in range(3)]


@pytest.mark.parametrize("damage", [b"", b"{", bytes(300)])
def test_a_damaged_job_receipt_is_rebuilt(audio, run, monkeypatch, damage):
    monkeypatch.setenv("HEARABOUTS_CACHE", "cache")
    assert run(*TO_CSV)[0] == 0
    (receipt,) = (path for path in Path("cache/jobs").iterdir() if path.name != "swept")
    receipt.write_bytes(damage)
    assert run(*TO_CSV, "--resume") == (0, "", "") and len(files_in("out.csv")) == 15
    assert "already finished" in run(*TO_CSV, "--resume")[2]


def test_a_file_that_vanishes_before_its_turn_is_named_and_the_others_are_done(audio, run):
    with before_decoding(audio[1].unlink):
        status, _, err = run(*TO_CSV)
    assert (status, err) == (1, f"Error: {audio[1]}: no such file\n")
    assert set(files_in("out.csv")) == {str(path) for path in audio if path.exists()}
    assert run(*TO_CSV, "--resume")[0] == 0 and len(files_in("out.csv")) == 12


def test_a_file_that_vanishes_after_it_was_decoded_keeps_its_rows(audio, run):
    with after_rows(1, audio[1].unlink):
        assert run(*TO_CSV)[0] == 0
    assert len(files_in("out.csv")) == 15


@pytest.mark.parametrize(("gone", "status", "rows"), [(0, 0, 15), (2, 1, 13), (4, 0, 12)])
def test_a_file_that_vanishes_while_a_job_is_stopped_does_not_stop_its_resume(audio, run, gone, status, rows):
    interrupt(run, TO_CSV, 7)
    audio[gone].unlink()
    assert run(*TO_CSV, "--resume")[0] == status and len(files_in("out.csv")) == rows


def test_a_resume_ends_properly_when_all_that_was_left_has_vanished(audio, run):
    interrupt(run, TO_CSV, 13)
    audio[4].unlink()
    status, _, err = run(*TO_CSV, "--resume")
    assert (status, err) == (1, f"Error: {audio[4]}: no such file\n") and len(files_in("out.csv")) == 13


def test_label_tracks_resume_after_a_finished_recording_has_vanished(audio, run):
    command = (*PREDICT, "--format", "audacity", "-o", "tracks")
    interrupt(run, command, 7)
    audio[0].unlink()
    assert run(*command, "--resume")[0] == 0
    assert [len(path.read_text().splitlines()) for path in Path("tracks").iterdir()] == [3] * 5
    assert "already finished" in run(*command, "--resume")[2]


def test_clips_are_cut_from_the_recordings_that_are_left_and_a_resume_adds_the_rest(audio, run):
    def sources():
        return {row["source"] for row in csv.DictReader(Path("clips/clips.csv").read_text().splitlines())}

    with after_rows(15, lambda: audio[2].rename("unplugged")):
        status, _, err = run(*TO_CSV, "--clips", "clips")
    assert (status, err) == (1, f"Error: {audio[2]}: no such file\n")
    assert len(sources()) == 4 and len(list(Path("clips").rglob("*.wav"))) == 8

    Path("unplugged").rename(audio[2])
    assert run(*TO_CSV, "--clips", "clips", "--resume")[0] == 0
    assert len(sources()) == 5 and len(list(Path("clips").rglob("*.wav"))) == 10


def test_a_resume_never_writes_among_clips_that_were_sorted_by_hand(audio, run):
    assert run(*TO_CSV, "--clips", "clips")[0] == 0
    assert "already finished" in run(*TO_CSV, "--clips", "clips", "--resume")[2]
    next(Path("clips").rglob("*.wav")).unlink()
    assert "not an empty folder" in run(*TO_CSV, "--clips", "clips", "--resume", "--overwrite")[2]
    assert len(list(Path("clips").rglob("*.wav"))) == 9


def test_the_plot_of_a_recording_that_has_vanished_still_shows_its_rows(audio, run):
    with after_rows(3, audio[0].unlink):
        status, _, err = run("predict", TINY, audio[0], "--every", 1, "--plot", "plot.png", "-o", "out.csv")
    assert (status, err) == (1, f"Error: {audio[0]}: no such file\n")
    assert Path("plot.png").stat().st_size > 5000 and len(files_in("out.csv")) == 3


def test_embed_goes_on_without_a_file_that_vanishes(audio, run):
    with before_decoding(audio[1].unlink):
        assert run("embed", TINY, "audio", "-o", "out.npz")[0] == 1
    assert np.load("out.npz")["files"].tolist() == [str(path) for path in audio if path.exists()]


def test_a_cluster_goes_on_when_a_whole_task_has_vanished(audio, run, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr("hearabouts.jobs.cluster._TASK_FILES", 1)
    with (
        distributed.LocalCluster(
            n_workers=1, threads_per_worker=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
        ) as cluster,
        before_decoding(audio[1].unlink),
    ):
        if sys.platform == "linux":  # its file systems take names that are not UTF-8
            audio[3].rename(os.fsdecode(b"audio/caf\xe9.wav"))
        status, _, err = run(*TO_CSV, "--cluster", cluster.scheduler_address)
    assert status == 1 and f"Error: {audio[1]}: no such file\n" in err and len(files_in("out.csv")) == 12


@pytest.mark.parametrize(("module", "named"), [(journal, "out.csv.partial/journal.jsonl"), (receipts, "out.csv")])
def test_a_full_disk_is_named_and_the_job_resumes(audio, run, monkeypatch, module, named):
    write_all, calls = module.write_all, []

    def fill_up(file, content):
        calls.append(content)
        if len(calls) < 7:
            return write_all(file, content)
        file.write(content[: len(content) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(module, "write_all", fill_up)
        status, _, err = run(*TO_CSV)
    assert status == 1 and err.endswith(f"{Path(named)}: No space left on device.\n")
    assert run(*TO_CSV, "--resume")[0] == 0
    assert files_in("out.csv") == [str(path) for path in audio for _ in range(3)]


@needs_dev_full
@pytest.mark.parametrize("option", ["-o", "--summary"])
def test_a_full_device_is_named(audio, run, option):
    assert run(*PREDICT, option, "/dev/full")[::2] == (1, "Error: /dev/full: No space left on device.\n")


@needs_dev_full
def test_a_full_stdout_is_named(audio):
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([*COMMAND, *map(str, PREDICT)], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (1, "Error: standard output: No space left on device.\n")


def test_a_reader_that_stops_early_causes_no_message(audio):
    with subprocess.Popen([*COMMAND, *map(str, PREDICT)], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_a_tilde_means_the_home_folder_in_every_path(audio, run, tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    shutil.copytree(TINY, "model")
    assert run("predict", "~/model", "~/audio", "-o", "~/out.csv", "--summary=~/time.csv", "--clips", "~/clips")[0] == 0
    assert run("ensemble", "~/model", "~/model", "-o", "~/both")[0] == 0
    assert {path.name for path in tmp_path.iterdir()} == {"audio", "model", "out.csv", "time.csv", "clips", "both"}
