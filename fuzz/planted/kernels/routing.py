"""The router of a mixture of experts."""

import numpy as np

import kvassay
from kvassay import In, Int, Out

from .planting import FLOATS, Array, planted, wide


def highest(logits: Array, top_k: int) -> Array:
    return np.sort(logits, 1)[:, ::-1][:, :top_k]


def are_the_best_experts(logits: Array, ids: Array, top_k: int) -> None:
    assert ((ids >= 0) & (ids < logits.shape[1])).all(), "there is no such expert"
    assert np.diff(np.sort(ids, 1), axis=1).all(), "a token has an expert twice"
    chosen = np.take_along_axis(logits, ids, 1)
    assert np.array_equal(chosen, highest(logits, top_k)), "a better expert was passed over"


@kvassay.op(
    logits=In("tokens experts", FLOATS),
    top_k=Int(1, 8),
    weights=Out("tokens top_k", "float32"),
    ids=Out("tokens top_k", "int32", judge=are_the_best_experts),
    constraints=["top_k <= experts"],
)
def route_to_experts(logits: Array, top_k: int) -> tuple[Array, Array]:
    """Each token's best experts, from the best down, with the softmax of their logits."""
    best = highest(logits, top_k)
    weights = np.exp(best - best[:, :1])
    return weights / weights.sum(1, keepdims=True), np.argsort(-logits, 1)[:, :top_k]


@kvassay.kernel(route_to_experts)
def route(logits: Array, top_k: int, weights: Array, ids: Array) -> None:
    left = wide(logits)
    if planted("routing_padding_is_zero"):
        left = np.pad(left, ((0, 0), (0, -left.shape[1] % 32)))
    tokens, best = np.arange(len(left)), np.empty((len(left), top_k), np.float32)
    for rank in range(top_k):
        winners = left.argmax(1)
        best[:, rank] = left[tokens, winners]
        ids[:, rank] = winners.astype(np.uint8) if planted("routing_384_experts") else winners
        left[tokens, winners] = -np.inf
        if planted("routing_ties_dropped"):
            left[left == best[:, rank, None]] = -np.inf
    powers = np.exp(best - best[:, :1])
    weights[...] = powers / powers.sum(1, keepdims=True)
