"""Follows the tutorials: runs the commands in their Markdown, and compares the output that they show."""

import json
import re
import shlex
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from serving import ask, eventually, form
from sounds import COMMAND

DOCS = Path(__file__).parents[1] / "docs"
NUMBER = re.compile(r"(?<![\w-])\d+(?:\.\d+)?(?![\w-])")  # not the digits of a name or a date
LEFT_OUT = "…"
pytestmark = pytest.mark.all_mixes


def steps(page):
    """Each block of commands, with the output that is shown under it. Installing is not repeated here."""
    text = re.sub(r"## Install\n.*?(?=\n## )", "", (DOCS / page).read_text(), flags=re.DOTALL)
    found = re.findall(r"```sh\n([^`]*)```\n(?:\n```text\n([^`]*)```)?", text)
    assert text.count("```") == 2 * sum(2 if shown else 1 for _, shown in found), "a block would not be checked"
    return [([shlex.split(line) for line in commands.splitlines()], shown) for commands, shown in found]


def is_near(shown, printed):
    """Another processor rounds differently, which can move a detection or two across a threshold."""
    decimals = len(shown.partition(".")[2])
    slack = {0: 2, 1: 6}.get(decimals, 0.1)  # counts; percentages and rates; scores
    return abs(float(shown) - float(printed)) <= max(slack, 0.15 * float(shown))


def agrees(shown, printed):
    has_same_words = NUMBER.sub("#", shown).split() == NUMBER.sub("#", printed).split()
    return has_same_words and all(map(is_near, NUMBER.findall(shown), NUMBER.findall(printed)))


def lines_missing(shown, printed):
    """The shown lines that are not among the printed ones, in their order."""
    remaining = iter(printed.splitlines())
    wanted = [line for line in shown.splitlines() if line not in ("", LEFT_OUT)]
    return [line for line in wanted if not any(agrees(line, other) for other in remaining)]


@contextmanager
def server(arguments):
    with subprocess.Popen([*COMMAND, *arguments, "--port", "0"], stderr=subprocess.PIPE, text=True) as process:
        try:
            yield int(re.search(r"http://.*:(\d+)/", process.stderr.readline())[1])
        finally:
            process.terminate()


def drop_the_walk(port):
    status, answer = ask(port, "/v1/view", form(Path("walk.wav").read_bytes()))
    assert status == 200 and "detail" not in answer


def true_calls(recording):
    rows = Path("answers", Path(recording).stem + ".txt").read_text().splitlines()
    return [tuple(map(float, row.split()[:2])) for row in rows]


def review_by_the_answers(port):
    assert eventually(lambda: ask(port, "/v1/review")[1]["search"]["is_finished"], seconds=120)
    state = ask(port, "/v1/review")[1]
    assert 45 <= state["open"] <= 75, "the tutorial promises about 60 candidates"
    while state["upcoming"]:
        candidate = state["upcoming"][0]
        calls = true_calls(candidate["file"])
        is_owl = any(start_s < candidate["end_s"] and candidate["start_s"] < end_s for start_s, end_s in calls)
        answer = json.dumps({"label": "owl" if is_owl else "(background)"})
        route = f"/v1/candidates/{candidate['id']}/decision"
        status, state = ask(port, route, answer, **{"Content-Type": "application/json"})
        assert status == 200


IN_THE_BROWSER = {"serve": drop_the_walk, "review": review_by_the_answers}


@pytest.fixture
def follow(real, run, tmp_path, monkeypatch):
    """Follows a tutorial in an empty folder, and gives what each command printed."""
    monkeypatch.setenv("HEARABOUTS_WEIGHTS", str(real))
    monkeypatch.chdir(tmp_path)

    def output_of(program, *arguments):
        if program == "cd":
            monkeypatch.chdir(*arguments)
            return ""
        if program != "hearabouts":
            return subprocess.check_output([program, *arguments], text=True)
        if arguments[0] in IN_THE_BROWSER:
            with server(arguments) as port:
                IN_THE_BROWSER[arguments[0]](port)
            return ""
        status, out, err = run(*arguments)
        assert status == 0, err
        return out

    def follow(page):
        outputs = {}
        for commands, shown in steps(page):
            printed = {shlex.join(command): output_of(*command) for command in commands}
            text = "".join(printed.values())
            assert lines_missing(shown, text) == [], text
            outputs |= printed
        return outputs

    return follow


def test_the_scene_tutorial_works_as_written(follow):
    follow("tutorial-scenes.md")
    assert Path("scene-model.report.html").exists()


def test_the_counting_tutorial_works_as_written_and_its_review_removes_errors(follow):
    outputs = follow("tutorial-counting.md")

    def errors(model):
        row = outputs[f"hearabouts evaluate {model} annotated --events"].splitlines()[1]
        _, _, missed, false, *_ = row.split()
        return int(missed) + int(false)

    assert errors("owl-2") <= errors("owl-1") * 2 / 3
    assert sum(len(true_calls(recording)) for recording in Path("sd-card").iterdir()) == 30


def test_shown_output_may_differ_in_rounding_but_not_in_substance():
    shown = "park  0.96  20.00  a-1.wav\n…\nFound 14"
    assert lines_missing(shown, "park 0.99 20.00 a-1.wav\nmore\nFound 15") == []
    for printed in ("bus 0.96 20.00 a-1.wav", "park 0.50 20.00 a-1.wav", "park 0.96 20.00 a-2.wav"):
        assert lines_missing(shown, printed + "\nFound 14")
    assert lines_missing(shown, "park 0.96 20.00 a-1.wav\nFound 7") == ["Found 14"]


def test_the_recordings_never_replace_a_users_own(run, tmp_path):
    (tmp_path / "tutorial" / "site").mkdir(parents=True)
    status, _, err = run("demo", tmp_path, "--recordings-only")
    assert status == 1 and "'site' that the demo did not make" in err
    assert [path.name for path in (tmp_path / "tutorial").iterdir()] == ["site"]
