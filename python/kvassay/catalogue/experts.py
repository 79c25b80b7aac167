"""The steps around a mixture of experts: choosing them, sorting tokens by them, and summing."""

from typing import Any

import numpy as np

from .. import Choice, Float, In, Index, InOut, Int, Out, op
from ._dtypes import FLOATS
from .activations import sigmoid, silu_and_mul

_NO_EXPERT = -1
# Scores that are this near, as a share of the largest, may have either order in float32.
_NEAR = 1e-5


def _padded_counts(ids: Any, experts: int, block: int) -> Any:
    """The tokens without an expert form a group too, which comes first."""
    return -(-np.bincount(ids.ravel() - _NO_EXPERT, minlength=experts + 1) // block) * block


def _groups_of_places(ids: Any, experts: int, block: int) -> Any:
    return np.repeat(np.arange(_NO_EXPERT, experts), _padded_counts(ids, experts, block))


def _sorted_choices(ids: Any, experts: int, block: int) -> Any:
    order = np.argsort(ids.ravel(), kind="stable")
    groups, places = ids.ravel()[order], _groups_of_places(ids, experts, block)
    ranks = np.arange(ids.size) - np.searchsorted(groups, groups)
    choices = np.full(len(places), ids.size)
    choices[np.searchsorted(places, groups) + ranks] = order
    return choices


def _has_each_groups_choices(ids: Any, experts: int, block: int, sorted_choices: Any) -> None:
    """The order within a group is free, but its padding comes last."""
    wanted = _sorted_choices(ids, experts, block)
    given = sorted_choices[: len(wanted)]
    assert ((given == ids.size) == (wanted == ids.size)).all(), "the padding is out of place"
    in_order = given[np.lexsort((given, _groups_of_places(ids, experts, block)))]
    assert (in_order == wanted).all(), "a group does not hold its expert's tokens"


def _names_each_blocks_expert(ids: Any, experts: int, block: int, block_experts: Any) -> None:
    wanted = _groups_of_places(ids, experts, block)[::block]
    assert (block_experts[: len(wanted)] == wanted).all(), "a block has the wrong expert"


@op(
    ids=Index("tokens k", "int32|int64", into="experts", skip=_NO_EXPERT),
    experts=Choice(8, 32, 60, 64, 128, 256, 384, 1023, 1024, 4095, 8191),
    block=Choice(16, 1, 4, 64, 128),
    sorted_choices=Out("capacity", "int32", judge=_has_each_groups_choices),
    block_experts=Out("blocks", "int32", judge=_names_each_blocks_expert),
    padded_total=Out("1", "int32"),
    sizes={
        "k": range(1, 17),
        "choices": "tokens * k",
        # The smaller of `choices` and `experts + 1`, which is the most groups that can be in use.
        "groups": "choices - (choices > experts + 1) * (choices - experts - 1)",
        "capacity": "choices + groups * (block - 1)",
        "blocks": "(capacity + block - 1) // block",
    },
    workloads={"prefill": {"tokens": 4096, "k": 8, "experts": 256, "block": 64}},
)
def align_to_expert_blocks(
    ids: Any, experts: int, block: int, capacity: int, blocks: int
) -> tuple[Any, Any, Any]:
    """Groups the flat indices of `ids` by expert, and pads each group to whole blocks."""
    choices = _sorted_choices(ids, experts, block)
    owners = _groups_of_places(ids, experts, block)[::block]
    return (
        np.pad(choices, (0, capacity - len(choices))),
        np.pad(owners, (0, blocks - len(owners))),
        [len(choices)],
    )


def _gates(logits: Any, scoring: str) -> Any:
    if scoring == "sigmoid":
        return sigmoid(logits)
    return np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))


def _scores(logits: Any, bias: Any, scoring: str) -> Any:
    return _gates(logits, scoring) + (0 if bias is None else bias)


def _weights(logits: Any, scoring: str, renormalize: bool, ids: Any) -> Any:
    gates = np.take_along_axis(_gates(logits, scoring), ids, 1)
    return gates / gates.sum(axis=1, keepdims=True) if renormalize else gates


def _are_the_best(logits: Any, bias: Any, scoring: str, k: int, ids: Any) -> None:
    assert ((ids >= 0) & (ids < logits.shape[1])).all(), "an expert is out of range"
    assert np.diff(np.sort(ids), axis=1).all(), "an expert is chosen twice"
    scores = _scores(logits, bias, scoring)
    least = np.sort(scores)[:, -k] - _NEAR * np.abs(scores).max(axis=1)
    worst = np.take_along_axis(scores, ids, 1).min(axis=1)
    assert (worst >= least).all(), "an expert with a higher score is left out"


def _are_the_gates(logits: Any, scoring: str, renormalize: bool, ids: Any, weights: Any) -> None:
    wanted = _weights(logits, scoring, renormalize, ids.clip(0, logits.shape[1] - 1))
    assert np.allclose(weights, wanted, 2 * _NEAR, 0), "a weight is not its expert's gate"


@op(
    logits=In("tokens experts", "float32|bfloat16|float16", values=(-16.0, 16.0)),
    bias=In("experts", "float32", values=(-8.0, 8.0), optional=True),
    scoring=Choice("sigmoid", "softmax"),
    k=Int(1, 16),
    renormalize=Choice(True, False),
    weights=Out("tokens k", "float32", judge=_are_the_gates),
    ids=Out("tokens k", "int32", judge=_are_the_best),
    sizes={"experts": [256, 2, 8, 16, 60, 64, 128, 160, 384, 512]},
    constraints=["k <= experts"],
    workloads={"prefill": {"tokens": 4096, "experts": 256, "k": 8}},
)
def choose_experts(
    logits: Any, bias: Any, scoring: str, k: int, renormalize: bool
) -> tuple[Any, Any]:
    """Picks the k experts with the largest gate plus bias, in any order, and gives their gates."""
    ids = np.argsort(-_scores(logits, bias, scoring), axis=1)[:, :k]
    return _weights(logits, scoring, renormalize, ids), ids


@op(
    x=In("tokens 2*dim", FLOATS),
    block_experts=Index("blocks", "int32", into="experts", skip=_NO_EXPERT),
    block=Choice(1, 4, 16, 64),
    out=InOut("tokens dim", like="x"),
    sizes={"dim": range(1, 8193), "experts": [8], "blocks": "(tokens + block - 1) // block"},
)
def silu_and_mul_for_experts(x: Any, block_experts: Any, block: int, out: Any, dim: int) -> None:
    """Is `silu_and_mul` for the blocks of rows that have an expert, and leaves the others alone."""
    has_expert = block_experts[np.arange(len(x)) // block] != _NO_EXPERT
    out[has_expert] = silu_and_mul(x[has_expert], dim)


@op(
    parts=In("tokens k hidden", FLOATS),
    weights=In("tokens k", "float32", values=(0.0, 1.0), optional=True),
    ids=Index("tokens k", "int32|int64", into="experts", skip=_NO_EXPERT, optional=True),
    scale=Float(1.0, 2.5),
    out=Out("tokens hidden", like="parts"),
    sizes={"k": range(1, 17), "hidden": range(1, 16385), "experts": [256]},
    workloads={"prefill": {"tokens": 1024, "k": 8, "hidden": 4096}},
)
def sum_experts(parts: Any, weights: Any, ids: Any, scale: float) -> Any:
    """Adds up the weighted results of each token's experts, but for those whose id is -1."""
    terms = parts if weights is None else parts * weights[:, :, None]
    if ids is not None:
        terms = np.where(ids[:, :, None] == _NO_EXPERT, 0, terms)
    return terms.sum(axis=1) * scale
