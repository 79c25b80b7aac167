"""Forks workers that have slow imports behind them. Its arguments are MODULE... PLUGIN SOCKET."""

import ctypes
import importlib
import os
import signal
import socket
import struct
import sys
import time
import warnings
from typing import NoReturn

from . import _worker

_STATE_FILE = 100  # As in fuzz/protocol.h.
_PR_SET_PDEATHSIG = 1


def _become_worker(plugin: str, files: list[int], between: int, command: int) -> NoReturn:
    while os.getppid() == between:
        time.sleep(0.001)
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != command:
        os._exit(1)
    channel, output, *shared = files
    for stream in (sys.stdout, sys.stderr):
        os.dup2(output, stream.fileno())
    if shared:
        os.dup2(shared[0], _STATE_FILE)
    _worker.serve(plugin, channel)


def _send(requests: socket.socket, message: bytes) -> None:
    requests.sendall(struct.pack("=Q", len(message)) + message)


def main() -> None:
    *modules, plugin, number = sys.argv[1:]
    for module in modules:
        importlib.import_module(module)
    command = os.getppid()
    requests = socket.socket(fileno=int(number))
    _send(requests, b"ready")
    # The only other threads are NumPy's, which it stops before a fork.
    warnings.filterwarnings("ignore", ".*multi-threaded, use of fork")
    while files := socket.recv_fds(requests, 1, 3)[1]:
        reader, writer = os.pipe()
        # The go-between exits at once, which makes the worker a child of `kvassay`.
        if (between := os.fork()) == 0:
            between = os.getpid()
            if (worker := os.fork()) == 0:
                requests.close()
                _become_worker(plugin, files, between, command)
            os.setpgid(worker, worker)
            os.write(writer, str(worker).encode())
            os._exit(0)
        os.waitpid(between, 0)
        os.close(writer)
        pid = os.read(reader, 32)
        for file in (reader, *files):
            os.close(file)
        _send(requests, pid)


if __name__ == "__main__":
    main()
