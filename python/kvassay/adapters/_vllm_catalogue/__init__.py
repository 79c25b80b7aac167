"""vLLM's Triton kernels for the ops of the catalogue, with a module for each family."""
