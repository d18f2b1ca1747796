import numpy as np
import pytest
from sounds import sound, write

import hearabouts
from hearabouts.data.audio_cache import decode_clips
from hearabouts.data.clips import Clip
from hearabouts.data.formats.layouts import read_dataset
from hearabouts.data.problems import audio_problems


def tone(hertz, rate, seconds=1):
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(seconds * rate) / rate)


def test_an_edited_file_is_decoded_again(tmp_path):
    for kind in ("hum", "hiss"):
        write(tmp_path / "x" / "a.wav", sound(kind), subtype="FLOAT")
        np.testing.assert_array_equal(decode_clips(read_dataset(tmp_path).clips).sounds[0].read(), sound(kind))


@pytest.mark.parametrize("kept", [slice(0), slice(3), slice(40_000), slice(-1), slice(400, None)])
def test_an_empty_or_cut_cache_file_is_rebuilt(tmp_path, kept):
    clips = [Clip(write(tmp_path / "a.wav", sound("hum"), subtype="FLOAT"), "a.wav", ("hum",))]
    (before,) = decode_clips(clips).sounds
    before.file.write_bytes(before.file.read_bytes()[kept])
    (after,) = decode_clips(clips).sounds
    assert after == before
    np.testing.assert_array_equal(after.read(), sound("hum"))


def test_fingerprints_are_equal_at_every_model_rate(tmp_path):
    path = write(tmp_path / "a.wav", sound("chirp", 2, rate=44_100), 44_100)
    clips = [Clip(path, "a.wav", ("x",)), Clip(path, "a.wav", ("x",), span=(0.5, 1.5))]
    decoded = {rate: decode_clips(clips, rate).sounds for rate in (8_000, 16_000, 32_000, 44_100, 48_000)}
    assert all([each.size for each in sounds] == [2 * rate, rate] for rate, sounds in decoded.items())
    ((whole, segment),) = {tuple(each.excerpts for each in sounds) for sounds in decoded.values()}
    assert whole != segment


@pytest.mark.parametrize(
    ("hertz", "advice"),
    [(12_000, "--set sample_rate=32000"), (20_000, "--set sample_rate=48000,"), (40_000, "time expansion")],
)
def test_energy_above_the_models_band_gets_the_setting_that_reaches_it(tmp_path, hertz, advice):
    write(tmp_path / "cricket/x.wav", tone(hertz, 96_000), 96_000)
    write(tmp_path / "dove/x.wav", tone(500, 96_000), 96_000)
    (note,) = [problem for problem in hearabouts.inspect(tmp_path).problems if "energy" in problem]
    assert "In cricket, 100 % of the energy lies above 8 kHz" in note and advice in note


def test_there_is_no_note_on_energy_at_a_rate_that_keeps_it(tmp_path):
    write(tmp_path / "cricket/x.wav", tone(12_000, 48_000), 48_000)
    assert audio_problems(decode_clips(read_dataset(tmp_path).clips, 32_000)) == []
