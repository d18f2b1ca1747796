import re
import shutil
import stat
import tarfile
import zipfile
from types import SimpleNamespace

import miniatures
import pytest

import hearabouts
from hearabouts.data.download.sources import sources
from hearabouts.data.formats.layouts import read_dataset
from hearabouts.storage import locked_work_folder

ESC, URBAN = "ESC-50-master.zip", "UrbanSound8K.tar.gz"


@pytest.fixture(autouse=True)
def mirror(monkeypatch):
    with miniatures.mirror_of(monkeypatch) as server:
        yield server


def contents(root):
    return {str(p.relative_to(root)): p.read_bytes() for p in root.rglob("[!.]*") if p.is_file()}


@pytest.mark.parametrize(
    ("name", "make", "layout", "clips"),
    [
        ("tau2020", miniatures.tau, "TAU", 130),
        ("tau2022", miniatures.tau, "TAU", 130),
        ("esc50", miniatures.esc50, "ESC-50", 15),
        ("urbansound8k", miniatures.urbansound8k, "UrbanSound8K", 20),
    ],
)
def test_a_download_is_what_train_reads_and_a_second_call_asks_for_nothing(
    mirror, run, tmp_path, name, make, layout, clips
):
    archives = mirror.offer(name, make())
    status, out, err = run("download", name, tmp_path / "new")
    assert (status, out) == (0, f"{tmp_path / 'new' / name}\n")
    assert all(text in err for text in (sources()[name].licence, sources()[name].credit, sources()[name].size))
    assert contents(tmp_path / "new" / name) == make() and [p.name for p in (tmp_path / "new").iterdir()] == [name]
    dataset = read_dataset(tmp_path / "new")
    assert (dataset.layout, len(dataset.clips)) == (layout, clips)
    assert run("download", name, tmp_path / "new")[:2] == (0, out)
    assert mirror.asked == [(archive, 0) for archive in archives]


def test_the_data_sets_are_listed_with_a_checksum_for_all_but_one_archive(run):
    status, out, _ = run("download")
    wrong, _, err = run("download", "tau")
    assert (status, wrong) == (0, 2) and all(name in out and name in err for name in sources())
    sums = [md5 for source in sources().values() for md5 in source.archives.values()]
    assert len({md5 for md5 in sums if re.fullmatch("[0-9a-f]{32}", md5)}) == len(sums) - 1 == 18 + 10 + 18 + 1


def test_the_mirror_option_wins_and_must_be_an_address(mirror, run, tmp_path, monkeypatch):
    mirror.offer("esc50", miniatures.esc50())
    monkeypatch.setenv("HEARABOUTS_MIRROR", "a-folder")
    assert run("download", "esc50", tmp_path)[0] == 2
    assert run("download", "esc50", tmp_path, "--mirror", f"{mirror.url}/")[0] == 0


@pytest.mark.parametrize("ranges", [True, False])
def test_an_interrupted_download_keeps_finished_archives_and_goes_on_within_one(mirror, run, tmp_path, ranges):
    archives = mirror.offer("tau2020", miniatures.tau())
    mirror.ranges, mirror.faults[archives[5]] = ranges, [{"after": 9000}, {"status": 503}]
    status, out, err = run("download", "tau2020", tmp_path)
    assert (status, out) == (1, "") and "503" in err and not (tmp_path / "tau2020").exists()
    mirror.asked.clear()
    assert contents(hearabouts.download("tau2020", tmp_path)) == miniatures.tau()
    assert mirror.asked == [(archives[5], 9000), *((archive, 0) for archive in archives[6:])]


def test_a_connection_that_keeps_breaking_is_retried_as_long_as_it_gets_further(mirror, tmp_path):
    mirror.offer("urbansound8k", miniatures.urbansound8k())
    mirror.faults[URBAN] = [{"after": 1000} for _ in range(4)]
    assert contents(hearabouts.download("urbansound8k", tmp_path)) == miniatures.urbansound8k()
    assert [start for _, start in mirror.asked] == [0, 1000, 2000, 3000, 4000]


