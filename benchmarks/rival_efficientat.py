"""EfficientAT's mn04 as a competent user would run it: soxr to 32 kHz, its makers' front end in torch, the network on
ONNX Runtime in batches of two, and one file on each core.

rival_efficientat.py FOLDER [WINDOW_S HOP_S]
    predicts every 5 s of the folder's files, or such windows, and prints the seconds that took once loaded
"""

import io
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import soundfile
import soxr
import torch

from hearabouts.machine import cpu_count
from hearabouts.networks.mel import mel_filters
from hearabouts.networks.registry import fetch_weights
from hearabouts.networks.tagger import build_tagger

RATE = 32_000
WINDOW, HOP = (round(float(seconds) * RATE) for seconds in sys.argv[2:] or (5, 5))
HANN = torch.hann_window(800, periodic=False)
FILTERS = mel_filters(128, 1024, RATE, 0, 15_000, "kaldi")


def open_network():
    tagger = build_tagger(fetch_weights("efficientat", "efficientat/mn04_as"), RATE)
    torch.onnx.export(
        torch.nn.Sequential(tagger.backbone, tagger.classifier).eval(),
        (torch.zeros(2, 1, 128, WINDOW // 320),),
        graph := io.BytesIO(),
        dynamo=False,
        input_names=["features"],
        dynamic_axes={"features": {0: "batch"}},
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(graph.getvalue(), options)


def front_end(batch):
    emphasised = batch[:, 1:] - 0.97 * batch[:, :-1]
    spectrum = torch.stft(emphasised, 1024, 320, 800, HANN, return_complex=True)
    power = spectrum.real.square() + spectrum.imag.square()
    return (((FILTERS @ power + 1e-5).log() + 4.5) / 5)[:, None].numpy()


def predict(network, path):
    samples, rate = soundfile.read(path, dtype="float32")
    samples = soxr.resample(samples, rate, RATE)
    if len(samples) < WINDOW:
        samples = np.resize(samples, WINDOW)
    windows = torch.from_numpy(samples).unfold(0, WINDOW, HOP)
    return [network.run(None, {"features": front_end(batch)})[0].argmax(1) for batch in windows.split(2)]


if __name__ == "__main__":
    torch.set_num_threads(1)
    network, files = open_network(), sorted(Path(sys.argv[1]).iterdir())
    predict(network, files[0])
    started = time.perf_counter()
    with ThreadPoolExecutor(cpu_count()) as pool:
        list(pool.map(lambda path: predict(network, path), files))
    print(time.perf_counter() - started)
