"""`inspect` on recordings that have no labels."""

import json
from dataclasses import asdict

import numpy as np
import pytest
from label_files import recordings, save
from sounds import write

import hearabouts
from hearabouts.data import inspection


@pytest.fixture
def cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("empty-cache")
    monkeypatch.setenv("HEARABOUTS_CACHE", str(folder))
    return folder


@pytest.mark.parametrize("folder", ["", "Data/", "20240301/"])
def test_a_card_is_described_by_recorder_without_filling_the_cache(tmp_path, cache, folder):
    starts = ["20240301_000000", "20240301_010000", "20240301_020000", "20240303_020000"]
    recordings(tmp_path, *(f"{folder}POND_{start}.wav" for start in starts), f"{folder}BARN_{starts[0]}.wav", seconds=2)
    save(tmp_path / "POND_Summary.txt", "DATE,TIME,POWER(V),#FILES\n2024-Mar-01,00:00:00,5.1,1\n")
    found = hearabouts.inspect(tmp_path)
    assert (found.labelled, found.clips, found.classes, found.hours) == (False, 5, {}, pytest.approx(10 / 3600))
    assert json.loads(json.dumps(asdict(found)))["recorders"]["POND"] == {
        "recordings": 4,
        "hours": pytest.approx(8 / 3600),
        "first": "2024-03-01T00:00:00",
        "last": "2024-03-03T02:00:02",
        "days": 2,
        "gaps": [{"start": "2024-03-01T02:00:02", "hours": pytest.approx(48 - 2 / 3600)}],
    }
    assert "BARN" in str(found) and "POND has 1 gap beyond its usual pause: 48.0 h from 2024-03-01T02:00:02" in str(
        found
    )
    assert not [path for path in cache.rglob("*") if path.is_file()]


def test_the_problems_of_recordings_are_named(tmp_path):
    recordings(
        tmp_path, "A_20240301_000000.wav", "A_20240301_000001.wav", "A_19700101_000010.wav", "cut.wav", seconds=5
    )
    (tmp_path / "cut.wav").write_bytes((tmp_path / "cut.wav").read_bytes()[:50_000])
    write(tmp_path / "dead.wav", np.zeros(800), 8000)
    save(tmp_path / "empty.wav", "")
    save(tmp_path / "A_20240301_010000.w4v", "")
    found = hearabouts.inspect(tmp_path)
    assert (found.clips, found.silent, len(found.unreadable)) == (5, 1, 1) and "empty.wav" in found.unreadable[0]
    for name, word in [
        ("dead.wav", "digital silence"),
        ("cut.wav", "cut"),
        ("dead.wav", "no clock time"),
        ("19700101", "clock was not set"),
        ("000001.wav", "before the previous recording"),
        (".w4v", "left out"),
        ("8 kHz (1)", "rates differ"),
    ]:
        assert any(name in problem and word in problem.replace(name, "") for problem in found.problems), word


def test_several_cards_and_single_files_are_described_together(tmp_path):
    recordings(tmp_path, "north/20240301_000000.wav", "south/Data/20240301_000000.wav", "extra.wav", "own/toad/1.wav")
    found = hearabouts.inspect([tmp_path / "north", tmp_path / "south", tmp_path / "extra.wav"])
    assert (found.clips, list(found.recorders)) == (3, ["north/", "south/"])
    with pytest.raises(hearabouts.HearaboutsError, match="north have no labels"):
        hearabouts.inspect([tmp_path / "own", tmp_path / "north"])


def test_days_of_recorders_files_in_folders_are_not_decoded(tmp_path, cache, monkeypatch):
    monkeypatch.setattr(inspection, "_MOST_RECORDER_HOURS", 0.01)
    recordings(tmp_path, "north/20240301_000000.wav", "south/20240301_000000.wav", seconds=30)
    found = hearabouts.inspect(tmp_path)
    assert found.classes["north"] == {"clips": 1, "minutes": 0.5, "groups": 1}
    assert list(found.recorders) == ["north/", "south/"] and "may be sites" in found.problems[0]
    assert not [path for path in cache.rglob("*") if path.is_file()]
