"""SGLang's kernels for our ops, all but attention: `--plugin sglang`.

The kernels for the catalogue's ops are in _sglang_catalogue, and those for the built-in ops here.
The latter are held to more than they promise, on bad data, so that the findings show what an
engine's own mistake would do. docs/findings.md keeps the two apart.
"""

from typing import Any

from .. import kernel
from . import _sglang_calls as calls
from . import _sglang_catalogue as catalogue  # noqa: F401
from . import _sglang_forward as forward
from ._sglang_import import bypass_top_level_imports, is_newest_interface
from ._sglang_step import Step

bypass_top_level_imports("kv_canary", "kvcache", "attention", "moe", "speculative")
_IS_NEWEST = is_newest_interface()

_CANARY: dict[str, Any] = {
    "tensors": "torch",
    "sglang_limits": True,
    "far_offsets": True,
    "bad_data": "survives",
    "compile_time": 600,
}
_CAPTURER: dict[str, Any] = {"tensors": "torch", "strides": "any", "alignment": 1}
# The rules that kvassay adds to every op.
_OURS: dict[str, Any] = dict.fromkeys(
    ["*.negative_layout", "*.alignment", "*overlap", "*.on_gpu"], "skip"
)

_PLAN: dict[str, Any] = {
    **_CANARY,
    "recompiles": {
        "verify_capacity": [2, 4096],
        "write_req_capacity": [4, 300],
        "swa_window_size": [0, 3],
    },
    "limits": {"requests": 300},
    "errors": {"*": "exact", **_OURS, "*.batch_limit": "skip"},
}
# It checks these in C++, with messages that hold its source paths.
_CHECKED_IN_CPP = dict.fromkeys(
    ["*.dtype", "*.rank", "*.length", "*.device", "*.columns", "*.slot_bytes"], "any"
)
# Before 1.0, a source had to be contiguous, and these rules were other ones.
_OLD_SOURCE_RULES = [f"real_kv_sources.{check}" for check in ("width", "page_fit", "contiguous")]
_WRITE_OR_VERIFY: dict[str, Any] = {
    **_CANARY,
    "errors": {
        "*": "exact",
        **_OURS,
        **_CHECKED_IN_CPP,
        **dict.fromkeys(["*.range", "*.slot_alignment"], "skip"),
        **dict.fromkeys([] if _IS_NEWEST else _OLD_SOURCE_RULES, "skip"),
    },
}

scatter_req_token_ids = kernel(
    "scatter_req_token_ids",
    **_CANARY,
    strides="any",
    errors={"*": "exact", **_OURS, "*.device": "skip", "*.batch_limit": "skip"},
)(calls.scatter_req_token_ids)
verify_plan_allocate = kernel(
    "verify_plan_allocate", tensors="torch", errors={"*.positive": "exact"}
)(calls.verify_plan_allocate)
write_plan_allocate = kernel(
    "write_plan_allocate", tensors="torch", errors={"*.positive": "exact"}
)(calls.write_plan_allocate)
plan_offsets = kernel("plan_offsets", **_PLAN)(calls.plan_offsets)
# It clears write_offsets before it checks, and leaves the checks of its second stage to C++.
plan = kernel(
    "plan",
    **_PLAN
    | {
        "errors": _PLAN["errors"]
        | {
            f"{tensor}.{check}": "any"
            for tensor in ["verify_*_indices", "verify_expected_*", "req_to_verify_*"]
            for check in ["contiguous", "dtype", "rank", "length", "device"]
        }
    },
    refusal_may_write=True,
)(calls.plan)
write = kernel("write", **_WRITE_OR_VERIFY)(calls.write)
verify = kernel("verify", **_WRITE_OR_VERIFY)(calls.verify)
topk_capture = kernel("topk_capture", **_CAPTURER)(calls.topk_capture)
topk_commit = kernel("topk_commit", **_CAPTURER, bad_data="survives")(
    calls.topk_commit_without_padding
)
topk_get = kernel("topk_get", **_CAPTURER, errors={"start_len.*": "exact"})(calls.topk_get)

_JIT: dict[str, Any] = {"tensors": "torch", "compile_time": 600}
kv_store = kernel(
    "kv_store",
    **_JIT,
    dtypes="bfloat16|float8_e4m3fn|int32|int64",
    recompiles={"k_width": [128, 576], "v_width": [128]},
)(forward.checked_kv_store)
rope_store = kernel(
    "rope_store",
    **_JIT,
    dtypes="bfloat16|int32|int64",
    recompiles={"dim": [64, 128]},
)(forward.checked_rope_store)
verify_layout = kernel("verify_layout", **_JIT)(forward.verify_layout)
moe_gate = kernel(
    "moe_gate",
    **_JIT,
    dtypes="float32|int32",
    recompiles={
        "experts": [64, 256],
        "topk": [6],
        "num_expert_group": [1, 8],
        "topk_group": [1],
        "num_fused_shared_experts": [0, 1],
    },
)(forward.checked_moe_gate)
if _IS_NEWEST:
    canary_info = kernel("canary_info", **_JIT, bad_data="survives")(calls.canary_info)
    norm_scale_shift = kernel(
        "norm_scale_shift",
        **_JIT,
        dtypes="bfloat16",
        strides="contiguous",
        alignment=16,
        # The RMS norm is compiled for each eps, and the layer norm takes one sequence.
        limits={"batch": [1], "tokens": range(1, 1 << 20), "eps": (1e-5, 1e-5)},
        recompiles={"dim": [100, 1536]},
    )(forward.norm_scale_shift)

# A benchmark needs no limit on the shapes that get compiled, and must not time the adapter's test.
plan._when_timed = kernel("plan", **_CANARY)(calls.plan)
topk_commit._when_timed = kernel("topk_commit", **_CAPTURER)(calls.topk_commit)
guard_step = kernel("guard_step", tensors="torch", far_offsets=True, compile_time=600)(Step())
guard_step._is_only_timed = True
kv_store._when_timed = kernel("kv_store", **_JIT)(forward.kv_store)
rope_store._when_timed = kernel("rope_store", **_JIT)(forward.rope_store)
moe_gate._when_timed = kernel("moe_gate", **_JIT)(forward.moe_gate)
kv_offload = kernel("kv_offload", **_JIT, strides="any", far_offsets=True)(forward.Offload())
kv_offload._is_only_timed = True
