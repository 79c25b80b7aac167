"""vLLM's copies of tokens, for sparse attention and for moving a KV cache."""

from typing import Any

import torch

from ...catalogue import gathers as ops
from .._vllm_import import from_vllm
from .common import on_device, triton_kernel


@triton_kernel(ops.pad_requests, dtypes="bfloat16")
def pad_requests(x: Any, starts: Any) -> Any:
    padded = from_vllm("v1.attention.ops.common", "pack_seq_triton")(x, starts.diff(), 0)
    # Its rows are only as long as the longest request.
    return torch.nn.functional.pad(padded, (0, 0, 0, len(x) - padded.shape[1]))


@triton_kernel(
    ops.read_pages,
    rows="cache",
    dtypes="bfloat16",
    far_offsets=True,
    recompiles={"heads": [2], "dim": [8, 128], "page": [16]},
)
def read_pages(chosen: Any, cache: Any, out: Any) -> None:
    """The copy with which the connector for the 3FS file system saves a layer's pages."""
    pages, heads, page, dim = cache.shape
    tokens = [each * page + offset for each in chosen.tolist() for offset in range(page)]
    module = "distributed.kv_transfer.kv_connector.v1.hf3fs.utils.gather_scatter_helper"
    from_vllm(module, "gather_kv_caches")(
        on_device([cache.data_ptr()], torch.int64, cache),
        *(pages * page, out[None], tokens, page, heads, dim, cache.stride()),
    )
