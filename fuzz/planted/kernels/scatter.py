"""The scatter of each request's tokens into its row of a pool."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

import kvassay

from .planting import Array, planted


@kvassay.kernel("scatter_req_token_ids")
def scatter(flat_in: Array, offsets: Array, req_pool_indices: Array, pool_out: Array) -> None:
    if planted("scatter_one_past_the_row"):
        pool_out = as_strided(pool_out, (len(pool_out), pool_out.shape[1] + 1))
    if planted("scatter_2_to_the_20_tokens"):
        offsets = np.minimum(offsets, 1 << 20)
    lengths = np.minimum(np.diff(offsets), pool_out.shape[1])
    if planted("scatter_empty_request_shifts_rows"):
        req_pool_indices = req_pool_indices[np.cumsum(np.diff(offsets) > 0) - 1]

    requests = np.repeat(np.arange(len(lengths)), lengths)
    columns = np.arange(len(requests)) - (np.cumsum(lengths) - lengths)[requests]
    tokens = flat_in[offsets[requests] + columns]
    pool_out[req_pool_indices[requests], columns] = tokens.astype(np.int32)
