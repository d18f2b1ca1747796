import itertools
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from sounds import RATE, add_chunk, encode, read, sound, write

from hearabouts.audio.arrays import array_blocks
from hearabouts.audio.chunks import to_mono
from hearabouts.audio.clock import read_stamp
from hearabouts.audio.decode import native_blocks, stated_seconds
from hearabouts.audio.files import find_audio, unsupported_reason, walk
from hearabouts.errors import AudioError, UsageError


def tone(rate, seconds=2.0):
    return (0.5 * np.sin(2 * np.pi * 440 * np.arange(round(rate * seconds)) / rate)).astype(np.float32)


def decoded(path):
    """A file's own samples, and the notes on it."""
    notes = []
    return np.concatenate([block for block, _ in native_blocks(path, note=notes.append)]), notes


def assert_is_tone(samples, seconds=2.0):
    assert len(samples) / RATE == pytest.approx(seconds, abs=0.1)
    middle = samples[RATE // 2 : RATE // 2 + RATE]
    assert np.abs(np.fft.rfft(middle)).argmax() == 440
    assert middle.std() == pytest.approx(0.5 / 2**0.5, rel=0.08)


@pytest.mark.parametrize(
    ("name", "form", "subtype"),
    [
        *(("a.wav", "WAV", subtype) for subtype in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW")),
        ("a.WAV", "WAVEX", "PCM_24"),
        ("a.wav", "RF64", "PCM_16"),
        ("a.w64", "W64", "PCM_16"),
        ("a.flac", "FLAC", "PCM_24"),
        ("a.ogg", "OGG", "VORBIS"),
        ("a.opus", "OGG", "OPUS"),
        ("a.mp3", "MP3", "MPEG_LAYER_III"),
        ("a.aiff", "AIFF", "PCM_16"),
        ("really-mp3.wav", "MP3", "MPEG_LAYER_III"),
        ("really-wav.mp3", "WAV", "PCM_16"),
        ("really-wav.raw", "WAV", "PCM_16"),
    ],
)
def test_sound_files_are_read(tmp_path, name, form, subtype):
    assert_is_tone(read(write(tmp_path / name, tone(48_000), 48_000, format=form, subtype=subtype)))


@pytest.mark.parametrize(
    ("form", "subtype", "endian"),
    [
        *((form, "PCM_16", "FILE") for form in ("WAV", "NIST", "IRCAM", "VOC", "PAF", "AVR", "MAT5", "CAF", "FLAC")),
        ("WAV", "PCM_16", "BIG"),
        ("AIFF", "DWVW_16", "FILE"),
        ("CAF", "ALAC_16", "FILE"),
    ],
)
def test_whatever_libsndfile_reads_gives_its_exact_samples(tmp_path, form, subtype, endian):
    whole = np.random.default_rng(0).integers(-3000, 3000, 5000, np.int16)
    samples, notes = decoded(write(tmp_path / "a.wav", whole, format=form, subtype=subtype, endian=endian))
    np.testing.assert_array_equal(samples[:, 0], whole / 32768)
    assert (samples.dtype, notes) == (np.float32, [])


@pytest.mark.parametrize("subtype", ["VORBIS", "OPUS"])
def test_ogg_gives_the_samples_that_stored_models_know_their_clips_by(tmp_path, subtype):
    path = write(tmp_path / "a.ogg", sound("hum"), subtype=subtype)
    np.testing.assert_array_equal(decoded(path)[0][:, 0], soundfile.read(path, dtype="float32")[0])


def test_mp3_inside_a_wav_is_read(tmp_path):
    assert_is_tone(read(encode(tmp_path / "a.wav", tone(48_000), 48_000, "libmp3lame")))


@pytest.mark.parametrize(("extension", "codec"), [("mp3", "libmp3lame"), ("m4a", "aac"), ("webm", "libopus")])
def test_tags_that_are_not_utf8_do_no_harm(tmp_path, extension, codec):
    path = encode(tmp_path / f"a.{extension}", tone(48_000), 48_000, codec)
    assert b"Lavf" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"M\xf6w\xe9"))
    assert_is_tone(read(path))


@pytest.mark.parametrize(("extension", "codec"), [("wav", "pcm_s16le"), ("mp3", "libmp3lame"), ("m4a", "aac")])
def test_a_file_name_need_not_be_utf8(tmp_path, extension, codec):
    path = encode(tmp_path / f"a.{extension}", tone(48_000), 48_000, codec)
    try:
        path = path.rename(tmp_path / os.fsdecode(b"M\xf6we_20240302_060000." + extension.encode()))
    except (OSError, UnicodeError):
        pytest.skip("this file system takes only Unicode names")
    assert find_audio([tmp_path]) == [str(path)]
    assert_is_tone(read(path))
    assert stated_seconds(path) == pytest.approx(2, abs=0.1)
    assert read_stamp(path).start.hour == 6


