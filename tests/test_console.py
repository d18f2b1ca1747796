"""What the command shows beside its results: progress, and notes on options that do nothing."""

import io
import logging
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from sounds import KINDS, sound, write

import hearabouts
from hearabouts import progress
from hearabouts.cli import main
from hearabouts.cli.console import Console
from hearabouts.jobs.formats import FORMATS
from hearabouts.progress import Progress, log

TINY = Path(__file__).parent / "stored/format-1-tiny"
BAR = "━"


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def _eager_progress(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.setattr(progress, "_QUIET_START_S", 0)
    monkeypatch.setattr(progress, "_REPORT_EVERY_S", 0)


@pytest.fixture
def audio(tmp_path):
    for kind in KINDS:
        write(tmp_path / "audio" / kind / "a.wav", sound(kind, seed=9000))
    return tmp_path / "audio"


@contextmanager
def shown_on(stream, caplog):
    with closing(Console(stream)) as console, caplog.at_level(logging.INFO, log.name):
        log.addHandler(console)
        try:
            yield
        finally:
            log.removeHandler(console)


def test_a_terminal_gets_a_bar_with_notes_above_it_and_text_stays_text(caplog):
    with shown_on(terminal := Terminal(), caplog), Progress("Training [red]", 4) as job:
        job.update(1, "loss [/]")
        log.warning("[bold]a.wav\x1b is odd")
        job.update(3)
    shown = terminal.getvalue()
    assert all(text in shown for text in (BAR, "Training [red]", "loss [/]", "25%", "75%"))
    assert "Note: [bold]a.wav\\x1b is odd\n" in shown and shown.endswith("Training [red] took 0 s.\n")


def test_a_log_gets_a_plain_line_now_and_then(caplog):
    with shown_on(file := io.StringIO(), caplog), Progress("Decoding", 100) as job:
        for _ in range(100):
            job.advance()
    assert [line.split(",")[0] for line in file.getvalue().splitlines()] == ["Decoding: 1 %", "Decoding took 0 s."]


@pytest.mark.parametrize(
    ("stdout", "more", "has_bar"), [(Terminal, [], False), (Terminal, ["-o", "out.csv"], True), (io.StringIO, [], True)]
)
def test_there_is_no_bar_while_rows_go_to_the_terminal(audio, monkeypatch, stdout, more, has_bar):
    monkeypatch.chdir(audio)
    monkeypatch.setattr(sys, "stdout", stdout())
    monkeypatch.setattr(sys, "stderr", Terminal())
    with pytest.raises(SystemExit, match="0"):
        main(["predict", str(TINY), ".", *more])
    assert (BAR in sys.stderr.getvalue()) == has_bar and BAR not in sys.stdout.getvalue()


def test_one_long_recording_shows_progress_too(tmp_path, run):
    recording = write(tmp_path / "long.wav", sound("hum", 200))
    assert "Predicting: 70 %" in run("predict", TINY, recording, "--every", 20)[2]


def test_help_lists_every_format_and_imports_no_heavy_library():
    script = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import hearabouts.__main__"
    command = [sys.executable, "-c", script, "predict", "--help"]
    shown = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "|".join(FORMATS) in shown
    assert not {"numpy", "rich", "msgspec", "torch"} & set(shown.split())


@pytest.mark.parametrize(
    ("command", "option"),
    [
        ("predict", ("--clips-per-class", 10)),
        ("predict", ("--overwrite",)),
        ("evaluate", ("--overwrite",)),
        ("evaluate", ("--by-member", "--json")),
    ],
)
def test_an_option_that_does_nothing_gets_a_note(audio, run, command, option):
    status, _, err = run(command, TINY, audio, *option)
    assert status == 0 and f"Note: {option[0]} has no effect" in err
    assert "no effect" not in run(command, TINY, audio)[2]


def test_a_mirror_without_a_download_gets_a_note(run):
    assert "--mirror has no effect" in run("download", "--mirror", "unused")[2]


@pytest.mark.parametrize(("paths", "passed"), [(["a"], Path("a")), (["a", "b"], [Path("a"), Path("b")])])
def test_one_data_path_is_passed_alone_and_several_as_a_list(run, monkeypatch, paths, passed):
    calls = []

    def crossval(data, columns, folds, **_):
        calls.append((data, columns, folds))
        raise hearabouts.HearaboutsError("stopped")

    monkeypatch.setitem(vars(hearabouts), "crossval", crossval)
    run("crossval", *paths, "--column", "label=Species", "--column", "group=Site")
    assert calls == [(passed, ("label=Species", "group=Site"), None)]
