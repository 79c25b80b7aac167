"""Imports SGLang's kernels without its server, which takes long and needs dozens of packages."""

import importlib.util
import sys
from types import ModuleType

# Their __init__ would import every other part.
_PACKAGES = ("sglang", "sglang.kernels", "sglang.kernels.ops", "sglang.kernels.ops.kv_canary")
# The kernels' modules take one name from each, for a type annotation or for SGLang's own CI.
_STAND_INS: dict[str, dict[str, object]] = {
    "sglang.utils": {"is_in_ci": lambda: False},
    "sglang.srt.mem_cache.memory_pool": {"ReqToTokenPool": object},
    "sglang.srt.model_executor.forward_batch_info": {"ForwardBatch": object},
}


def bypass_top_level_imports() -> None:
    if "sglang" in sys.modules:
        return
    for name in _PACKAGES:
        spec = importlib.util.find_spec(name)
        if spec is None:
            raise ModuleNotFoundError(f"there is no {name}: pip install sglang==0.5.17")
        sys.modules[name] = importlib.util.module_from_spec(spec)
    for name, attributes in _STAND_INS.items():
        sys.modules[name] = ModuleType(name)
        vars(sys.modules[name]).update(attributes)