@pytest.mark.parametrize(
    ("name", "codec", "video"), [("a.m4a", "aac", 0), ("a.webm", "libopus", 0), ("a.mp4", "aac", 1)]
)
def test_phone_memos_and_videos_are_read(tmp_path, name, codec, video):
    assert_is_tone(read(encode(tmp_path / name, tone(48_000), 48_000, codec, video=video)))


@pytest.mark.parametrize(("rate", "channels"), [(8000, 1), (22_050, 2), (44_100, 6), (96_000, 8), (384_000, 1)])
def test_rate_and_channels_do_not_change_the_sound(tmp_path, rate, channels):
    samples = read(write(tmp_path / "a.wav", np.tile(tone(rate)[:, None], channels), rate, subtype="FLOAT"))
    np.testing.assert_allclose(samples[500:-500], tone(RATE)[500:-500], atol=1e-3)


@pytest.mark.parametrize("gains", [(1, -1), (1, 0), (0, 1), (1, -1, 0, 1)])
def test_inverted_and_dead_channels_give_the_sound(tmp_path, gains):
    samples = read(write(tmp_path / "a.wav", tone(RATE)[:, None] * gains, subtype="FLOAT"))
    np.testing.assert_allclose(samples, tone(RATE), atol=1e-6)


@pytest.mark.parametrize("claimed", [0, 1000, 0x7FFFFFFF, 0xFFFFFFFF])
@pytest.mark.parametrize("channels", [1, 8])
def test_an_unfinished_wav_gives_all_its_audio(tmp_path, claimed, channels):
    path = write(tmp_path / "a.wav", np.tile(tone(RATE)[:, None], channels))
    data = bytearray(path.read_bytes())
    data[40:44], data[4:8] = claimed.to_bytes(4, "little"), min(claimed + 36, 0xFFFFFFFF).to_bytes(4, "little")
    path.write_bytes(data)
    np.testing.assert_allclose(read(path), tone(RATE), atol=1e-4)
    assert decoded(path)[1] == []


def test_a_plain_wav_over_4_gb_is_read_past_its_overflowed_length(tmp_path):
    path = write(tmp_path / "a.wav", np.zeros(8 * 48_000), 48_000, subtype="DOUBLE")
    with path.open("r+b") as file:
        file.truncate(path.stat().st_size + (1 << 32))  # sparse, and the header's lengths have wrapped round
    blocks = native_blocks(path)
    assert sum(len(block) for block, _ in itertools.islice(blocks, 20)) > 8 * 48_000


def test_an_rf64_with_a_stale_length_gives_all_its_audio(tmp_path):
    data = bytearray(write(tmp_path / "a.wav", tone(RATE), format="RF64").read_bytes())
    data[28:36] = (1000).to_bytes(8, "little")
    (tmp_path / "a.wav").write_bytes(data)
    np.testing.assert_allclose(read(tmp_path / "a.wav"), tone(RATE), atol=1e-4)


def test_notes_after_the_audio_are_not_taken_for_sound(tmp_path):
    path = add_chunk(write(tmp_path / "a.wav", tone(RATE)), b"guan", b"x" * 999)
    assert len(read(path)) == 2 * RATE


def test_a_flac_of_unknown_length_is_read_whole(tmp_path):
    path = write(tmp_path / "a.flac", tone(RATE))
    data = bytearray(path.read_bytes())
    data[21] &= 0xF0
    data[22:26] = bytes(4)
    path.write_bytes(data)
    np.testing.assert_allclose(read(path), tone(RATE), atol=1e-4)


def test_an_mp3_without_an_index_is_read_whole(tmp_path):
    parts = [
        encode(tmp_path / f"{rate}.mp3", tone(rate), rate, "libmp3lame", options={"write_xing": "0"})
        for rate in (44_100, 16_000)
    ]
    (tmp_path / "joined.mp3").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert len(read(tmp_path / "joined.mp3")) / RATE == pytest.approx(4.1, abs=0.15)