def test_a_stopped_unpack_is_no_data_set_and_is_finished_later(mirror, tmp_path, monkeypatch):
    mirror.offer("esc50", dict(reversed(miniatures.esc50().items())))
    copies, copy = iter(range(5)), shutil.copyfileobj

    def copy_a_few(source, target):
        if next(copies, None) is None:
            raise KeyboardInterrupt
        copy(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shutil, "copyfileobj", copy_a_few)
        hearabouts.download("esc50", tmp_path)
    with pytest.raises(hearabouts.HearaboutsError, match="No audio files"):
        read_dataset(tmp_path)
    assert contents(hearabouts.download("esc50", tmp_path)) == miniatures.esc50()
    assert mirror.asked == [(ESC, 0), (ESC, len(mirror.files[ESC]))]


@pytest.mark.parametrize(("name", "message"), [("urbansound8k", "published checksum"), ("esc50", "is damaged")])
def test_a_changed_archive_is_deleted_and_fetched_anew(mirror, run, tmp_path, name, message):
    (archive,) = mirror.offer(name, getattr(miniatures, name)())
    good = mirror.files[archive]
    mirror.files[archive] = good[:50_000] + b"changed" + good[50_007:]
    status, _, err = run("download", name, tmp_path)
    assert status == 1 and message in err and list(tmp_path.iterdir()) == []
    mirror.files[archive] = good
    assert run("download", name, tmp_path)[0] == 0


def link(name, kind):
    if kind == "zip":
        entry = zipfile.ZipInfo(name)
        entry.external_attr = (stat.S_IFLNK | 0o777) << 16
    else:
        entry = tarfile.TarInfo(name)
        entry.type, entry.linkname = kind, "../../mine.txt"
    return entry


@pytest.mark.parametrize("name", ["esc50", "urbansound8k"])
def test_unsafe_archives_are_refused_and_leave_nothing(mirror, run, tmp_path, name):
    (mine := tmp_path / "mine.txt").write_text("mine")
    kinds = ["zip"] if name == "esc50" else [tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE]
    cases = [
        *(({path: b"x"}, "outside its folder") for path in ("../../mine.txt", "a\\..\\..\\x", str(mine), "C:x")),
        *(({link("top/link", kind): b""}, "a link or a device") for kind in kinds),
        ({"zeros": bytes(11_000_000)}, "far more than"),
        ({str(number): b"" for number in range(2500)}, "far more than"),
        ({"top/other.txt": b"x"}, "it has no meta"),
    ]
    for files, message in cases:
        mirror.offer(name, files, top="")
        status, _, err = run("download", name, tmp_path)
        assert status == 1 and message in err
        assert list(tmp_path.iterdir()) == [mine] and mine.read_text() == "mine"


def test_a_missing_or_endless_file_is_a_plain_error(mirror, run, tmp_path):
    mirror.offer("esc50", {})
    mirror.files.clear()
    status, _, err = run("download", "esc50", tmp_path)
    assert status == 1 and "answers 404" in err and len(mirror.asked) == 1 and list(tmp_path.iterdir()) == []
    mirror.files[ESC] = bytes(2_000_001)
    assert "far larger" in run("download", "esc50", tmp_path)[2]


def test_nothing_is_fetched_without_room_over_the_users_files_or_beside_another_run(mirror, run, tmp_path, monkeypatch):
    miniatures.lay_out(tmp_path, {"esc50/mine.txt": b"mine"})
    assert "not made by a download" in run("download", "esc50", tmp_path)[2]
    with locked_work_folder(tmp_path / "tau2022"):
        assert "Another run" in run("download", "tau2022", tmp_path)[2]
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=32e9))
    status, _, err = run("download", "tau2020", tmp_path)
    assert status == 1 and "32.5 GB more" in err and "32.0 GB are free" in err
    assert mirror.asked == [] and contents(tmp_path) == {"esc50/mine.txt": b"mine"}
