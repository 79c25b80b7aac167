"""Answers for `torch.cuda`, as if the PTX machine were a GPU."""

import contextlib
import warnings
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import torch

from . import CAPABILITY, MULTIPROCESSORS, SHARED_BYTES, machine
from .missing_gpu import StandIn
from .tensor_places import GPU, OnGpu, follow_tensors


class _Generator(torch.Generator):  # type: ignore[misc]
    def __new__(cls, device: Any = None) -> Any:
        return super().__new__(cls)


class _Properties(SimpleNamespace, StandIn):
    pass


class _MemoryPool(StandIn):
    def __init__(self, *_: Any, **__: Any) -> None:
        pass


class _InOrder(StandIn):
    """A stream or an event. A launch has ended when it returns, so there is nothing to wait for."""

    cuda_stream = 0
    device = GPU

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    def wait(self, *_: Any, **__: Any) -> None:
        machine.separate_launches()

    synchronize = record = wait_stream = wait_event = wait


@contextlib.contextmanager
def _unchanged(*_: Any, **__: Any) -> Iterator[None]:
    yield


_register_kernel = torch.library.Library.impl
_with_gpu_kernel: set[tuple[str, str]] = set()  # Each op's namespace and name.


def _register_for_cpu(
    library: Any, op: Any, function: Any, dispatch_key: str = "", **options: Any
) -> Any:
    """The dispatcher sees where the tensors really are, so an op's kernel for CUDA goes there."""
    key = (library.ns, (op if isinstance(op, str) else op.name()).rpartition("::")[2])
    if dispatch_key == "CPU" and key in _with_gpu_kernel:
        return None
    if dispatch_key != "CUDA":
        return _register_kernel(library, op, function, dispatch_key, **options)
    _with_gpu_kernel.add(key)

    def on_gpu(*args: Any, **keywords: Any) -> Any:
        with OnGpu():
            return function(*args, **keywords)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It may take the place of a kernel for the CPU.
        return _register_kernel(library, op, on_gpu, "CPU", **options | {"allow_override": True})


def install() -> None:
    properties = _Properties(
        name="PTX machine",
        major=CAPABILITY[0],
        minor=CAPABILITY[1],
        multi_processor_count=MULTIPROCESSORS,
        max_threads_per_block=1024,
        max_threads_per_multi_processor=2048,
        shared_memory_per_block_optin=SHARED_BYTES,
        shared_memory_per_multiprocessor=SHARED_BYTES + 1024,
        regs_per_multiprocessor=1 << 16,
        total_memory=8 << 30,
        L2_cache_size=40 << 20,
        warp_size=32,
    )
    answers = {
        "is_available": True,
        "is_initialized": True,
        "device_count": 1,
        "current_device": 0,
        "get_device_capability": CAPABILITY,
        "get_device_name": properties.name,
        "get_device_properties": properties,
        "mem_get_info": (properties.total_memory, properties.total_memory),
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "current_stream": _InOrder(),
        "default_stream": _InOrder(),
        **dict.fromkeys(["init", "set_device", "empty_cache"]),
    }
    for name, answer in answers.items():
        setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    torch.accelerator.is_available = lambda: True
    torch.accelerator.current_accelerator = lambda *_, **__: torch.device("cuda")
    torch.accelerator.current_device_index = torch.cuda.current_device
    torch.accelerator.device_index = _unchanged
    torch.cuda.synchronize = torch.accelerator.synchronize = _InOrder().wait
    torch.cuda.Stream = torch.cuda.Event = _InOrder
    torch.cuda.device = torch.cuda.device_of = torch.cuda.stream = _unchanged
    # Random tensors are made on the CPU, so its generator is the GPU's too.
    torch.cuda.default_generators = (torch.default_generator,)
    torch.cuda.MemPool, torch.cuda.use_mem_pool = _MemoryPool, _unchanged
    torch._C._cuda_getDevice = lambda: 0
    torch._C._cuda_getCurrentRawStream = lambda _: _InOrder.cuda_stream
    torch.cuda.nvtx.range_push = torch.cuda.nvtx.range_pop = lambda *_: 0
    torch.Tensor.record_stream = lambda *_: None
    torch.version.cuda = torch.version.cuda or "13.0"
    torch.library.Library.impl = _register_for_cpu
    torch.Generator = _Generator
    follow_tensors()
