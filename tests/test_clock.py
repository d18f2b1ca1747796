from datetime import datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sounds import add_chunk, sound, write

from hearabouts.audio.clock import read_stamp

TIMES = st.datetimes(datetime(1990, 1, 1), datetime(2090, 1, 1)).map(lambda time: time.replace(microsecond=0))
OFFSETS = st.integers(-47, 56).map(lambda quarters: timedelta(minutes=15 * quarters))


@pytest.fixture(scope="module")
def wav(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clock")
    return lambda name="a.wav": write(folder / name, sound("hum", 0.01), format="WAV")


@given(
    TIMES,
    st.sampled_from([("", ""), ("24A04F085FDF2793_", "24A04F085FDF2793"), ("S4A_01_", "S4A_01"), ("BAT_0+1_", "BAT")]),
)
def test_a_name_gives_a_time_without_a_zone(wav, time, prefix):
    stamp = read_stamp(wav(f"{prefix[0]}{time:%Y%m%d_%H%M%S}.WAV"))
    assert (stamp.start, stamp.start.tzinfo, stamp.recorder) == (time, None, prefix[1])


@given(TIMES, st.none() | OFFSETS)
def test_guano_wins_over_the_name(wav, time, offset):
    time = time.replace(tzinfo=None if offset is None else timezone(offset))
    guano = f"GUANO|Version: 1.0\nSerial: R7\nTimestamp:  {time.isoformat()}\n".encode()
    stamp = read_stamp(add_chunk(wav("19800101_000000.wav"), b"guan", guano))
    assert (stamp.start.isoformat(), stamp.recorder) == (time.isoformat(), "R7")


@pytest.mark.parametrize(("zone", "offset"), [("UTC", "+00:00"), ("UTC+2", "+02:00"), ("UTC-3:30", "-03:30")])
def test_an_audiomoth_comment_gives_the_zone(wav, zone, offset):
    comment = f"Recorded at 23:59:30 02/03/2024 ({zone}) by AudioMoth 24A04F085FDF2793 at medium gain".encode()
    stamp = read_stamp(add_chunk(wav(), b"LIST", b"INFOICMT" + len(comment).to_bytes(4, "little") + comment))
    assert stamp.at(45).isoformat() == f"2024-03-03T00:00:15{offset}"
    assert stamp.recorder == "24A04F085FDF2793"


@pytest.mark.parametrize(
    "name", ["park.wav", "20241345_250000.wav", "12345678_123456.wav", "5E9089F0.WAV", "20240101.wav"]
)
def test_no_time_is_invented(wav, name):
    assert read_stamp(wav(name)) is None


def test_a_triggered_recording_has_a_time_only_at_its_start(wav):
    stamp = read_stamp(wav("20240302_060000T.WAV"))
    assert (stamp.at(0), stamp.at(10)) == (datetime(2024, 3, 2, 6), None)


@given(st.binary(max_size=60))
def test_a_broken_note_leaves_the_name_to_tell(wav, junk):
    assert read_stamp(add_chunk(wav("20240302_060000.wav"), b"guan", junk)).start == datetime(2024, 3, 2, 6)
