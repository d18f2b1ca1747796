"""Damage never moves later sound to an earlier time, a cut is remarked on, and intact files get no remark."""

import re

import av
import numpy as np
import pytest
from sounds import encode, sound, write

from hearabouts.audio.decode import native_blocks
from hearabouts.errors import AudioError

RATE, SECONDS = 48_000, 6
FROM_LIBSNDFILE = {
    "a.wav": {},
    "rf64.wav": {"format": "RF64"},
    "big.wav": {"endian": "BIG"},
    "a.aiff": {},
    "a.w64": {},
    "a.au": {},
    "a.caf": {},
    "a.flac": {},
    "vorbis.ogg": {},
    "opus.ogg": {"subtype": "OPUS"},
    "variable.mp3": {},
}
FROM_FFMPEG = {
    "a.mp3": {"codec": "libmp3lame"},
    "no-xing.mp3": {"codec": "libmp3lame", "options": {"write_xing": "0"}},
    "mp3.wav": {"codec": "libmp3lame"},
    "a.aac": {"codec": "aac"},
    "a.m4a": {"codec": "aac", "options": {"movflags": "faststart"}},
    "a.webm": {"codec": "libopus"},
    "video.mkv": {"codec": "aac", "video": True},
    "flac.mka": {"codec": "flac"},
    "flac.oga": {"codec": "flac"},
}
ALL = [*FROM_LIBSNDFILE, *FROM_FFMPEG]
COMPRESSED = ALL[ALL.index("a.flac") :]


@pytest.fixture(scope="module")
def intact(tmp_path_factory):
    """The bytes of the same noise in each format."""
    folder, noise = tmp_path_factory.mktemp("intact"), sound("hiss", SECONDS, rate=RATE)
    paths = [write(folder / name, noise, RATE, **options) for name, options in FROM_LIBSNDFILE.items()]
    paths += [encode(folder / name, noise, RATE, **options) for name, options in FROM_FFMPEG.items()]
    return {path.name: path.read_bytes() for path in paths}


@pytest.fixture
def decode(tmp_path):
    """Give the samples of a file with these bytes, and the notes on it."""

    def decode(data):
        (tmp_path / "file").write_bytes(data)
        notes = []
        return np.concatenate([block[:, 0] for block, _ in native_blocks(tmp_path / "file", note=notes.append)]), notes

    return decode


def zeroed(data, fraction, size):
    start = round(fraction * len(data))
    return data[:start] + bytes(size) + data[start + size :]


@pytest.mark.parametrize("name", ALL)
def test_an_intact_file_gets_no_note(intact, decode, name):
    samples, notes = decode(intact[name])
    assert (len(samples) / RATE, notes) == (pytest.approx(SECONDS, abs=0.06), [])


@pytest.mark.parametrize("name", COMPRESSED)
@pytest.mark.parametrize("size", [512, 4096])
def test_zeroed_bytes_are_an_error_that_names_the_place(intact, decode, name, size):
    for fraction in (0.3, 0.43, 0.55):
        with pytest.raises(AudioError, match="damaged: sound is missing after") as caught:
            decode(zeroed(intact[name], fraction, size))
        place_s = float(re.search(r"after ([\d.]+) s", str(caught.value))[1])
        assert -1.3 < place_s - fraction * SECONDS < 0.3  # an Ogg page holds a second


def test_an_ogg_page_that_is_left_out_is_an_error(intact, decode):
    pages = intact["opus.ogg"].split(b"OggS")
    with pytest.raises(AudioError, match=r"missing after 2\.0 s"):
        decode(b"OggS".join(pages[:5] + pages[6:]))


@pytest.mark.parametrize("name", ALL)
def test_a_file_that_is_cut_short_gives_what_is_there_with_a_note(intact, decode, name):
    samples, notes = decode(intact[name][: len(intact[name]) * 6 // 10 + 1])
    assert len(notes) == 1 and "cut short" in notes[0]
    assert 0.45 < len(samples) / RATE / SECONDS < 0.65
    common = len(samples) - 2 * 1152  # the last frame may be incomplete
    np.testing.assert_allclose(samples[:common], decode(intact[name])[0][:common], atol=1e-4)


def test_a_long_flac_that_is_cut_short_gives_each_sample_once(tmp_path, decode):
    whole = np.random.default_rng(0).integers(-999, 999, 700_000, np.int16)
    data = write(tmp_path / "a.flac", whole).read_bytes()
    samples, notes = decode(data[: len(data) * 9 // 10])
    assert len(samples) > 620_000 and "cut short" in notes[0]
    np.testing.assert_array_equal(samples, whole[: len(samples)] / 32768)


def test_an_mp3_that_is_cut_between_frames_is_known_by_its_xing_header(intact, decode):
    data = intact["a.mp3"]
    assert "cut short" in decode(data[: data.index(b"\xff\xfb", len(data) // 2)])[1][0]


def test_without_a_receiver_the_note_is_logged_with_the_name(intact, tmp_path, caplog):
    (tmp_path / "a.wav").write_bytes(intact["a.wav"][:5000])
    list(native_blocks(tmp_path / "a.wav", "dawn.wav"))
    assert caplog.messages == ["dawn.wav: the file is cut short, so the end of its sound is missing"]


@pytest.mark.parametrize("name", ["a.mp3", "a.aac", "a.flac", "vorbis.ogg"])
def test_a_tag_at_the_end_is_no_damage(intact, decode, name):
    samples, notes = decode(intact[name] + b"TAG" + b" " * 125)
    assert (len(samples) / RATE, notes) == (pytest.approx(SECONDS, abs=0.06), [])


def test_a_cover_picture_between_joined_mp3_files_is_no_damage(intact, decode):
    picture = np.random.default_rng(0).bytes(1 << 14)
    tags = b"TAG" + b" " * 125 + b"ID3\x03\0\0" + bytes([0, 1, 0, 0]) + picture
    samples, notes = decode(intact["a.mp3"] + tags + intact["a.mp3"])
    assert (len(samples) / RATE, notes) == (pytest.approx(2 * SECONDS, abs=0.2), [])


def test_an_mp3_may_start_in_the_middle_of_a_frame(intact, decode):
    samples, notes = decode(intact["no-xing.mp3"][1000:])
    assert (len(samples) / RATE, notes) == (pytest.approx(SECONDS, abs=0.2), [])


def test_a_gap_that_the_recorder_left_gets_a_note(decode, tmp_path):
    frame = av.AudioFrame.from_ndarray(sound("hiss", 4, rate=RATE)[None], format="flt", layout="mono")
    frame.sample_rate, frame.pts = RATE, 0
    with av.open(str(tmp_path / "gap.webm"), "w") as out:
        packets = out.add_stream("libopus", rate=RATE, layout="mono").encode(frame)
        out.mux([packet for packet in packets if not 2 <= packet.pts / RATE < 2.4])
    (note,) = decode((tmp_path / "gap.webm").read_bytes())[1]
    assert "gaps from 2.0 s on" in note and "0.40 s too early" in note
