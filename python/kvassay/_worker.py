"""The process in which `kvassay` runs a Python plug-in. Its arguments are PLUGIN SOCKET."""

import faulthandler
import os
import sys
from typing import NoReturn

from . import _worker_loop
from ._host import Host, load


def serve(plugin: str, socket: int) -> NoReturn:
    faulthandler.enable(all_threads=False)
    del sys.argv[1:]
    _worker_loop.serve(socket, lambda: load(lambda: Host(plugin)))
    sys.stdout.flush()
    os._exit(0)  # A framework takes seconds to shut down, and may hang on a dead GPU.


if __name__ == "__main__":
    serve(sys.argv[1], int(sys.argv[2]))
