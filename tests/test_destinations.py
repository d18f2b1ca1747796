"""What an output may replace: never an input or a user's file, and our own results only while they are unchanged."""

import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from sounds import COMMAND, KINDS, sound, write, write_table

import hearabouts
from hearabouts.destinations.results import writing_result
from hearabouts.destinations.rules import check_products, check_results
from hearabouts.destinations.staging import staging_folder, state_folder_of
from hearabouts.errors import HearaboutsError, UsageError

STORED = Path(__file__).parent / "stored"
TINY, FROZEN = STORED / "format-1-tiny", STORED / "format-1-frozen"
PREDICT, EMBED, EVALUATE = ("predict", TINY, "a.wav"), ("embed", TINY, "a.wav"), ("evaluate", TINY, "labels.csv")
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs links and pipes")


@pytest.fixture(autouse=True)
def _workspace(tmp_path, monkeypatch):
    """The current folder holds a.wav, and labels.csv with its recordings."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HEARABOUTS_CACHE", str(tmp_path / "cache"))
    write(Path("a.wav"), sound("hum"))
    rows = [(write(Path(f"audio/{kind}{n}.wav"), sound(kind, seed=9000 + n)), kind) for kind in KINDS for n in (0, 1)]
    write_table(Path("labels.csv"), [("file", "label"), *rows])


def content_of(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def write_result(path, text, **options):
    with writing_result(Path(path), **options) as temporary:
        temporary.write_text(text)


TABLES = {
    "utf-8": b"file,label\na.wav,owl\n",
    "utf-16": "file,label\na.wav,owl\n".encode("utf-16"),
    "windows-1252": "file;label\na.wav;mésange\n".encode("cp1252"),
    "large": b"file,label\n" + b"a.wav,owl\n" * 900_000,
    "ragged": b"file,label\na.wav,owl,maybe,two\nb.wav\n",
    "like ours": b"file,start_s,end_s,time,status,label,score,heard,level_dbfs\na.wav,0,1,,ok,owl,1,,-3\n",
}


@pytest.mark.parametrize("kind", TABLES)
def test_a_users_table_is_kept_whatever_it_holds(run, kind):
    Path("mine.csv").write_bytes(TABLES[kind])
    status, _, err = run(*PREDICT, "-o", "mine.csv")
    assert status == 2 and "mine.csv" in err and "--overwrite" in err
    assert Path("mine.csv").read_bytes() == TABLES[kind] and not Path("mine.csv.partial").exists()


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ((*PREDICT, "-o", "out.csv"), "out.csv"),
        ((*PREDICT, "--summary", "out.csv"), "out.csv"),
        ((*PREDICT, "--plot", "out.svg"), "out.svg"),
        ((*PREDICT, "--format", "audacity", "-o", "audio"), "audio/a.wav.hearabouts.txt"),
        ((*EMBED, "-o", "out.npz"), "out.npz"),
        ((*EMBED, "-o", "out.npy"), "out.npy"),
        ((*EMBED, "-o", "out.npy"), "out.npy.csv"),
        ((*EVALUATE, "--per-clip", "out.csv"), "out.csv"),
        ((*EVALUATE, "--report", "out.html"), "out.html"),
    ],
)
def test_a_result_replaces_itself_until_it_is_edited_and_then_only_with_overwrite(run, command, name):
    assert [run(*command)[0], run(*command)[0]] == [0, 0]
    original = Path(name).read_bytes()
    edited = original[:-1] + b"?"
    Path(name).write_bytes(edited)
    status, out, err = run(*command)
    assert (status, out) == (2, "") and f"{Path(name)} exists" in err and Path(name).read_bytes() == edited
    assert run(*command, "--overwrite")[0] == 0 and Path(name).read_bytes()[-1:] == original[-1:]


def test_an_empty_file_is_replaced():
    Path("out.csv").touch()
    write_result("out.csv", "rows")
    assert Path("out.csv").read_text() == "rows"


def test_a_copy_of_a_result_is_the_users():
    write_result("out.csv", "rows")
    shutil.copy("out.csv", "kept.csv")
    with pytest.raises(UsageError, match=r"kept\.csv exists"):
        write_result("kept.csv", "others")


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(bytes(44))])
def test_without_an_intact_receipt_a_result_is_not_ours(damage):
    write_result("out.csv", "rows")
    for receipt in Path("cache/receipts").iterdir():
        damage(receipt)
    with pytest.raises(UsageError, match="--overwrite"):
        write_result("out.csv", "others")


def test_results_are_written_without_a_cache(run):
    Path("cache").write_text("not a folder")
    write_result("out.csv", "rows")
    assert Path("out.csv").read_text() == "rows"


def test_a_file_that_appears_during_the_work_is_kept():
    with pytest.raises(UsageError, match="--overwrite"), writing_result(Path("out.csv")) as temporary:
        temporary.write_text("rows")
        Path("out.csv").write_text("mine")
    assert Path("out.csv").read_text() == "mine" and not temporary.exists()


def test_earlier_results_stay_when_no_file_can_be_read(run):
    Path("bad.wav").write_text("no")
    for verb in ("predict", "embed"):
        write_result("out.csv", "earlier")
        assert run(verb, TINY, "bad.wav", "-o", "out.csv")[0] == 1 and Path("out.csv").read_text() == "earlier"


@pytest.mark.parametrize(
    "command",
    [
        (*PREDICT, "-o", "a.wav"),
        (*PREDICT, "-o", "audio/hum0.wav"),
        (*PREDICT, "--summary", "book.xlsx"),
        ("predict", TINY, "take.dat", "-o", "take.dat"),
        (*EVALUATE, "--per-clip", "labels.csv"),
        (*EVALUATE, "--report", "labels.csv"),
        ("evaluate", TINY, "marked", "--per-clip", "marked/a.txt"),
        ("crossval", "marked", "--report", "marked/a.txt"),
        ("crossval", "labels.csv", "--recipe", "mine.toml", "--per-clip", "mine.toml"),
        ("train", "labels.csv", "-o", "m", "--per-clip", "labels.csv"),
        ("train", "labels.csv", "-o", "m", "--recipe", "mine.toml", "--per-clip", "mine.toml"),
    ],
)
def test_not_even_overwrite_replaces_an_input_a_recording_or_a_workbook(run, command):
    shutil.copy("a.wav", "take.dat")
    write(Path("marked/a.wav"), sound("hum")).with_suffix(".txt").write_text("0\t1\thum\n")
    Path("book.xlsx").write_text("cells")
    Path("mine.toml").write_text("epochs = 1")
    before = Path(command[-1]).read_bytes()
    status, out, err = run(*command, "--overwrite")
    assert (status, out) == (2, "") and str(Path(command[-1])) in err and Path(command[-1]).read_bytes() == before


@posix_only
@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
@pytest.mark.parametrize("target", ["a.wav", "model/model.json"])
def test_a_link_does_not_hide_an_input(run, link, target):
    shutil.copytree(TINY, "model")
    before = Path(target).read_bytes()
    link(Path("out.csv"), target)
    assert run("predict", "model", "a.wav", "-o", "out.csv", "--overwrite")[0] == 2
    assert Path(target).read_bytes() == before


@posix_only
def test_a_result_is_written_through_a_link(run):
    Path("latest.csv").symlink_to("audio/out.csv")
    for option in ("-o", "--summary"):
        assert run(*PREDICT, option, "latest.csv")[0] == 0
        assert Path("latest.csv").is_symlink() and "hum" in Path("audio/out.csv").read_text()


@pytest.mark.parametrize(
    "command",
    [
        (*PREDICT, "-o", "other/out.csv"),
        (*PREDICT, "-o", "other/notes/out.csv"),
        (*PREDICT, "--format", "audacity", "-o", "other"),
        (*PREDICT, "--clips", "other/clips"),
        (*EMBED, "-o", "other/out.npz"),
        ("ensemble", TINY, FROZEN, "-o", "other/both"),
    ],
)
def test_nothing_is_written_inside_any_model(run, command):
    shutil.copytree(FROZEN, "other")
    Path("other/notes").mkdir()
    before = sorted(Path("other").rglob("*"))
    status, _, err = run(*command, "--overwrite")
    assert status == 2 and "model folder" in err and sorted(Path("other").rglob("*")) == before


def test_nothing_is_written_inside_a_model_that_is_yet_to_be_trained():
    with pytest.raises(UsageError, match="model folder"):
        check_results([Path("m/clips.csv")], model_folder=Path("m"))


def test_another_tools_model_json_makes_no_model_folder(run):
    Path("model.json").write_text('{"format": "layers-model"}')
    assert run(*PREDICT, "-o", "out.csv")[0] == 0


@pytest.mark.parametrize("more", [("--summary", "./out.csv"), ("--clips", "out.csv")])
def test_two_outputs_cannot_share_a_name(run, more):
    assert run(*PREDICT, "-o", "out.csv", *more)[0] == 2 and not Path("out.csv").exists()


def test_a_users_folder_under_the_name_of_the_work_folder_is_kept(run):
    write(Path("out.csv.partial/a.wav"), sound("hum"))
    assert "in the way" in run(*PREDICT, "-o", "out.csv")[2] and Path("out.csv.partial/a.wav").exists()


@posix_only
@pytest.mark.parametrize("option", ["-o", "--summary"])
def test_a_pipe_is_written_directly(run, option):
    os.mkfifo("pipe.csv")
    with ThreadPoolExecutor(1) as pool:
        received = pool.submit(Path("pipe.csv").read_text)
        assert run(*PREDICT, option, "pipe.csv")[0] == 0
    assert ",hum," in received.result() and Path("pipe.csv").is_fifo()


@posix_only
def test_dev_stdout_is_written_directly_when_it_leads_to_a_file():
    with Path("caught.txt").open("w+") as caught:
        subprocess.run([*COMMAND, *map(str, PREDICT), "-o", "/dev/stdout"], stdout=caught, check=True)
        assert "a.wav" in caught.read()


def test_an_export_or_submission_replaces_even_our_own_file_only_with_overwrite():
    write_result("out.zip", "ours")
    with pytest.raises(HearaboutsError, match="--overwrite") as refusal:
        check_products([Path("out.zip")])
    assert not isinstance(refusal.value, UsageError)
    check_products([Path("out.zip")], overwrite=True)
    with pytest.raises(UsageError, match="one of the inputs"):
        check_products([Path("out.zip")], [Path("./out.zip")], overwrite=True)


def ensemble_into(run, output, *more):
    return run("ensemble", TINY, FROZEN, "-o", output, *more)


def test_a_model_is_replaced_only_with_overwrite(run):
    shutil.copytree(TINY, "m")
    Path("m/.DS_Store").write_text("icons")
    assert ensemble_into(run, "m")[0] == 1 and Path("m/tiny.onnx").exists()
    assert ensemble_into(run, "m", "--overwrite")[0] == 0
    assert len(hearabouts.load("m").card.members) == 2 and not Path("m/tiny.onnx").exists()
    assert not Path("m.partial").exists()


@pytest.mark.parametrize(
    "name", ["clips/a.txt", "test/a.txt", "labels/a.txt", "seed", ".git/HEAD", "epochs.csv", "cold.onnx/a.txt"]
)
def test_overwrite_never_deletes_a_users_file_in_a_model_folder(run, name):
    shutil.copytree(FROZEN, "m")
    Path("m", Path(name).parts[0]).unlink(missing_ok=True)
    write_table(Path("m", name), [("mine",)])
    before = content_of("m")
    status, _, err = ensemble_into(run, "m", "--overwrite")
    assert status == 1 and f"also holds {Path(name).parts[0]}" in err and content_of("m") == before


def test_train_refuses_to_delete_a_users_folder_before_it_starts(run, recipe):
    pytest.importorskip("torch")
    shutil.copytree(TINY, "m")
    write(Path("m/clips/a.wav"), sound("hum"))
    before = content_of("m")
    status, _, err = run("train", "labels.csv", "-o", "m", "--recipe", recipe, "--overwrite")
    assert status == 1 and "also holds clips" in err and content_of("m") == before


@pytest.mark.parametrize("card", ["", "{", json.dumps({"files": {"notes.txt": {}}})])
def test_a_folder_whose_card_cannot_be_read_is_never_replaced(run, card):
    write_table(Path("m/notes.txt"), [("mine",)])
    Path("m/model.json").write_text(card)
    assert "cannot be read" in ensemble_into(run, "m", "--overwrite")[2] and Path("m/notes.txt").exists()


def test_a_model_with_a_missing_file_can_be_replaced(run):
    shutil.copytree(TINY, "m")
    Path("m/tiny.onnx").unlink()
    assert ensemble_into(run, "m", "--overwrite")[0] == 0


@pytest.mark.parametrize("output", ["a", pytest.param("link", marks=posix_only)])
def test_a_model_never_replaces_one_that_it_is_made_from(run, output):
    shutil.copytree(TINY, "a")
    if output == "link":
        Path("link").symlink_to("a")
    before = content_of("a")
    assert "one of the inputs" in run("ensemble", "a", FROZEN, "-o", output, "--overwrite")[2]
    assert content_of("a") == before


def test_a_file_put_in_the_model_during_training_stops_the_replacement_and_loses_neither():
    shutil.copytree(TINY, "m")
    with pytest.raises(HearaboutsError, match=r"also holds notes\.txt"), staging_folder(Path("m"), True) as staging:
        write_table(staging.state / "acl/state.safetensors", [("progress",)])
        shutil.copytree(FROZEN, staging.stage(), dirs_exist_ok=True)
        Path("m/notes.txt").write_text("mine")
        staging.publish()
    assert Path("m/notes.txt").exists() and Path("m/tiny.onnx").exists() and staging.has_progress


def test_unfinished_progress_needs_resume_or_overwrite():
    with staging_folder(Path("m"), False):
        write_table(state_folder_of(Path("m")) / "acl/state.safetensors", [("progress",)])
    with pytest.raises(HearaboutsError, match="unfinished run"), staging_folder(Path("m"), False):
        pass
    with staging_folder(Path("m"), False, resume=True) as staging:
        assert staging.has_progress
    with staging_folder(Path("m"), True) as staging:
        assert not staging.has_progress
    assert not staging.root.exists()


def test_a_model_that_a_killed_run_had_moved_aside_comes_back():
    with staging_folder(Path("m"), False) as staging:
        write_table(staging.state / "acl/state.safetensors", [("progress",)])
    shutil.copytree(TINY, staging.root / "replaced")
    with staging_folder(Path("m"), False, resume=True) as staging:
        assert hearabouts.load("m").identity == hearabouts.load(TINY).identity
        with pytest.raises(HearaboutsError, match="already exists"):
            staging.check()


def test_one_run_at_a_time_makes_a_model(run):
    with staging_folder(Path("m"), False):
        assert "Another run" in ensemble_into(run, "m")[2]
