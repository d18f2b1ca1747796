"""A second torch device for machines without a GPU. Its tensors wrap CPU tensors, so it computes real numbers.

It is as strict as a GPU: it refuses operands from two devices, and float64, which MPS lacks. Within `never_waiting` it
also refuses whatever makes the host wait for the device, which stalls a GPU and cannot be part of a CUDA graph.

Importing it registers a torch backend for good, so only a subprocess may do that.
"""

import threading
from collections import Counter
from contextlib import contextmanager

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("standin")
torch.standin.get_amp_supported_dtype = lambda: [torch.bfloat16]

DEVICE = torch.device("standin:0")
CALLS = Counter()  # by the operator's name
_aten = torch.ops.aten
_COPIES = {_aten.copy_, _aten._to_copy}
_INDEXING = {_aten.index, _aten.index_put, _aten.index_put_, _aten._index_put_impl_}  # these take the host's indices
_HOST_NEEDS_VALUES = {_aten._local_scalar_dense, _aten.nonzero, _aten.masked_select, _aten.equal, _aten.allclose}
_thread = threading.local()


class Refused(Exception):
    """Not a RuntimeError, so that no fallback in the product can swallow it."""


@contextmanager
def never_waiting():
    _thread.may_wait = False
    try:
        yield
    finally:
        _thread.may_wait = True


class DeviceTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        if values.dtype in (torch.float64, torch.complex128):
            raise Refused("float64 on the device")
        tensor = cls._make_wrapper_subclass(
            cls, values.shape, values.stride(), values.storage_offset(), dtype=values.dtype, device=DEVICE
        )
        tensor.on_host = values
        return tensor

    @property
    def data(self):
        return self.detach()

    @data.setter
    def data(self, other):
        torch.Tensor.data.__set__(self, other)
        self.on_host = other.on_host

    def __repr__(self):
        return f"DeviceTensor({self.on_host})"

    def __deepcopy__(self, memo):
        copy = self.detach().clone()
        return torch.nn.Parameter(copy, self.requires_grad) if isinstance(self, torch.nn.Parameter) else copy

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return _run(operator, args, kwargs or {})


class Available(TorchDispatchMode):
    """Within this context, a thread can create tensors on the device and move them there."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        return _run(operator, args, kwargs or {})


def _run(operator, args, kwargs):
    operands = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    reads_device = any(isinstance(operand, DeviceTensor) for operand in operands)
    if kwargs.get("device") is not None:
        ends_on_device = kwargs["device"].type == DEVICE.type
    elif operator.overloadpacket is _aten.copy_:
        ends_on_device = isinstance(args[0], DeviceTensor)
    else:
        ends_on_device = reads_device
    if not reads_device and not ends_on_device:
        return operator(*args, **kwargs)

    _check(operator, args, kwargs, operands, ends_on_device)
    CALLS[operator.overloadpacket.__name__] += 1
    host_args, host_kwargs = tree_map_only(DeviceTensor, lambda tensor: tensor.on_host, (args, kwargs))
    if "device" in kwargs:
        host_kwargs["device"] = torch.device("cpu")
    if operator is _aten.convolution_overrideable.default:
        operator = _aten.convolution.default
    result = operator(*host_args, **host_kwargs)
    if operator._schema.is_mutable and operator._schema.returns and operator._schema.returns[0].alias_info:
        return kwargs.get("out", args[0])
    return tree_map_only(torch.Tensor, DeviceTensor, result) if ends_on_device else result


def _check(operator, args, kwargs, operands, ends_on_device):
    family = operator.overloadpacket
    from_host = any(not isinstance(operand, DeviceTensor) and operand.ndim > 0 for operand in operands)
    indexes_device = family in _INDEXING and isinstance(args[0], DeviceTensor)
    if from_host and family not in _COPIES and not indexes_device:
        raise Refused(f"{operator} mixes devices")
    by_mask = indexes_device and any(index is not None and index.dtype == torch.bool for index in args[1])
    blocking_copy = from_host and not kwargs.get("non_blocking")
    waits = blocking_copy or by_mask or not ends_on_device or family in _HOST_NEEDS_VALUES
    if waits and not getattr(_thread, "may_wait", True):
        raise Refused(f"{operator} makes the host wait")
