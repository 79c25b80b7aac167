"""A driver through which Triton hands its kernels' PTX and their launches to the PTX machine."""

import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import CUDABackend
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime.autotuner import Autotuner
from triton.runtime.errors import OutOfResources

from . import CAPABILITY, IS_CHOSEN, MULTIPROCESSORS, SHARED_BYTES, machine
from .torch_device import is_beyond_kernels

_WARP = 32
_FLOAT_FORMATS = {"fp16": "e", "fp32": "f", "f32": "f", "fp64": "d"}


class _NotSupported(Exception):
    pass


def _flat(types: Iterable[Any], values: Iterable[Any]) -> Iterator[tuple[str, Any]]:
    """The arguments that the kernel gets at run time, each with its type."""
    for kind, value in zip(types, values, strict=True):
        if isinstance(kind, tuple):
            yield from _flat(kind, value)
        elif kind != "constexpr":
            yield kind, value


def _bits(kind: str, value: Any) -> int:
    if isinstance(value, torch.Tensor) and value.numel() > 0 and is_beyond_kernels(value):
        raise ValueError("a tensor on the CPU was passed to a Triton kernel")
    if kind.startswith("*"):
        return int(value.data_ptr() if hasattr(value, "data_ptr") else value or 0)
    if kind in _FLOAT_FORMATS:
        # PyTorch rounds a float that is too large to infinity, where `struct` would raise.
        narrowed = value if kind == "fp64" else torch.tensor(float(value)).item()
        return int.from_bytes(struct.pack(f"<{_FLOAT_FORMATS[kind]}", narrowed), "little")
    if kind[0] not in "iu":
        raise _NotSupported(f"an argument of the type {kind}")
    return int(value) % 2**64


class _Kernel:
    def __init__(self, ptx: bytes, name: str) -> None:
        self._source = ptx, name
        self._handle: int | None = None

    def load(self) -> int | None:
        self._handle = self._handle or machine.load_triton(*self._source)
        return self._handle


class _Launcher:
    def __init__(self, source: Any, metadata: Any) -> None:
        self._types = list(source.signature.values())
        self._metadata = metadata

    def __call__(self, x: int, y: int, z: int, _stream: int, kernel: _Kernel, *others: Any) -> None:
        try:
            if self._metadata.global_scratch_size > 0 or self._metadata.num_ctas > 1:
                raise _NotSupported("a kernel with scratch memory or clusters")
            # Triton puts two kinds of metadata and two hooks before the kernel's own arguments.
            arguments = [_bits(*each) for each in _flat(self._types, others[4:])]
        except _NotSupported as reason:
            machine.give_up(str(reason))
            return
        handle = kernel.load()
        threads = self._metadata.num_warps * _WARP
        refusal = handle and machine.launch(
            handle, (x, y, z), threads, self._metadata.shared, arguments
        )
        if refusal:
            raise RuntimeError(f"Triton Error [CUDA]: {refusal}")


class _Driver:
    launcher_cls = _Launcher

    def __init__(self) -> None:
        self.utils = self
        self.get_current_device = torch.cuda.current_device
        self.set_current_device = torch.cuda.set_device
        self.get_device_capability = torch.cuda.get_device_capability

    def get_current_stream(self, _device: int) -> int:
        return 0

    def get_current_target(self) -> GPUTarget:
        return GPUTarget("cuda", 10 * CAPABILITY[0] + CAPABILITY[1], _WARP)

    def get_active_torch_device(self) -> torch.device:
        return torch.device("cuda", 0)

    def get_device_interface(self) -> Any:
        return torch.cuda

    def get_benchmarker(self) -> Callable[..., list[float]]:
        return _run_once

    def get_device_properties(self, _device: int) -> dict[str, int]:
        return {
            "max_shared_mem": SHARED_BYTES,
            "max_num_regs": 65536,
            "multiprocessor_count": MULTIPROCESSORS,
            "warpSize": _WARP,
        }

    def load_binary(self, name: str, ptx: bytes, *_: Any) -> tuple[Any, ...]:
        """Gives a module, a function, its registers, its spills and its most threads."""
        return name, _Kernel(ptx, name), 32, 0, 1024

    def unload_module(self, _module: str) -> None:
        """The machine keeps its kernels."""


_run_tuned = Autotuner.run


def _run_once(call: Callable[[], None], **_: Any) -> list[float]:
    call()
    return [1.0, 1.0, 1.0]


def _run_any_configuration(tuner: Any, *args: Any, **keywords: Any) -> Any:
    """Another GPU may find any of them the fastest, so the case's seed chooses one."""
    tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
    listed = tuner.configs
    left = list(tuner.prune_configs(keywords) if len(listed) > 1 else listed)
    name = tuner.base_fn.__name__
    choice, turn = divmod(zlib.crc32(f"{name} {machine.schedule_seed()}".encode()), 4)
    # A tuner's first call runs the kernel more than once, which a kernel in place must allow for.
    is_first_call = turn == 0 and len(left) > 1
    tuner.do_bench, tuner.cache_results = _run_once, False
    while True:
        chosen = left.pop(choice % len(left))
        tuner.configs = [chosen, chosen] if is_first_call else [chosen]
        tuner.cache.clear()
        timed = (
            ", and once before that, as it does when the tuner times it" if is_first_call else ""
        )
        machine.add_remark(f"{name} ran with {chosen}{timed}.")
        try:
            return _run_tuned(tuner, *args, **keywords)
        except (OutOfResources, CompileTimeAssertionFailure):
            if not left:
                raise
        finally:
            tuner.configs = listed


def _run_every_configuration(tuner: Any, *args: Any, **keywords: Any) -> Any:
    """The tuner runs each once, and must not keep times that mean nothing."""
    tuner.do_bench, tuner.cache_results = _run_once, False
    return _run_tuned(tuner, *args, **keywords)


def install() -> None:
    # The binary is the PTX itself. The other hash keeps it apart from real ones in Triton's cache.
    real_hash = CUDABackend.hash
    CUDABackend.hash = lambda backend: real_hash(backend) + "-kvassay-ptx"
    CUDABackend.make_cubin = lambda _, ptx, *__: ptx.encode()
    Autotuner.run = _run_any_configuration if IS_CHOSEN else _run_every_configuration
    triton.runtime.driver.set_active(_Driver())
