"""The compute device that trains, and the other processes of a `torchrun` job."""

import gc
import importlib
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import distributed
from torch.nn import functional

from hearabouts.errors import HearaboutsError, UsageError, first_line
from hearabouts.machine import cpu_count, glibc
from hearabouts.progress import log
from hearabouts.text import counted

T = TypeVar("T")
CPU = torch.device("cpu")
_PATIENCE = timedelta(days=2)  # the others wait while the first process decodes, validates and exports
_DEVICES = "Devices are cpu, cuda, cuda:N and mps."


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    bfloat16: bool
    rank: int = 0
    processes: int = 1

    def __str__(self) -> str:
        name = counted(torch.get_num_threads(), "CPU thread") if self.is_cpu else str(self.device)
        many = f", in each of {self.processes} processes" if self.processes > 1 else ""
        return f"{name} in {'bfloat16' if self.bfloat16 else 'float32'}{many}"

    @property
    def is_cpu(self) -> bool:
        return self.device.type == "cpu"

    @property
    def leads(self) -> bool:
        """Whether this process is the one that validates and writes."""
        return self.rank == 0

    @property
    def channels_last(self) -> bool:
        """Whether convolutions train in the channels-last layout, which is the faster one.

        On MPS, batch norm's backward pass crashes or gives wrong gradients in it (pytorch/pytorch#181411, #188371).
        """
        return self.device.type != "mps"

    def alone(self) -> "Hardware":
        """For work that this process does without the others."""
        return Hardware(self.device, self.bfloat16)

    def autocast(self) -> AbstractContextManager[Any]:
        # A CUDA graph cannot hold autocast's cache.
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16, cache_enabled=False)

    def agree(self, value: T) -> T:
        """The leader's value, in every process."""
        box = [value]
        if self.processes > 1:
            distributed.broadcast_object_list(box, device=CPU)
        return box[0]

    def wait(self) -> None:
        """Hold every process here until the leader arrives."""
        self.agree(None)

    def fits(self, size_bytes: int) -> bool:
        """Whether that much can stay on the GPU and leave room to train."""
        return self.device.type == "cuda" and size_bytes < torch.cuda.mem_get_info(self.device)[0] / 3


def send(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy to the device without waiting, where that is safe. MPS would read the source after it has been freed."""
    return tensor.to(device, non_blocking=device.type != "mps")


@contextmanager
def open_hardware(name: str | None, bfloat16: bool) -> Iterator[Hardware]:
    """Set torch up for a run, and leave its threads and random state as they were."""
    device, threads = choose_device(name), torch.get_num_threads()
    _keep_freed_memory()
    torch.set_num_threads(max(1, cpu_count() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))))
    if device.type == "cuda":
        torch.cuda.set_device(device)
        torch.backends.cudnn.benchmark = True
    try:
        with _process_group(device) as (rank, processes):
            if processes > 1:
                device = _common_device(device)
            with torch.random.fork_rng([device] if device.type == "cuda" else []), torch.enable_grad():
                yield Hardware(device, bfloat16 and _has_bfloat16(device), rank, processes)
    except torch.OutOfMemoryError as error:
        raise HearaboutsError(f"{device} ran out of memory. Try a smaller batch: --set batch_size=16.") from error
    finally:
        torch.set_num_threads(threads)


@contextmanager
def one_thread() -> Iterator[None]:
    """For augmenting audio on its way to the inference engine, whose own threads already fill the processors."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def choose_device(name: str | None) -> torch.device:
    """The named device, or else a GPU that works, or else the CPU."""
    if name is not None and name != "auto":
        device = _parse_device(name)
        if reason := _why_unusable(device):
            raise UsageError(f"The device '{name}' is not available here ({reason}). {_DEVICES}")
        return device
    device = _find_gpu() or CPU
    if reason := _why_unusable(device):
        log.warning("PyTorch %s cannot use %s (%s), so the CPU trains.", torch.__version__, device, reason)
        return CPU
    return device


def _find_gpu() -> torch.device | None:
    if torch.cuda.is_available():
        return _parse_device("cuda")
    return torch.device("mps") if torch.backends.mps.is_available() else None


def _parse_device(name: str) -> torch.device:
    kind, colon, index = name.partition(":")
    if kind not in ("cpu", "cuda", "mps") or (colon and not (index.isascii() and index.isdigit() and int(index) < 128)):
        raise UsageError(f"The device '{name}' is not available here. {_DEVICES}")
    if name == "cuda":
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    return torch.device(kind, int(index)) if colon else torch.device(kind)


def _why_unusable(device: torch.device) -> str | None:
    """Run a small forward and backward pass. A GPU can be listed, and yet lack kernels or libraries in this build."""
    if device.type == "cpu":
        return None
    try:
        with torch.enable_grad():
            filters = torch.ones(4, 1, 3, 3, device=device, requires_grad=True)
            features = functional.conv2d(torch.ones(2, 1, 8, 8, device=device), filters).flatten(1)
            (gradient,) = torch.autograd.grad((features @ features.T).sum(), filters)
        gradient.cpu()  # a GPU reports its errors only when a result is fetched
    except Exception as error:  # torch raises RuntimeError, AssertionError and classes of its own here
        return first_line(error)
    return None


def _has_bfloat16(device: torch.device) -> bool:
    """Where bfloat16 is only emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


@contextmanager
def _process_group(device: torch.device) -> Iterator[tuple[int, int]]:
    """Join the other processes of a `torchrun` job. Gives this process's rank, and the number of processes."""
    processes = int(os.environ.get("WORLD_SIZE", 1)) if "MASTER_ADDR" in os.environ else 1
    joins = processes > 1 and not distributed.is_initialized()
    if joins:
        # Imported later, this module would hold on to the process group, whose threads then abort the exit.
        importlib.import_module("torch.distributed.nn")
        distributed.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo", timeout=_PATIENCE)
    try:
        yield distributed.get_rank() if processes > 1 else 0, processes
    finally:
        if joins:
            gc.collect()  # likewise any DistributedDataParallel that is still about
            distributed.destroy_process_group()


def _common_device(device: torch.device) -> torch.device:
    """Processes can only average their gradients if all have the same kind of device."""
    kinds = [""] * distributed.get_world_size()
    distributed.all_gather_object(kinds, device.type)
    if len(set(kinds)) == 1:
        return device
    if distributed.get_rank() == 0:
        log.warning("Not every process has a GPU that works, so all of them train on the CPU.")
    return CPU


def _keep_freed_memory() -> None:
    """glibc gives every large tensor back to the kernel, so each step would fault the same pages in again."""
    if library := glibc():
        trim_threshold, most_mappings = -1, -4
        library.mallopt(trim_threshold, 1 << 30)
        library.mallopt(most_mappings, 0)
