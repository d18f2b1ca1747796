"""The device that trains, and the other processes of a `torchrun` job."""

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

from hearabouts.errors import HearaboutsError, UsageError
from hearabouts.machine import cpu_count, glibc
from hearabouts.text import counted

T = TypeVar("T")
_PATIENCE = timedelta(days=2)  # the others wait while the first process decodes, validates and exports


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    bfloat16: bool
    rank: int = 0
    processes: int = 1

    def __str__(self) -> str:
        name = counted(torch.get_num_threads(), "CPU thread") if self.device.type == "cpu" else str(self.device)
        many = f", in each of {self.processes} processes" if self.processes > 1 else ""
        return f"{name} in {'bfloat16' if self.bfloat16 else 'float32'}{many}"

    @property
    def leads(self) -> bool:
        """Whether this process is the one that validates and writes."""
        return self.rank == 0

    def autocast(self) -> AbstractContextManager[Any]:
        # A CUDA graph cannot hold autocast's cache.
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16, cache_enabled=False)

    def agree(self, value: T) -> T:
        """The leader's value, in every process."""
        box = [value]
        if self.processes > 1:
            distributed.broadcast_object_list(box, device=torch.device("cpu"))
        return box[0]

    def wait(self) -> None:
        """Hold every process here until the leader arrives."""
        self.agree(None)

    def fits(self, size_bytes: int) -> bool:
        """Whether that much can stay on the card and leave room to train."""
        return self.device.type == "cuda" and size_bytes < torch.cuda.mem_get_info(self.device)[0] / 3


def send(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy without waiting where that is safe. MPS would read the source after it has been freed."""
    return tensor.to(device, non_blocking=device.type == "cuda")


def has_bfloat16(device: torch.device) -> bool:
    """Where bfloat16 is only emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def choose_device(name: str | None) -> torch.device:
    if name in (None, "auto"):
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        device = torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if name == "cuda" else str(name))
        if device.type not in ("cpu", "cuda", "mps"):
            raise RuntimeError(device.type)
        torch.zeros(1, device=device)
    except (RuntimeError, AssertionError) as error:
        raise UsageError(
            f"The device '{name}' is not available here. Devices are cpu, cuda, cuda:N and mps."
        ) from error
    return device


@contextmanager
def hardware(name: str | None, bfloat16: bool) -> Iterator[Hardware]:
    """Set torch up for a run, and leave its threads and random state as they were."""
    device, threads = choose_device(name), torch.get_num_threads()
    processes = int(os.environ.get("WORLD_SIZE", 1)) if "MASTER_ADDR" in os.environ else 1
    joins = processes > 1 and not distributed.is_initialized()
    _keep_freed_memory()
    torch.set_num_threads(max(1, cpu_count() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))))
    if device.type == "cuda":
        torch.cuda.set_device(device)
        torch.backends.cudnn.benchmark = True
    if joins:
        # Imported later, this module would hold on to the process group, whose threads then abort the exit.
        importlib.import_module("torch.distributed.nn")
        distributed.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo", timeout=_PATIENCE)
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []), torch.enable_grad():
            rank = distributed.get_rank() if processes > 1 else 0
            yield Hardware(device, bfloat16 and has_bfloat16(device), rank, processes)
    except torch.OutOfMemoryError as error:
        raise HearaboutsError(f"{device} ran out of memory. Try a smaller batch: --set batch_size=16.") from error
    finally:
        torch.set_num_threads(threads)
        if joins:
            gc.collect()  # likewise any DistributedDataParallel that is still about
            distributed.destroy_process_group()


@contextmanager
def one_thread() -> Iterator[None]:
    """For augmenting what the engine hears: that has the processors, and torch's threads would fight it."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _keep_freed_memory() -> None:
    """glibc gives every large tensor back to the kernel, so each step would fault the same pages in again."""
    if library := glibc():
        trim_threshold, most_mappings = -1, -4
        library.mallopt(trim_threshold, 1 << 30)
        library.mallopt(most_mappings, 0)
