from .api import launch_canary_plan_kernels

__all__ = ["launch_canary_plan_kernels"]
