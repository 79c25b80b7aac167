"""SGLang's kernels for the catalogue's ops. Importing this package registers them."""

from . import activations, experts, kv_indices, norms, quantization, rotary, sampling, speculation

__all__ = [
    "activations",
    "experts",
    "kv_indices",
    "norms",
    "quantization",
    "rotary",
    "sampling",
    "speculation",
]
