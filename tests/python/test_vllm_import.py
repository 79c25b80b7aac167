"""How the adapter imports vLLM, tried on a small package that is laid out like it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("torch")

_FILES = {
    "vllm/__init__.py": "has_server = True",
    "vllm/config.py": "def VllmConfig(): return 'real'",
    "vllm/platforms/__init__.py": "_current_platform = None",
    "vllm/platforms/interface.py": "class Platform: pass\nclass PlatformEnum: CUDA = 1",
    "vllm/kernel.py": "from vllm.config import VllmConfig\ndef launch(): return 'launched'",
}
_PRELUDE = """
import sys
from kvassay import Unsupported
from kvassay.adapters._vllm_import import check_release, from_vllm

def outcome(module, name):
    try:
        return from_vllm(module, name)()
    except Unsupported as reason:
        return f"skipped: {reason}"
"""


def _run(folder: Path, code: str, release: str = "0.36.0") -> subprocess.CompletedProcess[str]:
    metadata = {f"vllm-{release}.dist-info/METADATA": f"Name: vllm\nVersion: {release}"}
    for name, text in (_FILES | metadata).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text + "\n")
    return subprocess.run(
        [sys.executable, "-c", _PRELUDE + code],
        env=os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), *sys.path])},
        capture_output=True,
        text=True,
        check=True,
    )


def test_the_server_is_left_out_and_what_is_missing_skips_the_call(tmp_path: Path) -> None:
    code = """
print(outcome("kernel", "launch"), hasattr(sys.modules["vllm"], "has_server"))
print(outcome("kernel", "VllmConfig"))
print(outcome("kernel", "gone"))
print(outcome("gone.too", "launch"))
"""
    assert _run(tmp_path, code).stdout.splitlines() == [
        "launched False",
        "skipped: it needs vllm.config.VllmConfig: import vllm before the plug-in",
        "skipped: this release has no vllm.kernel.gone",
        "skipped: this release has no vllm.gone.too.launch",
    ]


def test_a_vllm_that_is_already_imported_gets_no_stand_ins(tmp_path: Path) -> None:
    code = """
import vllm.platforms
print(outcome("kernel", "VllmConfig"), vllm.platforms._current_platform)
"""
    assert _run(tmp_path, code).stdout == "real None\n"


@pytest.mark.parametrize(("release", "is_named"), [("0.36.0+cu129", False), ("0.37.1", True)])
def test_a_release_that_was_not_tried_is_named(
    tmp_path: Path, release: str, is_named: bool
) -> None:
    assert (
        f"vLLM {release} is held" in _run(tmp_path, "check_release()", release).stderr
    ) == is_named
