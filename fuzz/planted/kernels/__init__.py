"""Plug-ins whose kernels are right, unless the variable PLANTED_FAULT names one of their faults."""
