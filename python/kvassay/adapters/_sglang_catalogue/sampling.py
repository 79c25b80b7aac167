"""SGLang's kernels between the logits and the sampled token."""

from typing import Any

import torch

from ... import kernel
from ...catalogue import logits as logit_ops
from ...catalogue import sampling
from .._sglang_import import ops
from .common import CUDA, TRITON, with_row_strides

# The renormalisers copy what is not contiguous, and are compiled for each size of vocabulary.
_RENORM: dict[str, Any] = CUDA | {"dtypes": "float32"}


@kernel(sampling.top_k_renorm, **_RENORM, recompiles={"vocab": [7, 1000, 5000]})
def top_k_renorm(probs: Any, top_k: Any) -> Any:
    return ops("sampling.renorm_triton").top_k_renorm_probs_triton(probs, top_k)


@kernel(sampling.top_p_renorm, **_RENORM, recompiles={"vocab": [7, 5000], "rows": [3]})
def top_p_renorm(logits: Any, top_p: Any) -> Any:
    return ops("sampling.renorm_triton").top_p_renorm_probs_triton(logits.softmax(1), top_p)


@kernel(sampling.softmax, **CUDA, recompiles={"vocab": [1000]})
def softmax(logits: Any, temperature: Any, probs: Any) -> None:
    ops("sampling.softmax_jit").softmax(logits, temperature, out=probs)


# It leaves a vocabulary of up to 2048 tokens to PyTorch.
@kernel(sampling.softmax.renamed("softmax_triton"), **TRITON, recompiles={"vocab": [2049, 9000]})
def softmax_triton(logits: Any, temperature: Any) -> Any:
    divisors = torch.ones_like(logits[:, :1]) if temperature is None else temperature[:, None]
    return ops("sampling.softmax_triton").temperature_softmax(logits, divisors)


@kernel(logit_ops.greedy_tokens, **CUDA, dtypes="float32", limits={"vocab": range(8, 262145, 8)})
def greedy_tokens(logits: Any, out: Any) -> None:
    ops("sampling.argmax_jit").argmax(logits, out)


@kernel(logit_ops.apply_token_bitmask, **with_row_strides("logits"), dtypes="float32")
def apply_token_bitmask(logits: Any, rows: Any, bitmask: Any) -> None:
    # It looks a mask up by its row of the logits.
    by_row = bitmask.new_zeros(len(logits), bitmask.shape[1])
    by_row[rows.long()] = bitmask
    ops("grammar.bitmask_ops").apply_token_bitmask_inplace_triton(logits, by_row, rows.tolist())


@kernel(
    sampling.top_k_select,
    **TRITON,
    dtypes="float32",
    recompiles={"k": [1, 6], "vocab": [20, 72, 65537], "is_sorted": [True]},
)
def top_k_select(scores: Any, k: int, is_sorted: bool) -> Any:
    """The choice of experts in Inkling's router. It always sorts them."""
    values, indices = ops("moe.gate_topk").gate_topk(scores, k)
    return values, indices.long()
