"""Our kernels have no derivatives, so they refuse tensors whose gradients they would drop."""

import sys
from collections.abc import Mapping
from typing import Any


def refuse_gradients(op: str, arguments: Mapping[str, Any]) -> None:
    """Raises RuntimeError if PyTorch expects to differentiate the call by one of its arguments."""
    torch = sys.modules.get("torch")
    if torch is None:
        return
    for name, value in arguments.items():
        if not isinstance(value, torch.Tensor) or not value.is_floating_point():
            continue
        if value.requires_grad and torch.is_grad_enabled():
            raise RuntimeError(
                f"{op} has no backward pass, but {name} requires gradients. If you do not need "
                f"them, make the call under torch.no_grad(), or pass {name}.detach()."
            )
        if torch.autograd.forward_ad.unpack_dual(value).tangent is not None:
            raise RuntimeError(
                f"{op} has no forward-mode derivative, but {name} has a tangent. If you do not "
                f"need it, pass {name}.detach()."
            )
