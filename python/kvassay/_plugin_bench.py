"""The process in which `kvassay bench --plugin` times a user's kernels against each other.

Its arguments are PLUGIN FILTER OUT. If OUT is empty, it only prints the workloads' names.
"""

import importlib
import os
import signal
import sys
from pathlib import Path

from ._bench import Timed, versions
from ._errors import described
from ._libraries import kernels_for_own_ops
from ._loading import CannotLoad, Plugin, load_kernels
from ._registry import Entry


def _kernels(plugin: str) -> list[Timed]:
    if plugin.endswith(".so"):
        module = sys.modules[__name__]
        entries = [
            Entry(each, each, module, Path(plugin).name) for each in kernels_for_own_ops(plugin)
        ]
    else:
        module, entries, _ = load_kernels(plugin, all_rivals=True)
    entries = [entry for entry in entries if entry.kernel._declared]
    if not entries:
        raise CannotLoad(
            "it has no kernel for an op of its own; --peer times one for a built-in op"
        )
    return [Timed(Plugin(module, {each.kernel.op: each}), each.name_in(module)) for each in entries]


def run(plugin: str, workloads: str, out: str) -> int:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    del sys.argv[1:]
    try:
        kernels = _kernels(plugin)
    except (Exception, SystemExit) as error:
        why = str(error) if isinstance(error, CannotLoad) else described(error)
        print(f"kvassay: cannot load the plugin {plugin}: {why}", file=sys.stderr)
        return 2
    loop = importlib.import_module("kvassay._bench_loop")
    try:
        names = loop.declare_ops(kernels, workloads)
        if out:
            loop.run_plugin(Path(plugin).name, kernels, versions(), workloads, out)
        else:
            print(*names, sep="\n")
    except (RuntimeError, ValueError) as error:
        print(f"kvassay: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    status = run(*sys.argv[1:])
    sys.stdout.flush()
    os._exit(status)  # A framework takes seconds to shut down, and may hang on a dead GPU.
