import importlib.util
import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

pytest.register_assert_rewrite("installations")

ROOT = Path(__file__).resolve().parents[2]
# It is taken out of the environment, or `assert_conforms` would refuse our kernels for the CPU.
REQUIRES_GPU = os.environ.pop("KVASSAY_REQUIRE_GPU", "") not in ("", "0")


# nvcc would look for gcc, and a bare system has only the compiler that the build has fetched.
if not shutil.which("g++") and os.environ.get("KVASSAY_CUDA_HOST"):
    os.environ["NVCC_CCBIN"] = os.environ["KVASSAY_CUDA_HOST"]


class Workbench:
    """A user's folder, and the `kvassay` command in it."""

    root = ROOT

    def __init__(self, folder):
        self.folder = folder

    def write(self, name, text):
        (self.folder / name).write_text(textwrap.dedent(text))
        return name

    def plugin(self, text):
        return self.write("mine.py", "import numpy\nimport kvassay\n" + textwrap.dedent(text))

    def python(self, *arguments):
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=600)

    def kvassay(self, *arguments):
        return self.python("-m", "kvassay", *arguments)

    def fuzz(self, plugin, *flags, time=2):
        flags = ("--seed", 1, "--time", time, "--until-tested", *flags)
        self.last = self.kvassay("fuzz", "--plugin", plugin, *flags)
        assert self.last.returncode in (0, 1), self.last.stdout + self.last.stderr
        summary = json.loads((self.folder / "kvassay-out/summary.json").read_text())
        assert self.last.returncode == (summary["findings"] > 0)
        return summary

    def assert_clean(self, plugin, *flags, time=2):
        summary = self.fuzz(plugin, *flags, time=time)
        assert summary["findings"] == 0, self.last.stdout
        assert all(counts["valid"] > 0 for counts in summary["ops"].values()), self.last.stdout
        return summary

    def first_finding(self, plugin, *flags):
        findings = self.fuzz(plugin, "--first", "--jobs", 1, *flags, time=200)["finding_list"]
        assert findings, self.last.stdout
        return findings[0]

    def reproduce(self, finding, *, mended=None):
        """Runs a finding's script without kvassay, and with a text replaced if asked."""
        script = (self.folder / "kvassay-out" / finding["reproducer"]).read_text()
        if mended:
            assert mended[0] in script
            script = script.replace(*mended)
        (self.folder / "report.py").write_text(script)
        return self.python(
            "-c",
            "import runpy, sys; sys.modules['kvassay'] = None;"
            "runpy.run_path('report.py', run_name='__main__')",
        )


@pytest.fixture
def bench(tmp_path):
    return Workbench(tmp_path)


@pytest.fixture(scope="session")
def nvcc():
    if not shutil.which("nvcc"):
        pytest.skip("there is no nvcc")


@pytest.fixture
def without_gpu():
    """What a test calls, with the reason, when it cannot run on a GPU."""
    return pytest.fail if REQUIRES_GPU else pytest.skip


@pytest.fixture
def torch_on_gpu(without_gpu, tmp_path):
    if importlib.util.find_spec("torch") is None:
        without_gpu("PyTorch is not installed")
    torch = importlib.import_module("torch")
    if not torch.backends.cuda.is_built():
        without_gpu("PyTorch was built without CUDA")
    if not torch.cuda.is_available():
        probed = json.loads(Workbench(tmp_path).kvassay("probe").stdout)
        assert probed["status"] == "no_gpu", f"PyTorch cannot use this machine's GPU: {probed}"
        without_gpu(probed["reason"])
    return torch
