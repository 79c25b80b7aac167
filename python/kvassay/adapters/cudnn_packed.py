"""cuDNN's packed attention, through NVIDIA's nvidia-cudnn-frontend: `--plugin cudnn-packed`."""

import functools
from typing import Any

import cudnn
import torch

import kvassay

from ._lengths import lengths_of

__all__ = ["attention"]

_DTYPES = {torch.float16: cudnn.data_type.HALF, torch.bfloat16: cudnn.data_type.BFLOAT16}


@functools.cache
def _handle() -> Any:
    return cudnn.create_handle()


class _Plan:
    """All that depends only on a call's shapes and lengths."""

    def __init__(
        self,
        dtype: Any,
        heads: int,
        kv_heads: int,
        size: int,
        queries: tuple[int, ...],
        keys: tuple[int, ...],
        causal: bool,
        has_dense_lse: bool,
    ) -> None:
        self.graph = cudnn.pygraph(
            io_data_type=_DTYPES[dtype],
            intermediate_data_type=cudnn.data_type.FLOAT,
            compute_data_type=cudnn.data_type.FLOAT,
            handle=_handle(),
        )
        self.constants: dict[Any, Any] = {}
        self.tensors = [
            self._pack(self.graph.tensor(dim=[1] * 4, stride=[1] * 4), bounds, count, size)
            for bounds, count in [(queries, heads), (keys, kv_heads), (keys, kv_heads)]
        ]
        # From the top left where that is the same mask, since more of its kernels take that.
        corner = "TOP_LEFT" if not causal or queries == keys else "BOTTOM_RIGHT"
        out, lse = self.graph.sdpa(
            *self.tensors,
            attn_scale=size**-0.5,
            generate_stats=True,
            use_padding_mask=True,
            seq_len_q=self._constant(lengths_of(queries), torch.int32),
            seq_len_kv=self._constant(lengths_of(keys), torch.int32),
            diagonal_alignment=getattr(cudnn.diagonal_alignment, corner),
            diagonal_band_right_bound=0 if causal else None,
        )
        lse.set_data_type(cudnn.data_type.FLOAT)
        self.tensors += [
            self._pack(out.set_output(True), queries, heads, size),
            lse.set_output(True),
        ]
        if has_dense_lse:
            lse.set_dim([len(queries) - 1, heads, 1, 1]).set_stride([heads, 1, heads, 1])
        else:
            self._pack(lse, queries, heads, 1)
        self.graph.build([cudnn.heur_mode.A, cudnn.heur_mode.FALLBACK])
        self.workspace = torch.empty(
            max(self.graph.get_workspace_size(), 1), dtype=torch.uint8, device="cuda"
        )

    def _constant(self, values: list[int], dtype: Any) -> Any:
        data = torch.tensor(values, dtype=dtype, device="cuda").view(-1, 1, 1, 1)
        tensor = self.graph.tensor_like(data)
        self.constants[tensor] = data
        return tensor

    def _pack(self, tensor: Any, bounds: tuple[int, ...], heads: int, size: int) -> Any:
        longest = max(lengths_of(bounds))
        tensor.set_dim([len(bounds) - 1, heads, longest, size])
        tensor.set_stride([longest * heads * size, size, heads * size, 1])
        tensor.set_ragged_offset(self._constant([at * heads * size for at in bounds], torch.int64))
        return tensor


_plan = functools.lru_cache(maxsize=4)(_Plan)


def _attend(
    q: Any,
    k: Any,
    v: Any,
    queries: tuple[int, ...],
    keys: tuple[int, ...],
    causal: bool,
    has_dense_lse: bool = False,
) -> Any:
    pairs = list(zip(lengths_of(queries), lengths_of(keys), strict=True))
    if q.shape[2] != v.shape[2] or any(m == 0 or (causal and m > n) for m, n in pairs):
        raise kvassay.Unsupported("it takes one head size, no empty sequence, and a key a query")
    try:
        plan = _plan(
            q.dtype, q.shape[1], k.shape[1], q.shape[2], queries, keys, causal, has_dense_lse
        )
    except cudnn.cudnnGraphNotSupportedError as error:
        raise kvassay.Unsupported(str(error)) from None
    out = torch.empty_like(q)
    lse = torch.empty(q.shape[:2], dtype=torch.float32, device=q.device)
    cudnn.set_stream(handle=_handle(), stream=torch.cuda.current_stream().cuda_stream)
    tensors = dict(zip(plan.tensors, (q, k, v, out, lse), strict=True))
    plan.graph.execute(tensors | plan.constants, plan.workspace, handle=_handle())
    return out, lse.T


@kvassay.kernel(
    "attention_varlen",
    tensors="torch",
    dtypes=["float16", "bfloat16"],
    limits={"head_dim": range(8, 257, 8), "value_dim": range(8, 257, 8)},
    recompiles={"head_dim": [64, 128], "value_dim": [64, 128]},
)
def attention(
    q: Any,
    k: Any,
    v: Any,
    cu_seqlens_q: Any,
    cu_seqlens_k: Any,
    cu_seqlens_q_host: list[int] | None,
    cu_seqlens_k_host: list[int] | None,
    causal: bool,
    return_softmax_lse: bool,
) -> Any:
    queries = tuple(cu_seqlens_q_host or cu_seqlens_q.tolist())
    keys = tuple(cu_seqlens_k_host or cu_seqlens_k.tolist())
    return _attend(q, k, v, queries, keys, causal)


def _with_a_whole_lse(
    q: Any,
    k: Any,
    v: Any,
    cu_seqlens_q: Any,  # The copies on the host are read in place of these two.
    cu_seqlens_k: Any,
    cu_seqlens_q_host: list[int],
    cu_seqlens_k_host: list[int],
    causal: bool,
    return_softmax_lse: bool,
) -> Any:
    """With one query a sequence, cuDNN fills a packed lse only for the first head of each group.

    A dense lse has the same layout then, and it fills that.
    """
    is_decode = set(lengths_of(cu_seqlens_q_host)) == {1}
    return _attend(q, k, v, tuple(cu_seqlens_q_host), tuple(cu_seqlens_k_host), causal, is_decode)


attention._when_timed = kvassay.kernel("attention_varlen", tensors="torch")(_with_a_whole_lse)
