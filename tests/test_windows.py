import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sounds import RATE, sound

from hearabouts.audio.chunks import CHUNK_S, Segmenter, cut, cut_spans, to_mono
from hearabouts.audio.spectrogram import Spectrogram, height_of
from hearabouts.audio.windows import WindowRange, split_windows, trim_silence

MODEL_RATES = (8000, 16_000, 22_050, 32_000, 48_000)


def ramp(size):
    return np.arange(1, size + 1, dtype=np.float32)


def blocks(samples, size, rate=RATE):
    return [(samples[at : at + size, None], rate) for at in range(0, len(samples), size)]


@given(st.integers(1, 2000), st.integers(1, 100), st.integers(0, 300))
def test_windows_have_allowed_lengths_and_every_sample_counts_once(size, shortest, more):
    longest = shortest + more
    windows = split_windows(ramp(size), WindowRange(shortest, longest))
    assert all(shortest <= len(window) <= longest and window.min() >= 1 for window, _ in windows)
    assert 0 <= size - sum(weight for _, weight in windows) <= 0.02 * longest
    assert len(set(np.concatenate([window for window, _ in windows]))) >= size - 0.02 * longest - 1e-9


def test_short_sound_is_repeated():
    ((window, weight),) = split_windows(ramp(3), WindowRange(8, 8))
    assert (window.tolist(), weight) == ([1, 2, 3, 1, 2, 3, 1, 2], 3)


def test_the_tail_is_covered_by_a_window_that_reaches_back():
    windows = split_windows(ramp(10), WindowRange(4, 4))
    assert [(window[0], weight) for window, weight in windows] == [(1, 4), (5, 4), (7, 2)]


def test_silence_is_trimmed_and_has_no_weight():
    padded = np.concatenate([np.zeros(7), ramp(4), np.full(4, 2e-34), ramp(4), np.zeros(9)]).astype(np.float32)
    windows = split_windows(trim_silence(padded), WindowRange(4, 4))
    assert [window.tolist() for window, _ in windows] == [[1, 2, 3, 4]] * 2


@given(st.sampled_from(MODEL_RATES), st.floats(0.001, 200), st.none() | st.floats(0.3, 130), st.floats(1, 50))
def test_chunks_hold_every_sample_once_and_segments_end_on_time(rate, seconds, segment_s, block_s):
    samples = ramp(round(seconds * rate))
    chunks = list(cut(blocks(samples, round(block_s * rate), rate), Segmenter(rate, segment_s)))
    assert np.array_equal(np.concatenate([chunk.samples for chunk in chunks]), samples)
    assert all(chunk.samples[0] == chunk.start + 1 and len(chunk.samples) < 1.6 * CHUNK_S * rate for chunk in chunks)
    ends = [chunk.start + len(chunk.samples) for chunk in chunks if chunk.ends_segment]
    assert ends[-1] == len(samples)
    assert ends[:-1] == [round(k * segment_s * rate) for k in range(1, len(ends))]
    assert segment_s or len(ends) == 1


@given(
    st.sampled_from([8000, 22_050, 44_100]),
    st.sampled_from(MODEL_RATES),
    st.sampled_from([0.05, 0.1, 0.333, 1]),
    st.integers(500, 50_000),
)
def test_resampling_segment_by_segment_loses_no_time(file_rate, model_rate, segment_s, block):
    chunks = cut(blocks(ramp(3 * file_rate), block, file_rate), Segmenter(model_rate, segment_s))
    assert sum(len(chunk.samples) for chunk in chunks) == 3 * model_rate


@pytest.mark.parametrize("rate", MODEL_RATES)
def test_a_segment_gives_the_samples_that_it_would_as_a_file(rate):
    samples = sound("hiss", 3, rate=44_100)
    chunks = cut(blocks(samples, 10_000, 44_100), Segmenter(rate, 1))
    for chunk, second in zip(chunks, samples.reshape(3, -1), strict=True):
        np.testing.assert_array_equal(chunk.samples, to_mono(blocks(second, 44_100, 44_100), rate))


@pytest.mark.parametrize("rate", MODEL_RATES)
@pytest.mark.parametrize(("seconds", "lengths_s"), [(20.02, [10, 10.02]), (21, [10, 10, 1])])
def test_a_tail_under_a_second_makes_no_segment_of_its_own(rate, seconds, lengths_s):
    chunks = cut(blocks(ramp(round(seconds * rate)), rate, rate), Segmenter(rate, 10))
    assert [len(chunk.samples) / rate for chunk in chunks] == pytest.approx(lengths_s)


@given(st.lists(st.tuples(st.integers(0, 5000), st.integers(1, 3000)), max_size=6), st.integers(50, 6000))
def test_spans_are_the_same_as_slices(wanted, block):
    spans = [(start / RATE, (start + size) / RATE) for start, size in wanted]
    found = dict(cut_spans(blocks(ramp(4000), block), spans))
    for index, (start, size) in enumerate(wanted):
        values = [value for part, _ in found.get(index, []) for value in part[:, 0]]
        assert values == ramp(4000)[start : start + size].tolist()


def test_a_spectrogram_keeps_time_and_pitch_in_place_as_it_grows():
    time = np.arange(100 * RATE) / RATE
    samples = np.sin(2 * np.pi * np.where(time < 75, 500, 4000) * time).astype(np.float32)
    spectrogram = Spectrogram(columns=100)
    for part in np.array_split(samples, 37):
        spectrogram.add(part)
    heights = 1 - spectrogram.pixels().sum(2).argmax(0) / 128
    assert 100 <= len(heights) <= 200
    assert abs(np.mean(np.abs(heights - height_of(500, RATE)) < 0.03) - 0.75) < 0.03
    assert abs(heights[-1] - height_of(4000, RATE)) < 0.03
