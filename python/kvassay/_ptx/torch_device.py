"""Makes PyTorch's tensors on the CPU pass for tensors on a GPU, so that host code runs as it is."""

import contextlib
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from .. import _worker_loop
from . import CAPABILITY, MULTIPROCESSORS, SHARED_BYTES

_GPU = torch.device("cuda", 0)
_CPU = torch.device("cpu")
_MOST_JUNK_BYTES = 1 << 28  # Filling more would take memory that the kernel may never touch.
_UNWRITTEN = {torch.empty, torch.empty_like, torch.empty_strided, torch.Tensor.new_empty}


def _is_on_host(tensor: torch.Tensor) -> bool:
    return bool(tensor.__dict__.get("_kvassay_on_host"))


def is_beyond_kernels(tensor: torch.Tensor) -> bool:
    return _is_on_host(tensor) and not hasattr(tensor.untyped_storage(), "_kvassay_is_pinned")


def _pinned(tensor: torch.Tensor) -> torch.Tensor:
    tensor.untyped_storage()._kvassay_is_pinned = True
    return tensor


_QUERIES: dict[Any, Callable[[bool], Any]] = {
    torch.Tensor.is_cuda.__get__: lambda is_on_host: not is_on_host,
    torch.Tensor.is_cpu.__get__: lambda is_on_host: is_on_host,
    torch.Tensor.device.__get__: lambda is_on_host: _CPU if is_on_host else _GPU,
    torch.Tensor.get_device: lambda is_on_host: -1 if is_on_host else 0,
}


def _names_host(device: Any) -> bool:
    return not isinstance(device, int) and bool(torch.device(device).type == "cpu")


def _moved(tensor: torch.Tensor, to_host: bool) -> torch.Tensor:
    if _is_on_host(tensor) == to_host:
        return tensor
    copy = tensor.clone()
    copy._kvassay_on_host = to_host
    return copy


def _converted(tensor: torch.Tensor, *options: Any, **keywords: Any) -> torch.Tensor:
    """What `Tensor.to` gives."""
    to_host = _is_on_host(tensor)
    if options and isinstance(options[0], torch.Tensor):
        to_host = _is_on_host(options[0])
    elif options and isinstance(options[0], str | int | torch.device):
        to_host, options = _names_host(options[0]), (_CPU, *options[1:])
    elif keywords.get("device") is not None:
        to_host, keywords["device"] = _names_host(keywords["device"]), _CPU
    result = _moved(tensor, to_host).to(*options, **keywords)
    result._kvassay_on_host = to_host
    return result


_MOVES: dict[Any, Callable[..., torch.Tensor]] = {
    torch.Tensor.to: _converted,
    torch.Tensor.cpu: lambda tensor, *_, **__: _moved(tensor, to_host=True),
    torch.Tensor.cuda: lambda tensor, *_, **__: _moved(tensor, to_host=False),
    torch.Tensor.pin_memory: lambda tensor, *_: _pinned(tensor),
}


class _OnGpu(TorchFunctionMode):  # type: ignore[misc]
    """A tensor is on the GPU unless it was made for the host, or only from tensors that were."""

    def __torch_function__(
        self, function: Any, _: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        keywords = dict(kwargs or {})
        if function in _QUERIES:
            return _QUERIES[function](_is_on_host(args[0]))
        if function in _MOVES:
            return _MOVES[function](*args, **keywords)
        is_pinned = keywords.pop("pin_memory", False)
        device = keywords.get("device")
        if device is not None and (isinstance(device, int) or torch.device(device).type == "cuda"):
            keywords["device"] = _CPU
        result = function(*args, **keywords)
        if not isinstance(result, torch.Tensor):
            return result
        if function in _UNWRITTEN and result.untyped_storage().nbytes() <= _MOST_JUNK_BYTES:
            result.untyped_storage().fill_(_worker_loop.junk_byte())
        if device is not None:
            result._kvassay_on_host = _names_host(device)
        else:
            inputs = [
                each for each in tree_leaves((args, keywords)) if isinstance(each, torch.Tensor)
            ]
            result._kvassay_on_host = all(map(_is_on_host, inputs))
        return _pinned(result) if is_pinned else result


class _InOrder:
    """A stream or an event. A launch has ended when it returns, so there is nothing to wait for."""

    cuda_stream = 0
    device = _GPU

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    def wait(self, *_: Any) -> None:
        pass

    synchronize = record = wait_stream = wait_event = wait


@contextlib.contextmanager
def _unchanged(*_: Any) -> Iterator[None]:
    yield


_register_kernel = torch.library.Library.impl


def _register_for_cpu(
    library: Any, op: Any, function: Any, dispatch_key: str = "", **options: Any
) -> Any:
    """The dispatcher sees where the tensors really are, so an op's kernel for CUDA goes there."""
    if dispatch_key != "CUDA":
        return _register_kernel(library, op, function, dispatch_key, **options)

    def on_gpu(*args: Any, **keywords: Any) -> Any:
        with _OnGpu():
            return function(*args, **keywords)

    return _register_kernel(library, op, on_gpu, "CPU", **options)


def install() -> None:
    properties = SimpleNamespace(
        name="PTX machine",
        major=CAPABILITY[0],
        minor=CAPABILITY[1],
        multi_processor_count=MULTIPROCESSORS,
        max_threads_per_multi_processor=2048,
        shared_memory_per_block_optin=SHARED_BYTES,
        total_memory=8 << 30,
        L2_cache_size=40 << 20,
        warp_size=32,
    )
    answers = {
        "is_available": True,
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
        **dict.fromkeys(["init", "set_device", "synchronize", "empty_cache"]),
    }
    for name, answer in answers.items():
        setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    torch.cuda.Stream = torch.cuda.Event = _InOrder
    torch.cuda.device = torch.cuda.device_of = torch.cuda.stream = _unchanged
    torch.cuda.nvtx.range_push = torch.cuda.nvtx.range_pop = lambda *_: 0
    torch.Tensor.record_stream = lambda *_: None
    torch.version.cuda = torch.version.cuda or "13.0"
    torch.library.Library.impl = _register_for_cpu
    _OnGpu().__enter__()
