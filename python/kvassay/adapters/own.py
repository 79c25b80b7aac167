"""Our kernels, through the Python interface that stands in for SGLang's.

The benchmarks and our own tests use this plug-in. Without PyTorch on a GPU, the interface leads to
the reference, and so only it is tested.
"""

import functools
import importlib.util
from typing import Any

from .. import attention, kernel, run
from .._frameworks import NUMPY
from ..kv_cache import KvOffloader
from . import _sglang_calls as calls

_HAS_TORCH = importlib.util.find_spec("torch") is not None
_HAS_GPU = _HAS_TORCH and importlib.import_module("torch").cuda.is_available()
_PLAIN: dict[str, Any] = {
    "tensors": "torch" if _HAS_TORCH else "numpy",
    "device": "cuda" if _HAS_GPU else "cpu",
    "strides": "any",
    "alignment": 1,
    "extremes": True,
}
# Tensors that all lie on the host are not refused here.
_FULL: dict[str, Any] = _PLAIN | {
    "far_offsets": _HAS_GPU,
    "errors": {"*": "exact", "*.on_gpu": "skip"},
}


def _canary(op: str) -> Any:
    function = functools.partial(getattr(calls, op), package="kvassay.kv_canary")
    return kernel(op, **_FULL, sglang_limits=True, bad_data="survives")(function)


def _allocator(op: str) -> Any:
    device = _PLAIN["device"] if _HAS_TORCH else NUMPY
    function = functools.partial(getattr(calls, op), package="kvassay.kv_canary", device=device)
    return kernel(op, **_PLAIN, errors={"*": "exact", "*.memory": "skip"})(function)


def _capturer(op: str, **promises: Any) -> Any:
    function = functools.partial(getattr(calls, op), package="kvassay.state_capturer")
    return kernel(op, **_PLAIN, **promises)(function) if _HAS_TORCH else None


scatter_req_token_ids = _canary("scatter_req_token_ids")
verify_plan_allocate = _allocator("verify_plan_allocate")
write_plan_allocate = _allocator("write_plan_allocate")
plan_offsets = _canary("plan_offsets")
plan = _canary("plan")
write = _canary("write")
verify = _canary("verify")
guard_step = kernel("guard_step", **_FULL, bad_data="survives")(
    functools.partial(run, "guard_step")
)
topk_capture = _capturer("topk_capture", errors={"*": "exact", "*.on_gpu": "skip"})
topk_commit = _capturer("topk_commit", bad_data="survives")
topk_get = _capturer("topk_get", errors={"start_len.*": "exact", "*.slot": "exact"})

_ATTENTION: dict[str, Any] = _FULL | {
    "errors": _FULL["errors"] | {"out.*": "skip", "lse.*": "skip"},  # It allocates its results.
    "keeps_non_finite": True,
}
attention_varlen = kernel("attention_varlen", **_ATTENTION, bad_data="survives")(
    attention.fused_infer_attention_varlen
)
attention_merge = kernel("attention_merge", **_ATTENTION)(attention.attention_merge)
attention_paged = kernel("attention_paged", **_FULL, keeps_non_finite=True, bad_data="survives")(
    functools.partial(run, "attention_paged")
)


def _any_op(op: str, **promises: Any) -> Any:
    return kernel(op, **_FULL | promises)(functools.partial(run, op))


class _Offload:
    """For benchmarks. It takes in a cache once, as a server and the peer's adapter do."""

    def __init__(self) -> None:
        self._made_for: Any = None

    def __call__(
        self, kv_indices: Any, layers: Any, host_pages: Any, page_indices: Any, direction: str
    ) -> None:
        if host_pages is not self._made_for:
            self._made_for = host_pages
            self._offloader = KvOffloader([layer["tensor"] for layer in layers], host_pages)
        copy = self._offloader.store_kv if direction == "to_host" else self._offloader.load_kv
        copy(range(kv_indices.shape[0]), kv_indices, page_indices)


kv_store = _any_op("kv_store", keeps_non_finite=True, bad_data="survives")
rope_store = _any_op("rope_store", keeps_non_finite=True, bad_data="survives")
kv_offload = _any_op("kv_offload", bad_data="survives")
kv_offload._when_timed = kernel("kv_offload", **_PLAIN, far_offsets=_HAS_GPU)(_Offload())
verify_layout = _any_op("verify_layout", bad_data="survives")
moe_gate = _any_op("moe_gate")
norm_scale_shift = _any_op("norm_scale_shift")
# It takes the sampling parameters in any shape.
_INFO: dict[str, Any] = _FULL | {"errors": _FULL["errors"] | {"*s.rank": "skip"}}
canary_info = kernel("canary_info", **_INFO, bad_data="survives")(
    functools.partial(calls.canary_info, package="kvassay.kv_canary")
)
