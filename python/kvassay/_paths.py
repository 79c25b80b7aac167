import os
import sys
from pathlib import Path

_PACKAGE = Path(__file__).parent
PROGRAM = _PACKAGE / "bin/kvassay"


def include_dir() -> Path:
    """The folder that holds <kvassay/c_api.h>."""
    return _PACKAGE / "include"


def explain_lack_of_cuda(missing: str) -> str:
    """The message for what only a build with CUDA has, with the cause that the build recorded."""
    record = _PACKAGE / "share/kvassay/why-no-cuda.txt"
    if not record.exists():
        return f"this kvassay has no {missing}, although it was built with CUDA. Install it again."
    return f"this kvassay has no {missing}. It was built without CUDA, because {record.read_text()}"


def library_path() -> Path:
    """libkvassay.so, which has our kernels behind the C interface."""
    path = _PACKAGE / "lib/libkvassay.so"
    if not path.exists():
        raise FileNotFoundError(explain_lack_of_cuda("libkvassay.so"))
    return path


def command_environment(command: list[str]) -> dict[str, str]:
    """So that plug-ins run in this Python, and printed commands are ones that the user has."""
    return {"KVASSAY_PYTHON": sys.executable, "KVASSAY_COMMAND": "\x1f".join(command), **os.environ}
