"""The verification of draft tokens in speculative decoding.

A draft is a tree whose node 0 is the root. The parent of node i is `forks[i] % i`, so that any
integers describe a tree. A `path` names nodes by flat indices, which count through the batch.
"""

from typing import Any

import numpy as np

from .. import In, Index, InOut, Int, Lengths, Out, op

_NO_NODE = -1
_NODES = range(1, 65)
_FORKS = Lengths("batch nodes", "int64", most=63)
_LAST_COIN = 1 - 2.0**-24
_COINS: dict[str, Any] = {
    "coins": In("batch nodes", "float32", values=(0.0, _LAST_COIN)),
    "last_coins": In("batch", "float32", values=(0.0, 1.25)),
}
_WEIGHTS = In("batch nodes vocab", "float32", values=(-1.0, 1.0))
# How far a float32 sum of probabilities may be off.
_MASS_ERROR = 1e-5


def parents_of(forks: Any) -> Any:
    """The root's parent is -1."""
    nodes = np.arange(forks.shape[1])
    return np.where(nodes > 0, forks % np.maximum(nodes, 1), _NO_NODE)


def links_of(forks: Any) -> tuple[Any, Any]:
    """Each node's first child and its next sibling, or -1 where it has none."""
    parents, requests = parents_of(forks), np.arange(len(forks))
    children, siblings = np.full((2, *forks.shape), _NO_NODE)
    for node in reversed(range(1, forks.shape[1])):
        siblings[:, node] = children[requests, parents[:, node]]
        children[requests, parents[:, node]] = node
    return children, siblings


def ancestry_of(forks: Any) -> Any:
    """Element [b, i, j] tells whether node j is node i or lies above it."""
    parents, requests = parents_of(forks), np.arange(len(forks))
    mask = np.tile(np.eye(forks.shape[1], dtype=bool), (len(forks), 1, 1))
    for node in range(1, forks.shape[1]):
        mask[:, node] |= mask[requests, parents[:, node]]
    return mask


def distribution_of(weights: Any) -> Any:
    """A weight under 0.001 rules its token out, as top-k does. A row without any is uniform."""
    kept = np.where(weights > 2.0**-10, weights, 0)
    kept = kept + ~kept.any(axis=-1, keepdims=True)
    return kept / kept.sum(axis=-1, keepdims=True)


def below_one(last_coins: Any) -> Any:
    """A fifth of them become the largest coin there is, at which the rounding of sums matters."""
    return last_coins.clip(None, _LAST_COIN)


@op(
    forks=_FORKS,
    lengths=Lengths("batch", "int64", most=1 << 20),
    positions=Out("batch nodes", "int64"),
    children=Out("batch nodes", "int64"),
    siblings=Out("batch nodes", "int64"),
    sizes={"nodes": _NODES},
)
def link_draft_tree(forks: Any, lengths: Any) -> tuple[Any, Any, Any]:
    """Gives each node's position after its request's tokens, its first child and next sibling."""
    return lengths[:, None] + ancestry_of(forks).sum(axis=2) - 1, *links_of(forks)


@op(forks=_FORKS, mask=Out("batch nodes nodes", "bool"), sizes={"nodes": _NODES})
def mask_draft_tree(forks: Any) -> Any:
    """Lets each node attend to itself and to the nodes above it."""
    return ancestry_of(forks)


@op(
    forks=_FORKS,
    drafts=Index("batch nodes", "int64", into="vocab"),
    targets=Index("batch nodes", "int64", into="vocab"),
    next_tokens=InOut("batch nodes", "int32"),
    path=InOut("batch depth", "int32"),
    accepted=Out("batch", "int32"),
    # A tiny vocabulary makes long paths likely.
    sizes={"nodes": _NODES, "depth": range(1, 17), "vocab": [1, 2, 3, 152064]},
    workloads={"decode": {"batch": 64, "nodes": 32, "depth": 6, "vocab": 2}},
)
def verify_tree_greedy(
    forks: Any, drafts: Any, targets: Any, next_tokens: Any, path: Any, depth: int
) -> Any:
    """Walks from the root to the first child that holds the target's token, again and again."""
    accepted = np.zeros(len(forks), int)
    for request, parents in enumerate(parents_of(forks)):
        walk = [0]
        while len(walk) < depth:
            is_right = (parents == walk[-1]) & (drafts[request] == targets[request, walk[-1]])
            if not is_right.any():
                break
            walk.append(int(is_right.argmax()))
        path[request, : len(walk)] = request * len(parents) + np.array(walk)
        next_tokens[request, walk] = targets[request, walk]
        accepted[request] = len(walk) - 1
    return accepted


def _drawn(masses: Any, coin: Any) -> int:
    """The first token at which the running sum passes the coin's share of the whole."""
    sums = masses.cumsum()
    return int(min(np.searchsorted(sums, below_one(coin) * sums[-1], "right"), sums.argmax()))


