"""Generated sound for the tests."""

import csv
import json
import sys

import av
import numpy as np
import soundfile

from hearabouts.audio.chunks import read_chunks

RATE = 16_000
KINDS = ("chirp", "hiss", "hum")
COMMAND = [sys.executable, "-m", "hearabouts"]
RECIPE = """
epochs = 8
rate = 3e-3
min_steps = 6
validation_share = 0.25
keep_checkpoints = 2
calibrate = true
gain_db = 3

[members.vgg]
network = "vgg12"
options = { width = 0.06 }
masks = 1
mask_share = 0.1

[members.acl]
network = "aclnet"
options = { width = 0.25 }
mixup_alpha = 0.1
noise_db = [30, 60]
"""
FROZEN = """
frozen = true
rule = "log"
balance = true
calibrate = true
views = 1
device_share = 1.0
speed = 0.05
network = "resnet50"
[members.one]
options = { width = 0.125, bands = 64 }
[members.two]
options = { width = 0.06, bands = 64 }
"""
ONE_MEMBER = ("members=vgg", "faster_forms=false")


def sound(kind, seconds=1.5, seed=0, rate=RATE):
    rng = np.random.default_rng([seed, *kind.encode()])
    time = np.arange(round(seconds * rate)) / rate
    vary = rng.uniform(0.85, 1.15)
    signal = {
        "hum": lambda: sum(np.sin(2 * np.pi * 150 * vary * k * time) / k for k in (1, 2, 3)),
        "chirp": lambda: np.sin(2 * np.pi * 2500 * vary * time + 80 * np.sin(2 * np.pi * 6 * time)),
        "hiss": lambda: rng.normal(size=len(time)),
        "clicks": lambda: 4.0 * (time * 9 * vary % 1 < 0.004),
    }[kind]()
    return (rng.uniform(0.05, 0.2) * (signal + 0.02 * rng.normal(size=len(time)))).astype(np.float32)


def write(path, samples, rate=RATE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, **options)
    return path


def write_classes(root, kinds=KINDS, sites=8, takes=3, seed=0):
    for kind in kinds:
        for site in range(sites):
            for take in range(takes):
                write(
                    root / kind / f"site{seed}-{site}" / f"{take}.wav", sound(kind, seed=1000 * seed + 10 * site + take)
                )
    return root


def write_table(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


def encode(path, samples, rate, codec, container=None, video=False, options=None):
    """Write mono sound through FFmpeg."""
    with av.open(str(path), "w", format=container, options=options) as out:
        if video:
            pictures = out.add_stream("mpeg4", rate=5, width=32, height=32)
        stream = out.add_stream(codec, rate=rate, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
        frame.sample_rate, frame.pts = rate, 0
        if video:
            out.mux([*pictures.encode(av.VideoFrame(32, 32, "yuv420p")), *pictures.encode(None)])
        out.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def add_chunk(path, name, content):
    data = path.read_bytes() + name + len(content).to_bytes(4, "little") + content + b"\0" * (len(content) % 2)
    path.write_bytes(data[:4] + (len(data) - 8).to_bytes(4, "little") + data[8:])
    return path


def read(path):
    return np.concatenate([chunk.samples for chunk in read_chunks(path, RATE)])


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def values(prediction):
    return np.array(list(prediction.scores.values()))
