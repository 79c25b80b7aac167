"""Greedy sampling, as a reduction in two stages."""

import numpy as np

import kvassay
from kvassay import In, Out

from .planting import FLOATS, Array, planted, wide

BLOCK = 1024


@kvassay.op(logits=In("tokens vocabulary", FLOATS), ids=Out("tokens", "int64"))
def sample_greedily(logits: Array) -> Array:
    """The first of each row's largest logits."""
    ids: Array = logits.argmax(1)
    return ids


@kvassay.kernel(sample_greedily)
def by_blocks(logits: Array, ids: Array) -> None:
    tokens = np.arange(len(logits))
    best, best_ids = np.full(len(logits), -np.inf, np.float32), np.zeros(len(logits), np.int64)
    for first in range(0, logits.shape[1], BLOCK):
        block = wide(logits[:, first : first + BLOCK])
        winners = block.argmax(1)
        values = block[tokens, winners]
        wins = values >= best if planted("sampling_tie_between_blocks") else values > best
        best[wins], best_ids[wins] = values[wins], first + winners[wins]
    ids[...] = best_ids.astype(np.uint16) if planted("sampling_id_uint16") else best_ids
