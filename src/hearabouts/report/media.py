"""A clip's spectrogram and audio, small enough to stand inside the report."""

import base64
import io

import numpy as np
import soundfile
import soxr

from hearabouts.audio.spectrogram import Spectrogram
from hearabouts.data.sounds import Sound

_LONGEST_S = 10
_PEAK = 0.7
_MP3_RATES = (8_000, 11_025, 12_000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000)  # the format has no others


def spectrogram_and_audio(sound: Sound) -> tuple[str, str]:
    """Data URLs of the clip's first seconds. All clips get one peak level, so that none is inaudible or startles."""
    samples = sound.read(0, _LONGEST_S * sound.sample_rate)
    samples = samples * (_PEAK / np.abs(samples).max())
    spectrogram = Spectrogram(columns=240)
    spectrogram.add(samples)
    rate = min(rate for rate in _MP3_RATES if rate >= sound.sample_rate)
    mp3 = io.BytesIO()
    soundfile.write(mp3, soxr.resample(samples, sound.sample_rate, rate), rate, format="MP3")
    return spectrogram.data_url(), "data:audio/mpeg;base64," + base64.b64encode(mp3.getvalue()).decode()
