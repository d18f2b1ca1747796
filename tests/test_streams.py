import gc
import io
import itertools
import json
import os
import signal
import struct
import subprocess
import sys
import tempfile
import threading
import tracemalloc
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from sounds import COMMAND, RATE, encode, lines, sound, values, write
from soundscape import EVENTS, assert_found, soundscape, stored_detector

import hearabouts
from hearabouts.audio import wav_stream
from hearabouts.audio.chunks import Segmenter, Sliding, SlidingSegmenter, cut
from hearabouts.errors import AudioError, UsageError

posix_only = pytest.mark.skipif(os.name != "posix", reason="it needs FIFOs and signals")
ARECORD, FFMPEG, SOX = 0x8000_0000, 0xFFFF_FFFF, 0x7FFF_F000  # the lengths that they write into a pipe


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return hearabouts.load(stored_detector(tmp_path_factory.mktemp("detector") / "model"), "float32")


def header(length, rate=RATE, channels=1, width=2, tag=1):
    frame = channels * width
    fields = (b"RIFF", min(length + 36, FFMPEG), b"WAVE", b"fmt ", 16, tag, channels, rate, rate * frame, frame)
    return struct.pack("<4sI4s4sIHHIIHH4sI", *fields, 8 * width, b"data", length)


def pcm(samples):
    return (samples * 2**15).astype("<i2").tobytes()


def decoded(content, step=1000):
    """The samples of a WAV that arrives `step` bytes at a time."""
    file = io.BytesIO(content)
    return np.concatenate([block for block, _ in wav_stream.read(wav_stream.ByteStream(lambda _: file.read(step)))])


def places(results):
    return [(result.start_s, result.end_s, result.label) for result in results]


@contextmanager
def piped(content, stays_open=False):
    """The reading end of a pipe. One that stays open goes quiet after `content`."""
    reading, writing = os.pipe()
    may_close = threading.Event()

    def send():
        with open(writing, "wb") as pipe:  # noqa: PTH123
            pipe.write(content)
            pipe.flush()
            if stays_open:
                may_close.wait()

    sender = threading.Thread(target=send, daemon=True)
    sender.start()
    with open(reading, "rb") as pipe:  # noqa: PTH123
        try:
            yield pipe
        finally:
            may_close.set()


@pytest.fixture
def run_on(run, monkeypatch, model):
    def run_on(content, command, *options):
        with piped(content) as pipe:
            monkeypatch.setattr(sys, "stdin", pipe)
            return run(command, model.path, "-", "--precision", "float32", *options)

    return run_on


def split(samples, sizes):
    edges = np.cumsum(np.resize(sizes, len(samples)))
    return np.split(samples, edges[edges < len(samples)])


BLOCK_SIZES = st.lists(st.integers(20, 5000), min_size=1, max_size=5)


@given(st.integers(1, 8000), st.integers(50, 2000), st.floats(0.1, 1), BLOCK_SIZES)
def test_sliding_windows_cover_the_recording_whatever_its_blocks(size, window, hop_fraction, sizes):
    samples, hop = np.arange(size, dtype=np.float32), round(hop_fraction * window)
    blocks = [(block[:, None], 1000) for block in split(samples, sizes)]
    chunks = list(cut(blocks, SlidingSegmenter(1000, Sliding(window / 1000, hop / 1000))))
    last = max(0, size - window)
    assert [chunk.start for chunk in chunks] == [*range(0, last, hop), last]
    assert all(np.array_equal(chunk.samples, samples[chunk.start : chunk.start + window]) for chunk in chunks)


@given(st.sampled_from([8000, 22_050, 44_100]), st.integers(1, 2), BLOCK_SIZES)
def test_resampled_sliding_windows_do_not_depend_on_the_blocks(rate, channels, sizes):
    samples = np.stack([sound("hiss", 1.3, seed, rate) for seed in range(channels)], axis=1)

    def windows(blocks):
        chunks = cut([(block, rate) for block in blocks], SlidingSegmenter(RATE, Sliding(0.5, 0.125)))
        return np.stack([chunk.samples for chunk in chunks])

    np.testing.assert_allclose(windows(split(samples, sizes)), windows([samples]), atol=1e-6)


@pytest.mark.parametrize("rate", [RATE, 44_100])
@pytest.mark.parametrize(("tail_s", "tail_rows"), [(0, 0), (0.3, 0), (1.5, 1)])
def test_a_live_segment_is_cut_with_its_last_sample_and_a_short_tail_is_left_out(rate, tail_s, tail_rows):
    segmenter = Segmenter(RATE, 2, is_live=True)
    assert [len(chunk.samples) for chunk in segmenter.push((sound("hum", 2, rate=rate)[:, None], rate))] == [2 * RATE]
    assert len(segmenter.push((sound("hum", tail_s, rate=rate)[:, None], rate)) + segmenter.finish()) == tail_rows


