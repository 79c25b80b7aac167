"""Imports vLLM's Triton kernels without its server, which needs dozens of packages and a GPU."""

import functools
import importlib
import importlib.metadata
import importlib.util
import re
import sys
from types import ModuleType
from typing import Any

from .. import Unsupported
from ._imports import Kernels, skip_init

_TRIED = "0.36.0"


def _most_shared_bytes(gpu: int = 0) -> Any:
    properties = importlib.import_module("torch").cuda.get_device_properties(gpu)
    return properties.shared_memory_per_block_optin


# Their __init__ would import the server, or every layer that they hold.
_PACKAGES = (
    "vllm",
    "vllm.model_executor",
    "vllm.model_executor.layers.fused_moe",
    "vllm.model_executor.layers.quantization",
    "vllm.model_executor.layers.quantization.compressed_tensors",
    "vllm.model_executor.layers.quantization.utils",
    "vllm.model_executor.layers.rotary_embedding",
    "vllm.third_party.flash_linear_attention.ops",
    "vllm.v1.watermarking",
    "vllm.v1.watermarking.prfs",
    "vllm.v1.worker.gpu.sample.logits_processor",
)
# These lie within a package that is left out.
_CONNECTORS = ("vllm.distributed.kv_transfer", "vllm.distributed.kv_transfer.kv_connector.v1")
# The kernels' files also hold classes of the server, which take names from these modules. The
# kernels and their launchers use only the values that are given here.
_LEFT_OUT: dict[str, dict[str, object]] = {
    "vllm._aiter_ops": {},
    "vllm._custom_ops": {},
    "vllm.config": {},
    "vllm.config.cache": {"get_kv_cache_dtype_handler": lambda _: None},
    "vllm.distributed": {},
    "vllm.distributed.communication_op": {},
    "vllm.distributed.parallel_state": {"is_local_first_rank": lambda: True},
    "vllm.model_executor.layers.fused_moe.config": {},
    "vllm.model_executor.layers.fused_moe.modular_kernel": {},
    "vllm.model_executor.layers.quantization.utils.w8a8_utils": {},
    "vllm.model_executor.layers.rotary_embedding.base": {},
    "vllm.sampling_params": {},
    "vllm.utils.flashinfer": {},
    "vllm.utils.mem_utils": {"get_max_shared_memory_bytes": _most_shared_bytes},
    "vllm.v1.attention.backends.utils": {"PAD_SLOT_ID": -1, "NULL_BLOCK_ID": 0},
    "vllm.v1.outputs": {},
    "vllm.v1.worker.gpu.sample.batch_shard": {},
}


class _LeftOut(ModuleType):
    """Each of its names is a class that can be inherited from or annotated with, but not used."""

    def __getattr__(self, name: str) -> type:
        if name.startswith("__"):
            raise AttributeError(name)

        def refuse(*_: Any, **__: Any) -> None:
            raise Unsupported(f"it needs {self.__name__}.{name}: import vllm before the plug-in")

        return type(name, (), {"__init__": refuse})


def _platform_from_torch() -> Any:
    """vLLM's own class for CUDA needs its compiled extension, and asks NVML about the GPU."""
    cuda = importlib.import_module("torch").cuda
    interface: Any = importlib.import_module("vllm.platforms.interface")

    class Platform(interface.Platform):  # type: ignore[misc]
        _enum = interface.PlatformEnum.CUDA
        device_name = device_type = "cuda"
        dispatch_key = "CUDA"

        @classmethod
        def get_device_capability(cls, device_id: int = 0) -> Any:
            return interface.DeviceCapability(*cuda.get_device_capability(device_id))

        @classmethod
        def get_device_name(cls, device_id: int = 0) -> Any:
            return cuda.get_device_name(device_id)

        @classmethod
        def num_compute_units(cls, device_id: int = 0) -> Any:
            return cuda.get_device_properties(device_id).multi_processor_count

        @classmethod
        def is_arch_support_pdl(cls) -> Any:
            return cls.has_device_capability(90)

    return Platform()


def check_release() -> None:
    """Raises if there is no vLLM, and names a release that the adapters were not run against."""
    if "vllm" not in sys.modules and importlib.util.find_spec("vllm") is None:
        raise ModuleNotFoundError(f"there is no vllm: pip install --no-deps vllm=={_TRIED}")
    try:
        text = importlib.metadata.version("vllm")
    except importlib.metadata.PackageNotFoundError:
        text = "of an unknown version"  # It is a checkout.
    if text.partition("+")[0] != _TRIED:
        print(
            f"kvassay: vLLM {text} is held to the interface of {_TRIED}."
            " A finding may be only a change of that interface.",
            file=sys.stderr,
        )


@functools.cache
def bypass_server() -> None:
    if "vllm" in sys.modules:
        return
    if importlib.util.find_spec("regex") is None:
        sys.modules["regex"] = re  # The modules that are needed use nothing that `re` lacks.
    for package in _PACKAGES:
        skip_init(package, "vllm")
    for name, values in _LEFT_OUT.items():
        vars(sys.modules.setdefault(name, _LeftOut(name))).update(values)
    folders = [f"{each}/distributed" for each in sys.modules["vllm"].__path__]
    sys.modules["vllm.distributed"].__path__ = folders
    for package in _CONNECTORS:
        skip_init(package, "vllm")
    vars(importlib.import_module("vllm.platforms"))["_current_platform"] = _platform_from_torch()


@functools.cache
def from_vllm(module: str, name: str) -> Any:
    """A function or a kernel of `vllm.MODULE`. The call is skipped if this release lacks it."""
    bypass_server()
    return getattr(Kernels(f"vllm.{module}"), name)
