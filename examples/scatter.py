import kvassay


@kvassay.kernel("scatter_req_token_ids")
def scatter(flat_in, offsets, req_pool_indices, pool_out):
    for request, row in enumerate(req_pool_indices):
        tokens = flat_in[offsets[request] : offsets[request + 1]][: pool_out.shape[1]]
        if len(tokens) > 0:
            pool_out[row, : len(tokens)] = tokens