@pytest.mark.parametrize("form", ["WAV", "WAVEX", "RF64"])
@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW"])
def test_a_wav_in_a_pipe_has_the_samples_of_its_file(tmp_path, form, subtype):
    samples = np.stack([sound(kind, 0.1) for kind in ("hum", "hiss", "chirp")], axis=1)
    path = write(tmp_path / "a.wav", samples, format=form, subtype=subtype)
    assert np.array_equal(decoded(path.read_bytes(), step=101), soundfile.read(path, dtype="float32")[0])


@pytest.mark.parametrize("length", [0, 1000, ARECORD, FFMPEG, SOX])
def test_a_wrong_length_in_the_header_does_not_end_the_stream(length):
    samples = sound("hum")
    np.testing.assert_allclose(decoded(header(length) + pcm(samples))[:, 0], samples, atol=1e-4)


@pytest.mark.parametrize(("length", "then"), [(FFMPEG, b""), (SOX, b""), (ARECORD, header(ARECORD))])
def test_a_stream_goes_on_in_step_beyond_2_and_4_gib(monkeypatch, length, then):
    monkeypatch.setattr(wav_stream, "_READ_BYTES", 1 << 24)
    monkeypatch.setattr(wav_stream, "_decoded", lambda parts, encoding: parts)
    zeros, rest = bytes(1 << 24), b"\x01\x02" * 500
    arriving = iter([header(length), *[zeros] * (length >> 24), zeros[: length % (1 << 24)] + then + rest, b""])
    assert sum(map(len, wav_stream.read(wav_stream.ByteStream(lambda _: next(arriving, b""))))) == length + len(rest)


@pytest.mark.parametrize("notes", [b"", b"guan" + struct.pack("<I", 999) + b"x" * 1000])
def test_joined_wavs_are_one_stream_and_their_notes_are_not_sound(notes):
    wav = header(3, width=1) + b"\x00\x80\xc0" + b"\0" + notes
    assert decoded(wav + wav)[:, 0].tolist() == [-1, 0, 0.5] * 2


def test_a_pipe_gives_the_events_of_its_file(model, run_on, run, tmp_path):
    path = write(tmp_path / "a.wav", soundscape([*EVENTS, ("chirp", 28, 30)], rate=44_100), 44_100)
    status, out, err = run_on(path.read_bytes(), "detect", "--format", "jsonl")
    expected = [event.to_dict() | {"file": "-", "score": pytest.approx(event.score)} for event in model.detect(path)]
    assert (status, err, len(expected)) == (0, "", 4) and lines(out) == expected


@pytest.mark.parametrize(
    ("codec", "container"),
    [("flac", "flac"), ("libopus", "ogg"), ("libmp3lame", "mp3"), ("aac", "adts"), ("flac", "matroska")],
)
def test_a_compressed_stream_gives_its_events_without_having_ended(model, tmp_path, codec, container):
    content = encode(tmp_path / "a", soundscape(), RATE, codec, container).read_bytes()
    expected = [event for event in model.detect(content) if event.end_s < 26]
    with piped(content[:-1000], stays_open=True) as pipe:
        assert places(itertools.islice(model.detect(pipe), len(expected))) == places(expected) != []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pcm(sound("hum")), "does not start with the header"),
        (b"", "without any data"),
        (header(ARECORD), "no samples"),
        (header(ARECORD)[:30], "PCM or floats"),
        (header(ARECORD, tag=2) + bytes(999), "PCM or floats"),
        (header(ARECORD, rate=5) + bytes(999), "outside the limits"),
        (header(ARECORD, channels=5000) + bytes(20_000), "damaged"),
        (b"OggS" + bytes(999), "damaged, or not audio"),
    ],
    ids=["headerless", "empty", "only a header", "half a header", "ADPCM", "rate", "channels", "ogg"],
)
def test_a_stream_that_cannot_be_read_gets_one_clear_error(run_on, content, message):
    status, out, err = run_on(content, "detect")
    assert (status, out, err.count("\n")) == (1, "", 1) and err.startswith("Error: standard input") and message in err


