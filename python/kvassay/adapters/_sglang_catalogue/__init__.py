"""SGLang's kernels for the catalogue's ops. Importing this package registers them."""

from . import (
    activations,
    batch_invariant,
    dispatch,
    experts,
    gathers,
    kv_indices,
    norms,
    quantization,
    recurrent,
    rotary,
    sampling,
    speculation,
)

__all__ = [
    "activations",
    "batch_invariant",
    "dispatch",
    "experts",
    "gathers",
    "kv_indices",
    "norms",
    "quantization",
    "recurrent",
    "rotary",
    "sampling",
    "speculation",
]
