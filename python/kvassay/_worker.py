"""The process in which `kvassay` runs a Python plug-in. Its arguments are PLUGIN SOCKET."""

import ctypes
import faulthandler
import importlib.util
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from . import _ptx, _test_kernels, _worker_loop
from ._host import Host, load
from ._loading import CannotLoad, Plugin, load_plugin

# Before any library that uses the CUDA runtime is loaded, so that its calls reach the PTX machine.
if _ptx.IS_CHOSEN:
    ctypes.CDLL(_worker_loop.__file__, ctypes.RTLD_GLOBAL)


def _stand_in_for_gpu() -> None:
    if importlib.util.find_spec("torch") is None:
        raise CannotLoad("the PTX machine needs torch for a Python plug-in")
    _ptx.stand_in_for_gpu()


def serve(plugin: str, socket: int) -> NoReturn:
    faulthandler.enable(all_threads=False)
    del sys.argv[1:]

    obstacle = load(_stand_in_for_gpu) if _ptx.IS_CHOSEN else None

    def serve_from(find: Callable[[], Plugin]) -> NoReturn:
        name = Path(plugin.partition("::")[0]).name
        _worker_loop.serve(socket, lambda: obstacle or load(lambda: Host(find(), name)))
        sys.stdout.flush()
        os._exit(0)  # A framework takes seconds to shut down, and may hang on a dead GPU.

    if not obstacle and _test_kernels.names_a_test(plugin):
        _test_kernels.serve_from_test(plugin, serve_from)
    serve_from(lambda: load_plugin(plugin))


if __name__ == "__main__":
    serve(sys.argv[1], int(sys.argv[2]))