@pytest.mark.parametrize(
    "options", [("--resume", "-o", "a.csv"), ("--plot", "a.png"), ("--clips", "a"), ("--cluster", "127.0.0.1:1")]
)
def test_options_that_would_read_a_pipe_again_are_refused(run_on, options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, _, err = run_on(b"", "detect", *options)
    assert status == 2 and "pipe" in err and not list(tmp_path.iterdir())


@posix_only
def test_a_fifo_is_read_where_it_is_named_but_not_in_a_folder(model, run, tmp_path):
    fifo, out = tmp_path / "fifo.wav", tmp_path / "out.jsonl"
    os.mkfifo(fifo)
    write(tmp_path / "a.wav", sound("hiss"))
    threading.Thread(target=fifo.write_bytes, args=[header(SOX) + pcm(sound("hum", 2))], daemon=True).start()
    assert run("predict", model.path, tmp_path, fifo, "--every", 1, "-o", out)[0] == 0
    found = [(Path(row["file"]).name, row["label"]) for row in lines(out.read_text())]
    assert found == [("a.wav", "hiss")] * 2 + [("fifo.wav", "hum")] * 2 and not list(tmp_path.glob("*.partial"))


@contextmanager
def started(*args):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    environment = os.environ | {"PYTHONUNBUFFERED": ""}
    with subprocess.Popen([*COMMAND, *map(str, args), "--format", "jsonl"], env=environment, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def send(process, content):
    process.stdin.write(content)
    process.stdin.flush()


def test_each_prediction_is_printed_while_the_pipe_is_quiet(model):
    with started("predict", model.path, "-", "--every", 1) as process:
        send(process, header(ARECORD))
        for kind in ("hum", "chirp", "hiss"):
            send(process, pcm(sound(kind, 1)))
            assert json.loads(process.stdout.readline())["label"] == kind
        assert process.communicate() == (b"", b"") and process.returncode == 0


@posix_only
def test_an_event_is_printed_within_5_s_of_audio_and_ctrl_c_ends_the_stream_cleanly(model, tmp_path):
    with started("detect", model.path, "-", "--summary", tmp_path / "s.csv") as process:
        # Chirp is still going on when hum is known to have ended.
        send(process, header(ARECORD) + pcm(soundscape([("hum", 2, 5), ("chirp", 5, 10)], 10)))
        assert json.loads(process.stdout.readline())["label"] == "hum"
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0 and process.stderr.read() == b""
        assert [row["label"] for row in lines(process.stdout.read())] == ["chirp"]
    assert "total,,chirp,1," in (tmp_path / "s.csv").read_text()


@pytest.mark.parametrize("block_s", [0.013, 0.5, 100])
def test_blocks_of_samples_give_the_events_of_the_whole(model, block_s):
    samples = soundscape([*EVENTS, ("chirp", 28, 30)], rate=22_050)
    found = list(model.stream(22_050).results(split(samples, [round(block_s * 22_050)])))
    assert len(found) == 4 and places(found) == places(model.detect(samples, 22_050))


def test_push_gives_each_event_within_5_s_of_its_end_though_the_buffer_is_reused(model):
    stream, buffer, found = model.stream(RATE), np.zeros(RATE // 4, np.float32), []
    for count, block in enumerate(split(soundscape(), [len(buffer)]), 1):
        buffer[:] = block
        for event in stream.push(buffer):
            assert count / 4 - event.end_s <= 5
            found.append(event.to_dict())
    assert_found(found)
    assert stream.push(buffer[:0]) == stream.finish() == []
    with pytest.raises(UsageError, match="finished"):
        stream.push(buffer)


@pytest.mark.parametrize(("every_s", "seconds"), [(2, 9), (100, 130)])
def test_blocks_of_samples_give_the_predictions_of_the_whole(model, every_s, seconds):
    samples = soundscape(EVENTS[:1], seconds)
    found = list(model.stream(RATE, every_s=every_s).results(split(samples, [7000])))
    expected = list(model.timeline(samples, every_s, RATE))
    assert places(found) == places(expected)
    np.testing.assert_allclose(list(map(values, found)), list(map(values, expected)), atol=1e-4)


@pytest.mark.parametrize("options", [{"min_score": 0.5}, {"every_s": 1, "only": "hum"}, {"every_s": 0}])
def test_a_stream_refuses_options_that_do_not_fit(model, options):
    with pytest.raises(UsageError):
        model.stream(RATE, **options)


def test_a_streams_memory_does_not_grow(model):
    stream, block = model.stream(RATE), soundscape()

    def memory_after(blocks):
        for _ in range(blocks):
            stream.push(block)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        assert -memory_after(2) + memory_after(6) < 50_000
    finally:
        tracemalloc.stop()


def test_bytes_and_file_objects_give_what_their_path_gives(model, tmp_path, monkeypatch):
    path = encode(tmp_path / "a.m4a", soundscape(), RATE, "aac")  # its index is at its end
    monkeypatch.setattr(tempfile, "tempdir", tempfile.mkdtemp(dir=tmp_path))
    content = path.read_bytes()
    with path.open("rb") as file:
        assert model.predict(file) == model.predict(path)
    assert model.predict(content).scores == model.predict(path).scores and model.predict(content).file is None
    assert np.array_equal(model.embed(bytearray(content)), model.embed(path))
    assert places(model.timeline(io.BytesIO(content), 5)) == places(model.timeline(path, 5))
    assert places(model.detect(content)) == places(model.detect(path)) != []
    gc.collect()
    assert not list(Path(tempfile.tempdir).iterdir())


def test_wrong_bytes_and_file_objects_get_a_clear_error(model):
    with pytest.raises(AudioError, match="The audio: it is damaged, or not audio"):
        model.predict(b"no sound at all")
    with pytest.raises(UsageError, match="its own sample rate"):
        model.predict(pcm(sound("hum")), RATE)
    with pytest.raises(UsageError, match="reading bytes"):
        model.predict(io.StringIO("text"))
