"""Declared ops for the kernels that servers run in every step. docs/catalogue.md lists them."""
