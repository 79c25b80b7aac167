"""Imports another project's kernels, whichever of its releases is installed."""

import importlib
import importlib.util
import sys
from typing import Any

from .. import Unsupported

skipped_inits: set[str] = set()  # The packages that `skip_init` has made.


class Kernels:
    """The attributes of a project's module, such as `flashinfer.norm`.

    Asking for one that this release lacks raises Unsupported, which skips the call. Any other
    failure of the import means that the installation is broken, and so is passed on.
    """

    def __init__(self, module: str) -> None:
        self._name = module

    def __getattr__(self, name: str) -> Any:
        lack = Unsupported(f"this release has no {self._name}.{name}")
        try:
            module = importlib.import_module(self._name)
        except ModuleNotFoundError as error:
            # It names the module itself or a package round it, but not the whole project.
            if "." in (error.name or "") and f"{self._name}.".startswith(f"{error.name}."):
                raise lack from None
            raise
        if not hasattr(module, name):
            raise lack
        setattr(self, name, getattr(module, name))  # Later calls find it without this method.
        return getattr(module, name)


def skip_init(package: str, requirement: str) -> None:
    """Makes a package's modules importable without its __init__, which would import them all.

    It does nothing if the project is installed, but this release of it lacks the package.
    """
    parent = package.rpartition(".")[0]
    if package in sys.modules:
        return
    try:
        spec = importlib.util.find_spec(package)
    except ModuleNotFoundError as error:
        if "." not in (error.name or "") or not f"{parent}.".startswith(f"{error.name}."):
            raise
        return
    if spec is not None:
        sys.modules[package] = importlib.util.module_from_spec(spec)
        skipped_inits.add(package)
    elif not parent:
        raise ModuleNotFoundError(f"there is no {package}: pip install {requirement}", name=package)
