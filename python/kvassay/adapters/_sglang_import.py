"""Imports SGLang's kernels without its server, which takes long and needs dozens of packages."""

import importlib.util
import sys
from types import ModuleType

_PACKAGES = ("sglang", "sglang.kernels", "sglang.kernels.ops")
# The kernels' modules take a few names from each: for type annotations, for SGLang's own CI, and
# to tell an NVIDIA GPU from an AMD one.
_STAND_INS: dict[str, dict[str, object]] = {
    "sglang.utils": {"is_in_ci": lambda: False},
    "sglang.srt.mem_cache.memory_pool": {"ReqToTokenPool": object},
    "sglang.srt.model_executor.forward_batch_info": {"ForwardBatch": object},
    "sglang.srt.utils": {
        "is_cuda": lambda: True,
        "is_hip": lambda: False,
        "is_gfx95_supported": lambda: False,
    },
}
_skipped: set[str] = set()


def skip_init(package: str, requirement: str) -> None:
    """Makes a package's modules importable without its __init__, which would import them all."""
    if package in sys.modules:
        return
    spec = importlib.util.find_spec(package)
    if spec is None:
        raise ModuleNotFoundError(f"there is no {package}: pip install {requirement}")
    sys.modules[package] = importlib.util.module_from_spec(spec)
    _skipped.add(package)


def bypass_top_level_imports(ops: str) -> None:
    """`ops` is the package of kernels that is wanted, under sglang.kernels.ops."""
    if "sglang" in sys.modules and "sglang" not in _skipped:
        return
    for name in (*_PACKAGES, f"sglang.kernels.ops.{ops}"):
        skip_init(name, "sglang==0.5.17")
    for name, attributes in _STAND_INS.items():
        vars(sys.modules.setdefault(name, ModuleType(name))).update(attributes)
