"""Runs a process's Triton and CUDA kernels on the PTX machine, and makes it seem to have a GPU.

`kvassay exec` loads this package by itself, so it imports nothing else of kvassay's.
"""

import importlib
import importlib.abc
import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

IS_CHOSEN = bool(os.environ.get("KVASSAY_ON_PTX"))  # For a plug-in.
_IS_HOPPER = os.environ.get("KVASSAY_PTX_ARCH") == "sm_90"
CAPABILITY = (9, 0) if _IS_HOPPER else (8, 9)  # The latter is the oldest with both float8 dtypes.
MULTIPROCESSORS = 2
SHARED_BYTES = (227 if _IS_HOPPER else 163) << 10

# By package, the module here that adapts it.
_ADAPTERS = {"torch": "torch_device", "triton": "triton_driver", "tvm_ffi": "ffi_modules"}


def _adapt(package: str) -> None:
    importlib.import_module(f"{__name__}.{_ADAPTERS[package]}").install()


class _AfterImport(importlib.abc.MetaPathFinder):
    """Adapts each package once it has been imported, since most processes need none of them."""

    def __init__(self) -> None:
        self._is_asking = False

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        if name not in _ADAPTERS or self._is_asking:
            return None
        self._is_asking = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_asking = False
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_adapt(module: ModuleType) -> None:
            execute(module)
            _adapt(name)

        spec.loader.exec_module = execute_and_adapt  # type: ignore[method-assign]
        return spec


def _ask_compilers_for_ptx() -> None:
    """What is compiled from now on holds PTX, and is cached apart from what is built for a GPU."""
    version = "9.0a" if _IS_HOPPER else "8.9"
    target = version.replace(".", "")
    flags = (
        f"-gencode=arch=compute_{target},code=compute_{target} -Xfatbin -compress=false -lineinfo"
    )
    others = os.environ.get("NVCC_APPEND_FLAGS", "")
    if flags in others:
        return
    os.environ["NVCC_APPEND_FLAGS"] = f"{others} {flags}"
    for variable in ("TVM_FFI_CUDA_ARCH_LIST", "FLASHINFER_CUDA_ARCH_LIST"):
        os.environ[variable] = version
    caches = {"TVM_FFI_CACHE_DIR": "~/.cache/tvm-ffi", "FLASHINFER_WORKSPACE_BASE": "~/.cache"}
    for variable, default in caches.items():
        os.environ[variable] = str(
            Path(os.environ.get(variable, default)).expanduser() / "kvassay-ptx"
        )


def stand_in_for_gpu() -> None:
    """The machine's functions must be among the process's global names by now."""
    _ask_compilers_for_ptx()
    for package in _ADAPTERS:
        if package in sys.modules:
            _adapt(package)
    sys.meta_path.insert(0, _AfterImport())
