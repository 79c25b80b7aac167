import os
import sys
from pathlib import Path

_PACKAGE = Path(__file__).parent
PROGRAM = _PACKAGE / "bin/kvassay"


def include_dir() -> Path:
    """The folder that holds <kvassay/c_api.h>."""
    return _PACKAGE / "include"


def library_path() -> Path:
    """libkvassay.so, which has our kernels behind the C interface."""
    path = _PACKAGE / "lib/libkvassay.so"
    if not path.exists():
        raise FileNotFoundError("this kvassay was built without nvcc, so it has no libkvassay.so")
    return path


def command_environment(command: list[str]) -> dict[str, str]:
    """So that plug-ins run in this Python, and printed commands are ones that the user has."""
    return {"KVASSAY_PYTHON": sys.executable, "KVASSAY_COMMAND": "\x1f".join(command), **os.environ}
