"""What the adapters of vLLM's kernels share."""

from collections.abc import Callable
from typing import Any

import torch

import kvassay

# The module whose kernels take the place of PyTorch's, so that no result depends on its batch.
BATCH_INVARIANT = "model_executor.determinism.batch_invariant"


def triton_kernel(
    op: Any, *, rows: str = "", **promises: Any
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Registers a kernel whose tensors are contiguous, but for the row strides of those in `rows`.

    vLLM's launchers pass on only the strides that the server needs. Triton compiles another kernel
    for each misaligned pointer, which would take most of a run's time and test only Triton.
    """
    strides = {"*": "contiguous"} | dict.fromkeys(rows.split(), "rows")
    defaults: dict[str, Any] = {"strides": strides, "alignment": 16, "compile_time": 300}
    return kvassay.kernel(op, tensors="torch", **defaults | promises)


def running_sums(counts: Any) -> Any:
    return torch.nn.functional.pad(counts.cumsum(0), (1, 0)).int()


def multiples(step: int, count: int, beside: Any) -> Any:
    """0, step, 2 * step and so on, in int32 and on the device of `beside`."""
    return torch.arange(count, dtype=torch.int32, device=beside.device) * step


def on_device(values: list[int], dtype: Any, beside: Any) -> Any:
    return torch.tensor(values, dtype=dtype, device=beside.device)
