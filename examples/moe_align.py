"""Sorts tokens into blocks by expert. With atomics, an expert's tokens come in any order."""

import numpy as np

import kvassay
from kvassay import Choice, Index, Out


def padded_counts(topk_ids, experts, block):
    return -(-np.bincount(topk_ids.ravel(), minlength=experts) // block) * block


def has_each_experts_tokens(topk_ids, experts, block, sorted_ids):
    ends = np.cumsum(padded_counts(topk_ids, experts, block))
    for expert, part in enumerate(np.split(sorted_ids, ends)[:-1]):
        wanted = np.flatnonzero(topk_ids == expert)
        if not np.array_equal(np.sort(part[: len(wanted)]), wanted):
            return f"expert {expert} has {part.tolist()}, and its tokens are {wanted.tolist()}"
        if (part[len(wanted) :] != topk_ids.size).any():
            return f"expert {expert} is padded with {part[len(wanted) :].tolist()}"
    return None


def agrees_up_to_the_end(topk_ids, experts, block, expert_ids):
    wanted = np.repeat(np.arange(experts), padded_counts(topk_ids, experts, block) // block)
    return expert_ids[: len(wanted)] == wanted


@kvassay.op(
    topk_ids=Index("tokens k", "int32|int64", into="experts", unique="row"),
    experts=Choice(8, 60, 64, 256),
    block=Choice(4, 16, 64),
    sorted_ids=Out("capacity", "int32", judge=has_each_experts_tokens),
    expert_ids=Out("blocks", "int32", judge=agrees_up_to_the_end),
    padded_total=Out("1", "int32"),
    sizes={
        "k": range(1, 9),
        "capacity": "tokens * k + experts * (block - 1)",
        "blocks": "(capacity + block - 1) // block",
    },
)
def moe_align_block_size(topk_ids, experts, block, capacity, blocks):
    counts = padded_counts(topk_ids, experts, block)
    sorted_ids = np.full(capacity, topk_ids.size)
    for expert, start in enumerate(np.cumsum(counts) - counts):
        tokens = np.flatnonzero(topk_ids == expert)
        sorted_ids[start : start + len(tokens)] = tokens
    expert_ids = np.zeros(blocks, int)
    expert_ids[: counts.sum() // block] = np.repeat(np.arange(experts), counts // block)
    return sorted_ids, expert_ids, [counts.sum()]


@kvassay.kernel(moe_align_block_size)
def from_the_last_token(topk_ids, experts, block, sorted_ids, expert_ids, padded_total):
    counts = padded_counts(topk_ids, experts, block)
    cursors = np.cumsum(counts) - counts
    padded_total[0] = counts.sum()
    sorted_ids[: counts.sum()] = topk_ids.size
    for token, expert in reversed(list(enumerate(topk_ids.ravel()))):
        sorted_ids[cursors[expert]] = token
        expert_ids[cursors[expert] // block] = expert
        cursors[expert] += 1
