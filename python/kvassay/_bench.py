"""The process in which `kvassay bench` times a peer. Its arguments are PEER FILTER OUT.

An empty PEER is SGLang, if that is there.
"""

import functools
import importlib
import importlib.metadata
import importlib.util
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ._host import Host, load, store_results
from ._loading import CannotLoad, Plugin, load_plugin

_OTHER_PEERS = (
    "flash-attention",
    "flash-attention-3",
    "cudnn",
    "cudnn-packed",
    "flashinfer",
    "flashinfer-xqa",
    "flashmla",
    "sglang-triton",
    "torch-compile",
)


class Timed(Host):
    """What the native loop calls."""

    def __init__(self, plugin: Plugin, name: str) -> None:
        super().__init__(plugin, name, is_timed=True)
        self._kernels = {op: each._when_timed for op, each in self._kernels.items()}
        self.declarations = {op: each._declaration for op, each in self._kernels.items()}

    def bare_call(self, op: str, exported: dict[str, Any]) -> Callable[[], object]:
        kernel = self._kernels[op]
        return functools.partial(kernel.function, **self._bind(kernel, exported)[1])

    def bind(
        self, op: str, exported: dict[str, Any], stream: int
    ) -> tuple[Callable[[], None], Callable[[], object]]:
        """Makes `stream` current. Gives the call with its results stored, and the bare call."""
        kernel = self._kernels[op]
        framework = self._frameworks[kernel._tensors]
        if kernel._tensors == "torch":
            framework.cuda.set_stream(framework.cuda.ExternalStream(stream))
        else:
            self._stream = framework.cuda.ExternalStream(stream)
            self._stream.use()
        arguments, keywords = self._bind(kernel, exported)
        bare = functools.partial(kernel.function, **keywords)
        return lambda: store_results(kernel, arguments, kernel._arrange(bare()), framework), bare


def _timed_on_gpu(plugin: str) -> Timed:
    if importlib.util.find_spec("torch") is None:
        raise CannotLoad("timing a peer needs PyTorch")
    loaded = load_plugin(plugin)
    # A peer may have kernels for declared ops too, beside which we have none to time.
    built_in = {op: each for op, each in loaded.entries.items() if not each.kernel._declared}
    if not built_in:
        raise CannotLoad("it has no kernel for a built-in op; time it with --plugin")
    timed = Timed(Plugin(loaded.module, built_in), Path(plugin).name)
    if not timed.is_on_gpu:
        raise CannotLoad("its kernels are not for a GPU")
    return timed


def versions() -> dict[str, str]:
    found = {"Python": sys.version.split()[0]}
    for name in {"torch", "triton", "cupy", "sglang"} & set(sys.modules):
        try:
            found[name] = importlib.metadata.version(name)
        except importlib.metadata.PackageNotFoundError:
            found[name] = str(getattr(sys.modules[name], "__version__", "unknown"))
    if "torch" in sys.modules and (cudnn := sys.modules["torch"].backends.cudnn.version()):
        found["cuDNN"] = f"{cudnn // 10000}.{cudnn // 100 % 100}"
    return found


def run(plugin: str, workloads: str, out: str) -> int:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    del sys.argv[1:]
    wanted = plugin or "sglang"
    peers = {}
    for name in dict.fromkeys([wanted, *_OTHER_PEERS]):
        peer = load(functools.partial(_timed_on_gpu, name))
        if isinstance(peer, str):
            print(f"Cannot load the peer {name}: {peer}", file=sys.stderr)
            if name == plugin or importlib.util.find_spec("torch") is None:
                return 2
            continue
        if peer.name in ("kvassay", "reference"):
            peer.name = f"peer {peer.name}"
        peers[name] = peer
    try:
        loop = importlib.import_module("kvassay._bench_loop")
        ours = _timed_on_gpu("kvassay.adapters.own")
        ours.name = "kvassay"
        loop.run(
            ours,
            peers.get(wanted),
            [*peers.values()],
            versions(),
            workloads,
            out,
        )
    except (CannotLoad, RuntimeError) as error:
        print(f"kvassay: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    status = run(*sys.argv[1:])
    sys.stdout.flush()
    os._exit(status)  # A framework takes seconds to shut down, and may hang on a dead GPU.
