"""FlashInfer's kernels for the ops of the catalogue, through its public Python functions."""
