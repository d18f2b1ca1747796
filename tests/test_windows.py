import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sounds import RATE

from hearabouts.audio.pieces import PIECE, pieces, spans
from hearabouts.audio.resample import resample
from hearabouts.audio.spectrogram import Spectrogram, height_of
from hearabouts.audio.windows import split_windows, trim


def ramp(size):
    return np.arange(1, size + 1, dtype=np.float32)


def blocks(samples, size):
    return [samples[at : at + size, None] for at in range(0, len(samples), size)]


@given(st.integers(1, 2000), st.integers(1, 100), st.integers(0, 300))
def test_windows_have_allowed_lengths_and_every_sample_votes_once(size, shortest, more):
    longest = shortest + more
    windows = split_windows(ramp(size), shortest, longest)
    assert all(shortest <= len(window) <= longest and window.min() >= 1 for window, _ in windows)
    assert 0 <= size - sum(vote for _, vote in windows) <= 0.02 * longest
    assert len(set(np.concatenate([window for window, _ in windows]))) >= size - 0.02 * longest - 1e-9


def test_short_sound_is_repeated():
    ((window, vote),) = split_windows(ramp(3), 8, 8)
    assert (window.tolist(), vote) == ([1, 2, 3, 1, 2, 3, 1, 2], 3)


def test_the_tail_is_heard_in_a_window_that_reaches_back():
    windows = split_windows(ramp(10), 4, 4)
    assert [(window[0], vote) for window, vote in windows] == [(1, 4), (5, 4), (7, 2)]


def test_silence_is_trimmed_and_does_not_vote():
    padded = np.concatenate([np.zeros(7), ramp(4), np.full(4, 2e-34), ramp(4), np.zeros(9)]).astype(np.float32)
    assert [window.tolist() for window, _ in split_windows(trim(padded), 4, 4)] == [[1, 2, 3, 4]] * 2


@given(st.integers(1, 200 * RATE), st.none() | st.floats(0.3, 130), st.integers(20_000, 900_000))
def test_pieces_hold_every_sample_once_and_stretches_end_on_time(size, every, block):
    found = list(pieces(blocks(ramp(size), block), every))
    np.testing.assert_array_equal(np.concatenate([piece.samples for piece in found]), ramp(size))
    assert all(piece.samples[0] == piece.start + 1 and len(piece.samples) < 1.6 * PIECE for piece in found)
    ends = [piece.start + len(piece.samples) for piece in found if piece.last]
    assert ends[-1] == size
    assert ends[:-1] == [round(k * every * RATE) for k in range(1, len(ends))]
    assert every or len(ends) == 1


@given(st.sampled_from([8000, 22_050, 44_100]), st.sampled_from([0.05, 0.1, 0.333, 1]), st.integers(500, 50_000))
def test_resampling_stretch_by_stretch_loses_no_time(rate, every, block):
    found = resample(((part, rate) for part in blocks(ramp(3 * rate), block)), every)
    assert sum(map(len, found)) == 3 * RATE


def test_two_milliseconds_more_make_no_stretch_of_their_own():
    assert [len(p.samples) for p in pieces(blocks(ramp(20 * RATE + 32), RATE), 10)] == [10 * RATE, 10 * RATE + 32]


@given(st.lists(st.tuples(st.integers(0, 5000), st.integers(1, 3000)), max_size=6), st.integers(50, 6000))
def test_spans_are_the_same_as_slices(wanted, block):
    found = dict(spans(blocks(ramp(4000), block), [(start / RATE, (start + size) / RATE) for start, size in wanted]))
    for index, (start, size) in enumerate(wanted):
        assert [value for part in found[index] for value in part[:, 0]] == ramp(4000)[start : start + size].tolist()


def test_a_spectrogram_keeps_time_and_pitch_in_place_as_it_grows():
    time = np.arange(100 * RATE) / RATE
    samples = np.sin(2 * np.pi * np.where(time < 75, 500, 4000) * time).astype(np.float32)
    picture = Spectrogram(columns=100)
    for part in np.array_split(samples, 37):
        picture.add(part)
    heights = 1 - picture.pixels().sum(2).argmax(0) / 128
    assert 100 <= len(heights) <= 200
    assert abs(np.mean(np.abs(heights - height_of(500)) < 0.03) - 0.75) < 0.03
    assert abs(heights[-1] - height_of(4000)) < 0.03
