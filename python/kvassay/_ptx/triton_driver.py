"""A driver through which Triton hands its kernels' PTX and their launches to the PTX machine."""

import os
import zlib
from collections.abc import Callable
from typing import Any

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import CUDABackend
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime import _allocation
from triton.runtime.autotuner import Autotuner
from triton.runtime.errors import OutOfResources

from . import CAPABILITY, IS_CHOSEN, MULTIPROCESSORS, SHARED_BYTES, machine
from .triton_arguments import NotSupported, parameters

_WARP = 32
_SCRATCH_ALIGNMENT = 256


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
        metadata = self._metadata
        layouts = iter(getattr(metadata, "tensordesc_meta", None) or [])
        try:
            if metadata.num_ctas > 1:
                raise NotSupported("a kernel with clusters of blocks")
            # Triton puts two kinds of metadata and two hooks before the kernel's own arguments.
            arguments = list(parameters(self._types, others[4:], layouts))
        except NotSupported as reason:
            machine.give_up(str(reason))
            return
        if metadata.global_scratch_size > 0:
            size = x * y * z * metadata.global_scratch_size
            scratch = _allocation._allocator.get()(size, metadata.global_scratch_align, 0)
            # A GPU's allocations are aligned to more than the CPU's.
            scratch = torch.empty(
                size + _SCRATCH_ALIGNMENT, dtype=torch.uint8, device=scratch.device
            )
            arguments.append(scratch.data_ptr() + -scratch.data_ptr() % _SCRATCH_ALIGNMENT)
        handle = kernel.load()
        refusal = handle and machine.launch(
            handle,
            (x, y, z),
            metadata.num_warps * _WARP,
            metadata.shared,
            arguments,
            is_dependent=getattr(metadata, "launch_pdl", False),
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
    # Each test of pytest could be run alone, so each gets a tuner that has chosen nothing yet.
    test = os.environ.get("PYTEST_CURRENT_TEST", "")
    if vars(tuner).setdefault("_kvassay_test", test) != test:
        tuner._kvassay_test = test
        tuner.cache.clear()
    return _run_tuned(tuner, *args, **keywords)


def install() -> None:
    # The binary is the PTX itself. The other hash keeps it apart from real ones in Triton's cache.
    real_hash = CUDABackend.hash
    CUDABackend.hash = lambda backend: real_hash(backend) + "-kvassay-ptx"
    CUDABackend.make_cubin = lambda _, ptx, *__: ptx.encode()
    Autotuner.run = _run_any_configuration if IS_CHOSEN else _run_every_configuration
    triton.runtime.driver.set_active(_Driver())
