"""A top-k, whose ties may be broken either way. A judge decides on the indices."""

import numpy as np

import kvassay
from kvassay import In, Int, Out, Rule


def picks_the_values(scores, values, indices):
    assert (indices >= 0).all() and (indices < scores.shape[1]).all(), "an index is out of range"
    assert (np.diff(np.sort(indices), axis=1) > 0).all(), "an index comes twice"
    assert (np.take_along_axis(scores, indices, 1) == values).all(), "an index has another score"


@kvassay.op(
    scores=In("tokens experts", "float16|float32"),
    k=Int(1, 16),
    values=Out("tokens k", like="scores"),
    indices=Out("tokens k", "int32", judge=picks_the_values),
    rules={"k_fits": Rule("k <= experts", ValueError, "k is {k}, but there are {experts} experts")},
)
def topk(scores, k):
    """The k largest scores of each token, from the largest down."""
    indices = np.argsort(-scores, axis=1)[:, :k]
    return np.take_along_axis(scores, indices, 1), indices


@kvassay.kernel(topk)
def last_of_equals_first(scores, k, values, indices):
    if k > scores.shape[1]:
        raise ValueError(f"k is {k}, but there are {scores.shape[1]} experts")
    indices[...] = np.argsort(scores, axis=1, kind="stable")[:, ::-1][:, :k]
    values[...] = np.take_along_axis(scores, indices, 1)
