"""Imports SGLang's kernels without its server, which takes long and needs dozens of packages."""

import collections
import contextlib
import functools
import importlib.metadata
import re
import sys
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any

from ._imports import Kernels, skip_init, skipped_inits

# The releases that the adapters have been run against, from the oldest to the newest.
_TRIED = ((0, 5, 17), (1, 0, 1))


def _torch() -> Any:
    return importlib.import_module("torch")


def _plain_function(*given: Callable[..., Any], **_: Any) -> Any:
    return given[0] if given else lambda function: function


def _host_tensor(shape: tuple[int, ...], dtype: Any, **_: Any) -> Any:
    return _torch().empty(shape, dtype=dtype, pin_memory=_torch().cuda.is_available())


def _multiprocessors(index: int = 0) -> Any:
    return _torch().cuda.get_device_properties(index).multi_processor_count


def next_power_of_two(count: int) -> int:
    return 1 << max(count - 1, 0).bit_length()


_OTHER_DEVICES = (
    "hip",
    "cpu",
    "npu",
    "xpu",
    "musa",
    "sail",
    "gfx95_supported",
    "gfx1250_supported",
)
_PACKAGES = ("sglang", "sglang.kernels", "sglang.kernels.ops")
# The kernels' modules take a few names from each: for type annotations, for SGLang's own CI, and
# to tell an NVIDIA GPU from an AMD one, to register with PyTorch and to pin memory. The settings
# that they ask for are those of a server on one GPU, with no mode turned on.
_STAND_INS: dict[str, dict[str, object]] = {
    "sglang.utils": {"is_in_ci": lambda: False},
    "sglang.kernels.ops.quantization.fp8_kernel": {"sglang_per_token_group_quant_fp8": None},
    "sglang.srt.layers.deep_gemm_wrapper.configurer": {"ENABLE_JIT_DEEPGEMM": False},
    # The kernels ask only whether PyTorch's release is 2.4 or later.
    "sglang.srt.utils.common": {"calc_diff": None, "torch_release": (2, 4)},
    "sglang.srt.mem_cache.memory_pool": {"ReqToTokenPool": object},
    "sglang.srt.model_executor.forward_batch_info": {"ForwardBatch": object},
    "sglang.srt.utils": {
        "is_cuda": lambda: True,
        **{f"is_{other}": lambda: False for other in _OTHER_DEVICES},
        "cpu_has_amx_support": lambda: False,
        "get_device_capability": lambda index=0: _torch().cuda.get_device_capability(index),
        "is_sm100_supported": lambda: _torch().cuda.get_device_capability()[0] == 10,
        "device_context": lambda _: contextlib.nullcontext(),
        "cdiv": lambda count, step: -(-count // step),
        "ceil_div": lambda count, step: -(-count // step),
        "get_device_sm": lambda: int("{}{}".format(*_torch().cuda.get_device_capability())),
        "next_power_of_2": next_power_of_two,
        "get_device_core_count": _multiprocessors,
    },
    "sglang.srt.utils.triton_utils": {"next_power_of_2": next_power_of_two},
    "sglang.srt.batch_invariant_ops": {"is_batch_invariant_mode_enabled": lambda: False},
    "sglang.srt.model_executor.cuda_graph_config": {
        "Backend": SimpleNamespace(TC_PIECEWISE=None),
        "Phase": SimpleNamespace(PREFILL=None),
        "check_cuda_graph_backend": lambda *_: False,
    },
    "sglang.srt.runtime_context": {
        "get_parallel": lambda: SimpleNamespace(dcp_enabled=False, attn_dcp_rank=0, attn_dcp_size=1)
    },
    "sglang.srt.platforms": {
        "current_platform": SimpleNamespace(
            capabilities=SimpleNamespace(supports_triton=True), is_out_of_tree=lambda: False
        )
    },
    "sglang.srt.platforms.interface": {"reject_out_of_tree_path": lambda *_, **__: None},
    "sglang.srt.utils.device": {
        "is_cuda": lambda: True,
        "is_flashinfer_available": lambda: False,
        "get_device_core_count": _multiprocessors,
        "get_dispatch_device_backend": lambda: "CUDA",
        "get_cuda_version": lambda: tuple(map(int, (_torch().version.cuda or "0.0").split("."))),
    },
    "sglang.srt.utils.custom_op": {"register_custom_op": _plain_function},
    "sglang.srt.mem_cache.pool_host.common": {
        "ALLOC_MEMORY_FUNCS": collections.defaultdict(lambda: _host_tensor),
        "HostTensorAllocator": object,
        "_cuda_host_unregister": lambda _: None,
    },
}


@functools.cache
def is_newest_interface() -> bool:
    """Checks the installed release, and tells which of the two tried ones it is to be called as."""
    try:
        text = importlib.metadata.version("sglang")
    except importlib.metadata.PackageNotFoundError:
        text = "of an unknown version"  # It is a checkout.
    version = tuple(map(int, re.findall(r"\d+", text)[:3])) or _TRIED[-1]
    oldest, newest = (".".join(map(str, each)) for each in _TRIED)
    if version < _TRIED[0]:
        raise ImportError(f"SGLang {text} is too old: pip install sglang=={newest}")
    is_newest = version >= (1,)
    if text not in (oldest, newest):
        print(
            f"kvassay: SGLang {text} is held to the interface of {newest if is_newest else oldest}."
            " A finding may be only a change of that interface.",
            file=sys.stderr,
        )
    return is_newest


def bypass_top_level_imports(*ops: str) -> None:
    """`ops` are the packages of kernels that are wanted, under sglang.kernels.ops."""
    if "sglang" in sys.modules and "sglang" not in skipped_inits:
        return
    for name in (*_PACKAGES, *(f"sglang.kernels.ops.{each}" for each in ops)):
        skip_init(name, "sglang")
    if "mamba" in ops:  # This one's scans need more of the server.
        skip_init("sglang.kernels.ops.mamba.triton_ops", "sglang")
    for name, attributes in _STAND_INS.items():
        vars(sys.modules.setdefault(name, ModuleType(name))).update(attributes)


@functools.cache
def ops(module: str) -> Kernels:
    """The functions and kernels of a module under sglang.kernels.ops."""
    bypass_top_level_imports(module.partition(".")[0])
    return Kernels(f"sglang.kernels.ops.{module}")


@functools.cache
def batch_invariant_ops() -> Kernels:
    """The kernels that take the place of PyTorch's, so that no result depends on its batch."""
    bypass_top_level_imports()
    package = "sglang.srt.batch_invariant_ops"
    if package in sys.modules:  # A stand-in does not know where its modules are.
        folders = [f"{each}/srt/batch_invariant_ops" for each in sys.modules["sglang"].__path__]
        vars(sys.modules[package]).setdefault("__path__", folders)
    return Kernels(f"{package}.batch_invariant_ops")
