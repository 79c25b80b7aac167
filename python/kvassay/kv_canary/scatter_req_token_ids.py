from .._calls import launch
from .._frameworks import Tensor

# A batch must have fewer requests than this. SGLang's tests import the name.
_SCATTER_BATCH_BLOCK = 512


def launch_scatter_req_token_ids_kernel(
    *, flat_in: Tensor, offsets: Tensor, req_pool_indices: Tensor, pool_out: Tensor
) -> None:
    """Copies each request's tokens to the start of its row of the pool."""
    arguments = {
        "flat_in": flat_in,
        "offsets": offsets,
        "req_pool_indices": req_pool_indices,
        "pool_out": pool_out,
        "limits": "sglang",
    }
    launch("scatter_req_token_ids", arguments)
