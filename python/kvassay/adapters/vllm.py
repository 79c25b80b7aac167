"""vLLM's Triton kernels: `--plugin vllm`.

Its CUDA kernels come only in a compiled extension of PyTorch, and are left out.
"""

from ._vllm_catalogue import (  # noqa: F401
    attention,
    batches,
    dispatch,
    gathers,
    linear_attention,
    logits,
    matmuls,
    norms,
    quantization,
    recurrent,
    scans,
)
from ._vllm_import import check_release

check_release()
