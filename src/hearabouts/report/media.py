"""A clip's spectrogram and sound, small enough to stand inside the report."""

import base64
import io

import numpy as np
import soundfile

from hearabouts.audio import SAMPLE_RATE
from hearabouts.audio.spectrogram import Spectrogram
from hearabouts.data.cache import Sound

_LONGEST_S = 10


def picture_and_sound(sound: Sound) -> tuple[str, str]:
    """Data URLs of the clip's first seconds. The sound is brought to one level, so that none is lost or startles."""
    samples = sound.read(0, _LONGEST_S * SAMPLE_RATE)
    picture = Spectrogram(columns=240)
    picture.add(samples := samples * (0.7 / np.abs(samples).max()))
    soundfile.write(buffer := io.BytesIO(), samples, SAMPLE_RATE, format="MP3")
    return picture.data_url(), "data:audio/mpeg;base64," + base64.b64encode(buffer.getvalue()).decode()
