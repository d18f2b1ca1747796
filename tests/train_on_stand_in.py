"""Run as a script, with DATA, RECIPE, TEACHER and OUTPUT: a whole training run on the stand-in GPU."""

import json
import sys
from contextlib import contextmanager

import pytest
import stand_in_gpu
import torch
from stand_in_gpu import DEVICE, Available, Refused, never_waiting
from torch.utils._python_dispatch import _disable_current_modes

import hearabouts
from hearabouts.training import hardware, torch_inference
from hearabouts.training.loop.augmentation import WaveformAugmentation
from hearabouts.training.loop.sampler import CropSampler
from hearabouts.training.loop.step import TrainingStep


def check_that_it_refuses():
    on_device = torch.ones(2, device=DEVICE)
    with pytest.raises(Refused, match="mixes devices"):
        on_device + torch.ones(2)
    with pytest.raises(Refused, match="float64"):
        on_device.double()
    for waiting in (lambda: float(on_device[0]), on_device.cpu, lambda: on_device[on_device > 0]):
        with never_waiting(), pytest.raises(Refused, match="wait"):
            waiting()


@contextmanager
def available():
    with Available():
        yield


def main(data, recipe, teacher, output):
    hardware._find_gpu = lambda: DEVICE
    hardware.Hardware.fits = lambda self, size_bytes: (
        size_bytes < 6e6
    )  # so some samplers hold their audio, some read it
    TrainingStep.__call__ = never_waiting()(TrainingStep.__call__)
    WaveformAugmentation.__call__ = never_waiting()(WaveformAugmentation.__call__)
    CropSampler._batch = never_waiting()(CropSampler._batch)
    torch_inference._forward = available()(torch_inference._forward)  # the engine calls it from its own threads
    torch.onnx.export = _disable_current_modes()(torch.onnx.export)
    with Available(), torch.autograd.set_multithreading_enabled(False):
        check_that_it_refuses()
        model = hearabouts.train(data, output, recipe, teacher=teacher)
    print(json.dumps({"calls": stand_in_gpu.CALLS, "accuracy": model.evaluation.accuracy}))


if __name__ == "__main__":
    main(*sys.argv[1:])