def _check_draw(token: int, masses: Any, target: Any, coin: Any) -> None:
    assert 0 <= token < len(masses), "the drawn token is out of range"
    assert target[token] > 0, "the drawn token has a probability of 0"
    before, point = masses[:token].sum(), below_one(coin) * masses.sum()
    is_hit = before - _MASS_ERROR <= point <= before + masses[token] + _MASS_ERROR
    assert is_hit, "the drawn token is not the one that the coin points to"


def _left_by_chain(target: Any, draft: Any, count: int) -> Any:
    return target[count] if count == len(draft) else np.maximum(target[count] - draft[count], 0)


def _is_drawn_from_the_rest(
    target_weights: Any, draft_weights: Any, last_coins: Any, accepted: Any, last_tokens: Any
) -> None:
    targets, drafts = distribution_of(target_weights), distribution_of(draft_weights)
    for request, count in enumerate(accepted.clip(0, drafts.shape[1])):
        masses = _left_by_chain(targets[request], drafts[request], count)
        _check_draw(last_tokens[request], masses, targets[request, count], last_coins[request])


@op(
    drafts=Index("batch nodes", "int64", into="vocab"),
    target_weights=_WEIGHTS,
    draft_weights=In("batch steps vocab", "float32", values=(0.01, 1.0)),
    **_COINS,
    accepted=Out("batch", "int32"),
    last_tokens=Out("batch", "int32", judge=_is_drawn_from_the_rest),
    sizes={"steps": range(1, 9), "nodes": "steps + 1", "vocab": range(1, 262145)},
    workloads={"decode": {"batch": 16, "steps": 3, "vocab": 131072}},
)
def verify_chain_by_sampling(
    drafts: Any, target_weights: Any, draft_weights: Any, coins: Any, last_coins: Any, steps: int
) -> tuple[Any, Any]:
    """Accepts drafts while coin * q < p, and then draws a token from what p has more than q."""
    accepted, last_tokens = np.zeros((2, len(drafts)), int)
    targets, proposals = distribution_of(target_weights), distribution_of(draft_weights)
    for request, (p, q) in enumerate(zip(targets, proposals, strict=True)):
        drafted = np.arange(steps), drafts[request, 1:]
        count = (coins[request, :steps] * q[drafted] < p[drafted]).cumprod().sum()
        masses = _left_by_chain(p, q, count)
        accepted[request] = count
        last_tokens[request] = _drawn(masses if masses.any() else p[count], last_coins[request])
    return accepted, last_tokens


def _left_by_tree(parents: Any, drafts: Any, target: Any, node: int, depth: int) -> Any:
    """The children of the last node have all been turned down, unless the path was full."""
    masses, above, length = target.copy(), parents[node], 1
    while above != _NO_NODE:
        above, length = parents[above], length + 1
    if length < depth:
        masses[drafts[parents == node]] = 0
    return masses


def _is_drawn_beside_the_children(
    forks: Any,
    drafts: Any,
    target_weights: Any,
    last_coins: Any,
    depth: int,
    last_nodes: Any,
    last_tokens: Any,
) -> None:
    targets, parents = distribution_of(target_weights), parents_of(forks)
    for request, node in enumerate(last_nodes.clip(0, forks.shape[1] - 1)):
        target = targets[request, node]
        masses = _left_by_tree(parents[request], drafts[request], target, node, depth)
        _check_draw(last_tokens[request], masses, target, last_coins[request])


@op(
    forks=_FORKS,
    drafts=Index("batch nodes", "int64", into="vocab", unique="row"),
    target_weights=_WEIGHTS,
    **_COINS,
    depth=Int(1, 16),
    last_nodes=Out("batch", "int32"),
    last_tokens=Out("batch", "int32", judge=_is_drawn_beside_the_children),
    sizes={"nodes": _NODES, "vocab": range(1, 262145)},
)
def verify_tree_by_sampling(
    forks: Any, drafts: Any, target_weights: Any, coins: Any, last_coins: Any, depth: int
) -> tuple[Any, Any]:
    """Walks to the child whose probability a node's coin falls on, or else draws another token."""
    last_nodes, last_tokens = np.zeros((2, len(forks)), int)
    targets = distribution_of(target_weights)
    for request, parents in enumerate(parents_of(forks)):
        node = 0
        for _ in range(1, depth):
            children = np.flatnonzero(parents == node)
            sums = targets[request, node, drafts[request, children]].cumsum()
            if not (is_passed := coins[request, node] < sums).any():
                break
            node = children[is_passed.argmax()]
        target = targets[request, node]
        masses = _left_by_tree(parents, drafts[request], target, node, depth)
        last_nodes[request] = node
        last_tokens[request] = _drawn(masses if masses.any() else target, last_coins[request])
    return last_nodes, last_tokens
