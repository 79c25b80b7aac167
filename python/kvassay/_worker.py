"""The process in which `kvassay` runs a Python plug-in. Its arguments are PLUGIN SOCKET."""

import faulthandler
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from . import _ptx, _test_kernels, _worker_loop
from ._host import Host, load
from ._loading import Plugin, load_plugin


def serve(plugin: str, socket: int) -> NoReturn:
    faulthandler.enable(all_threads=False)
    del sys.argv[1:]

    obstacle = load(_ptx.stand_in_for_gpu) if _ptx.IS_CHOSEN else None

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
