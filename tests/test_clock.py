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


def info(**fields):
    return b"INFO" + b"".join(k.encode() + len(v).to_bytes(4, "little") + v.encode() for k, v in fields.items())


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
    comment = f"Recorded at 23:59:30 02/03/2024 ({zone}) by AudioMoth 24A04F085FDF2793 at medium gain"
    stamp = read_stamp(add_chunk(wav(), b"LIST", info(ICMT=comment)))
    assert stamp.at(45).isoformat() == f"2024-03-03T00:00:15{offset}"
    assert stamp.recorder == "24A04F085FDF2793"


@pytest.mark.parametrize(
    ("name", "time", "recorder"),
    [
        ("20230917T214530", "21:45:30", ""),
        ("pond-20230917-214530", "21:45:30", "pond"),
        ("2023-09-17_21-45-30", "21:45:30", ""),
        ("Recording 2023-09-17 21.45.30", "21:45:30", "Recording"),
        ("2023-09-17_21h45m30s", "21:45:30", ""),
        ("20230917214530", "21:45:30", ""),
        ("SM3__0__20230917$214530", "21:45:30", "SM3"),
        ("pond_20230917_214530Z", "21:45:30+00:00", "pond"),
        ("20230917T214530+0930_REC", "21:45:30+09:30", ""),
        ("20230917T214530.25-0300", "21:45:30.250000-03:00", ""),
        ("pond_20230917_214530_070", "21:45:30.070000", "pond"),
        ("20230917_214530_SYNC", "21:45:30", ""),
        ("20230917_214530_Zone4", "21:45:30", ""),
        ("20230917_214530_Dusk [-27.3866 152.8761]", "21:45:30", ""),
        ("20230917_214530.6507A312", "21:45:30", ""),
        ("S20230917T214530.5+1000_E20230917T224530.5+1000", "21:45:30.500000+10:00", ""),
        ("67416073.230917214530", "21:45:30", "67416073"),
    ],
)
def test_the_usual_recorders_names_give_their_time(wav, name, time, recorder):
    stamp = read_stamp(wav(f"{name}.wav"))
    assert (stamp.at(0).isoformat(), stamp.recorder) == (f"2023-09-17T{time}", recorder)


@pytest.mark.parametrize(
    "name",
    [
        "park.wav",
        "20241345_250000.wav",
        "12345678_123456.wav",
        "5E9089F0.WAV",
        "20240101.wav",
        "170923_214530.wav",
        "120230917214530.wav",
        "2023-09-17 09.45.30 PM.wav",
        "20230917_214530-02.wav",
        "20230917_214530_0004.wav",
        "20230917_214530_part2.wav",
        "0.91_1_20230917_214530_120.0s_123.0s.wav",
        "20230917_214530_owl_45s.wav",
        "20230917_214530_owl_20230917_215012.wav",
    ],
)
def test_no_time_is_invented(wav, name):
    assert read_stamp(wav(name)) is None


def test_a_triggered_recording_has_a_time_only_at_its_start(wav):
    stamp = read_stamp(wav("20240302_060000T.WAV"))
    assert (stamp.at(0), stamp.at(10)) == (datetime(2024, 3, 2, 6), None)


@given(st.binary(max_size=60))
def test_a_broken_note_leaves_the_name_to_tell(wav, junk):
    assert read_stamp(add_chunk(wav("20240302_060000.wav"), b"guan", junk)).start == datetime(2024, 3, 2, 6)


@pytest.mark.parametrize(
    ("name", "setting", "is_continuous"),
    [
        ("060000T.WAV", "", False),
        ("owl.wav", "Amplitude threshold was 5%.", False),
        ("20240302_060000.WAV", "Amplitude threshold was 5%.", True),
        ("060000.WAV", "", True),
    ],
)
def test_a_triggered_recording_is_known_under_any_name_until_it_is_expanded(wav, name, setting, is_continuous):
    comment = f"Recorded at 06:00:00 02/03/2024 (UTC) by AudioMoth 24A04F085FDF2793. {setting}"
    stamp = read_stamp(add_chunk(wav(name), b"LIST", info(ICMT=comment)))
    assert stamp.at(0).hour == 6
    assert (stamp.at(10) is not None) == is_continuous


def test_a_part_of_an_audiomoth_file_has_its_own_time_and_the_serial_number(wav):
    fields = info(ICMT="Expanded from 20240302_060000T.WAV as file 3 of 4.", IART="AudioMoth 24A04F085FDF2793")
    guano = b"Timestamp: 2024-03-02T06:00:00+01:00\nOriginal Filename: 20240302_060000T.WAV"
    path = add_chunk(add_chunk(wav("20240302_060211_250.WAV"), b"LIST", fields), b"guan", guano)
    stamp = read_stamp(path)
    assert (stamp.at(1).isoformat(), stamp.recorder) == ("2024-03-02T06:02:12.250000+01:00", "24A04F085FDF2793")
    assert read_stamp(path, called="owl.wav") is None


def test_guano_may_give_its_offset_with_one_digit(wav):
    stamp = read_stamp(add_chunk(wav(), b"guan", b"Timestamp: 2024-03-02 06:00:00-5:00"))
    assert stamp.start.isoformat() == "2024-03-02T06:00:00-05:00"


@pytest.mark.parametrize(
    ("fields", "real_s"),
    [
        ("TE: 10", 2),
        ("TE: 10\nSamplerate: 160000", 2),
        ("TE: 1", 20),
        ("TE:", 20),
        ("TE: 10\nSamplerate: 16000", None),
        ("TE: 0", None),
        ("TE: ten", None),
    ],
)
def test_time_expansion_slows_the_clock_and_an_unclear_one_stops_it(wav, fields, real_s):
    stamp = read_stamp(add_chunk(wav(), b"guan", f"Timestamp: 2024-03-02T06:00:00\n{fields}".encode()))
    assert stamp.at(0) == datetime(2024, 3, 2, 6)
    assert stamp.at(20) == (real_s and datetime(2024, 3, 2, 6, 0, real_s))


def test_an_unset_clock_gives_a_note_and_no_time(wav, caplog):
    stamp = read_stamp(wav("19700103_000012.WAV"), "card/19700103_000012.WAV")
    assert (stamp.at(0), stamp.clock_was_set) == (None, False)
    (warning,) = caplog.messages
    assert warning.startswith("card/19700103_000012.WAV: its recorder's clock was not set")


def test_a_clock_that_may_have_been_reset_gives_a_note(wav):
    notes = []
    assert read_stamp(wav("SM2_20000101_000553.wav"), note=notes.append).at(0) == datetime(2000, 1, 1, 0, 5, 53)
    assert "may not have been set" in notes[0]


def test_a_corrected_name_wins_over_an_unset_clock(wav):
    path = add_chunk(wav("20240302_060000.WAV"), b"LIST", info(ICMT="Recorded at 00:00:12 01/01/1970 (UTC)"))
    assert read_stamp(path).at(0) == datetime(2024, 3, 2, 6)


@pytest.mark.parametrize(("zone", "offset"), [("(-0400)", "-04:00"), ("_UTC+2", "+02:00"), (" (UTC+05:30)", "+05:30")])
def test_a_zone_in_brackets_or_after_utc_is_read(zone, offset, tmp_path):
    path = write(tmp_path / f"20240302_060000{zone.replace(':', '')}.wav", sound("hum"))
    assert read_stamp(path).start.isoformat() == f"2024-03-02T06:00:00{offset}"
