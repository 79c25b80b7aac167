"""Runs a short script as `python SCRIPT` would. Its arguments are SCRIPT MODULE LOG.

MODULE is the project's module that the script imports. LOG gets any exception, as JSON.
"""

import json
import os
import runpy
import sys
import traceback
from pathlib import Path

from ..adapters import _sglang_import, _vllm_import


def _leave_out_server(module: str) -> None:
    """The adapters run these projects' kernels where their servers cannot be imported."""
    if module.startswith("sglang.kernels.ops."):
        _sglang_import.bypass_top_level_imports(module.split(".")[3])
    elif module.startswith("vllm."):
        _vllm_import.bypass_server()


def main(script: str, module: str, log: Path) -> None:
    sys.argv = [script]
    try:
        _leave_out_server(module)
        runpy.run_path(script, run_name="__main__")
    except BaseException as error:
        frames = traceback.extract_tb(error.__traceback__)
        line = next((each.lineno for each in frames if each.filename == script), 0)
        kinds = [kind.__name__ for kind in type(error).__mro__]
        log.write_text(json.dumps([kinds, str(error)[:10_000], line]))
        os._exit(1)
    os._exit(0)  # A framework takes seconds to shut down, and may hang on a dead GPU.


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