@pytest.mark.parametrize("subtype", ["VORBIS", "OPUS"])
@pytest.mark.parametrize("order", [(0, 1), (0, 0)])
def test_chained_ogg_streams_are_read_whole(tmp_path, subtype, order):
    files = [write(tmp_path / f"{index}.ogg", tone(RATE), subtype=subtype).read_bytes() for index in range(2)]
    parts = [files[index] for index in order]
    (tmp_path / "joined.ogg").write_bytes(b"".join(parts))
    assert len(read(tmp_path / "joined.ogg")) / RATE == pytest.approx(4, abs=0.1)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda path: path.touch(), "empty"),
        (lambda path: path.write_text("not sound\n" * 50), "not audio"),
        (lambda path: write(path, np.zeros(0)), "no samples"),
        (lambda path: write(path, np.array([0.1, np.nan] * 99), subtype="FLOAT"), "NaN"),
        (lambda path: write(path, np.zeros((9, 65))), "65 channels"),
        (lambda path: write(path, np.zeros(9), 2), "2 Hz"),
        (lambda path: path.write_bytes(b"\xff" * 100_000), "not audio"),
        (lambda path: path.write_bytes(b"OggS" * 500), "not audio"),
        (lambda path: None, "no such file"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, make, reason):
    make(tmp_path / "bad.wav")
    with pytest.raises(AudioError, match=f"bad.wav: .*{reason}"):
        read(tmp_path / "bad.wav")


def test_a_file_that_vanishes_gives_an_audio_error(tmp_path):
    for reader in (read, read_stamp):
        with pytest.raises(AudioError, match=r"gone\.wav: [Nn]o such file"):
            reader(tmp_path / "gone.wav")
    assert stated_seconds(tmp_path / "gone.wav") == 0


def test_a_playlist_does_not_lead_to_other_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "private.wav", tone(RATE))
    (tmp_path / "list.wav").write_text("ffconcat version 1.0\nfile private.wav\n")
    with pytest.raises(AudioError, match="not audio"):
        read(tmp_path / "list.wav")


def test_clutter_and_link_loops_are_ignored(tmp_path):
    good = write(tmp_path / "a" / "x.WAV", tone(RATE), format="WAV")
    for name in ("a/._x.wav", "a/.DS_Store", "__MACOSX/a/x.wav", "a/notes.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("clutter")
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    (tmp_path / "a" / "self").symlink_to(tmp_path / "a" / "self")
    assert find_audio([tmp_path]) == [str(good)]


def test_a_folder_that_vanishes_is_named_and_the_others_are_listed(tmp_path):
    first, _, last = (write(tmp_path / name / "x.wav", tone(RATE)) for name in "abc")
    notes = []
    files = walk(tmp_path, notes.append)
    assert next(files) == first
    shutil.rmtree(tmp_path / "b")
    assert list(files) == [last]
    assert notes == [f"The folder {tmp_path / 'b'} cannot be listed, and is passed over: No such file or directory."]


def test_a_tilde_is_the_home_folder_and_other_names_stay_as_typed(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    path = write(tmp_path / "card" / "a.wav", tone(RATE))
    assert find_audio(["~/card", "./card/a.wav"]) == [str(path), "./card/a.wav"]


@pytest.mark.parametrize(
    ("name", "reason"), [("b.W4V", "Song Meter"), ("b.wac", "Song Meter"), ("b.zc", "zero"), ("M7122036.45#", "zero")]
)
def test_a_recording_in_an_unsupported_format_is_named_with_the_reason(tmp_path, caplog, name, reason):
    good = write(tmp_path / "a.wav", tone(RATE))
    (tmp_path / name).write_text("compressed")
    assert find_audio([tmp_path]) == [str(good)]
    (warning,) = caplog.messages
    assert name in warning and reason in warning
    with pytest.raises(AudioError, match=reason):
        read(tmp_path / name)
    assert unsupported_reason(good) is unsupported_reason(Path("notes.txt")) is None


@pytest.mark.parametrize(
    "convert",
    [
        lambda whole: whole,
        lambda whole: whole / 32768,
        lambda whole: whole.T,
        lambda whole: whole.astype(np.int32) << 16,
        lambda whole: pytest.importorskip("torch").tensor(whole.T / 32768, requires_grad=True),
    ],
)
def test_an_array_is_the_same_as_its_file(tmp_path, convert):
    whole = (np.stack([sound(kind, rate=44_100) for kind in ("hum", "chirp")], 1) * 32767).astype(np.int16)
    samples = to_mono(array_blocks(convert(whole), 44_100), RATE)
    np.testing.assert_allclose(samples, read(write(tmp_path / "a.wav", whole, 44_100)), atol=1e-6)


@pytest.mark.parametrize(
    ("array", "rate", "message"),
    [
        (np.zeros(99), None, "sample_rate"),
        (np.zeros((200, 300)), RATE, "ambiguous"),
        (np.zeros((2, 2, 999)), RATE, "ambiguous"),
        (np.zeros(99, np.int64), RATE, "full scale"),
    ],
)
def test_an_unclear_array_is_an_error(array, rate, message):
    with pytest.raises(UsageError, match=message):
        list(array_blocks(array, rate))
