"""Python imports this at its start under `kvassay exec`, whose library is then loaded already."""

import contextlib
import importlib
import sys
from pathlib import Path

importlib.import_module("_kvassay_ptx").stand_in_for_gpu()

# This file has hidden any other of its name.
sys.path.remove(str(Path(__file__).parent))
_this = sys.modules.pop(__name__)
with contextlib.suppress(ModuleNotFoundError):
    importlib.import_module(__name__)
sys.modules.setdefault(__name__, _this)
