"""FlashInfer's softmax, filters, top-k and samplers."""

from typing import Any

import kvassay
from kvassay.catalogue import sampling

from ._shared import CUDA, NOT_EMPTY, function

_ROWS: dict[str, Any] = CUDA | {"strides": "contiguous", "limits": {"rows": NOT_EMPTY}}


@kvassay.kernel(sampling.softmax, **_ROWS)
def softmax(logits: Any, temperature: Any) -> Any:
    return function("sampling.softmax")(logits, temperature)


@kvassay.kernel(sampling.top_k_mask, **_ROWS)
def top_k_mask(logits: Any, top_k: Any) -> Any:
    try:
        return function("sampling.top_k_mask_logits")(logits, top_k)
    except RuntimeError as error:
        if "16 or fewer SMs" in str(error):
            raise kvassay.Unsupported("so long a row needs over 16 multiprocessors") from None
        raise


@kvassay.kernel(sampling.top_k_renorm, **_ROWS)
def top_k_renorm(probs: Any, top_k: Any) -> Any:
    return function("sampling.top_k_renorm_probs")(probs, top_k)


@kvassay.kernel(sampling.top_p_renorm, **_ROWS)
def top_p_renorm(logits: Any, top_p: Any) -> Any:
    return function("sampling.top_p_renorm_probs")(logits.softmax(1), top_p)


# The flag matters only to the radix search, which shorter rows do not get.
@kvassay.kernel(
    sampling.top_p_renorm.renamed("top_p_renorm_deterministic"),
    **CUDA,
    strides="contiguous",
    limits={"rows": NOT_EMPTY, "vocab": range(2048, 262145)},
)
def top_p_renorm_deterministic(logits: Any, top_p: Any) -> Any:
    return function("sampling.top_p_renorm_probs")(logits.softmax(1), top_p, is_deterministic=True)


@kvassay.kernel(sampling.top_k_select, **_ROWS)
def top_k_select(scores: Any, k: int, is_sorted: bool) -> Any:
    return function("topk.top_k")(scores, k, sorted=is_sorted)


@kvassay.kernel(sampling.top_k_select.renamed("top_k_select_deterministic"), **_ROWS)
def top_k_select_deterministic(scores: Any, k: int, is_sorted: bool) -> Any:
    return function("topk.top_k")(scores, k, sorted=is_sorted, deterministic=True)


@kvassay.kernel(sampling.sample_top_k_top_p, **_ROWS)
def sample_top_k_top_p(logits: Any, top_k: Any, top_p: Any, seed: int) -> Any:
    probs, stream = logits.softmax(1), {"seed": seed, "offset": 0}
    if top_k is not None and top_p is not None:
        sample = function("sampling.top_k_top_p_sampling_from_probs")
        return sample(probs, top_k, top_p, filter_apply_order="joint", **stream)
    if top_k is not None:
        return function("sampling.top_k_sampling_from_probs")(probs, top_k, **stream)
    if top_p is not None:
        return function("sampling.top_p_sampling_from_probs")(probs, top_p, **stream)
    return function("sampling.sampling_from_probs")(probs, **stream)


@kvassay.kernel(sampling.sample_min_p, **_ROWS)
def sample_min_p(logits: Any, min_p: Any, seed: int) -> Any:
    sample = function("sampling.min_p_sampling_from_probs")
    return sample(logits.softmax(1), min_p, seed=seed, offset=0)
