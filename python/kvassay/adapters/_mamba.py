"""What the adapters of Mamba's kernels share."""

from typing import Any


def expanded_per_head(
    states: Any, x: Any, step: Any, step_bias: Any, rate: Any, skip: Any
) -> dict[str, Any]:
    """Gives the state update's arguments that have one value for a whole head, by their keywords.

    The kernel takes a value for each element of a head. As in the servers' Mamba-2, the tensors get
    those axes with a stride of 0.
    """
    return {
        "dt": step[:, :, None].expand_as(x),
        "dt_bias": step_bias[:, None].expand(x.shape[1:]),
        "A": rate[:, None, None].expand(states.shape[1:]),
        "D": None if skip is None else skip[:, None].expand(x.shape[1:]),
    }
