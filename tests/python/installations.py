"""Installs the build that is under test, and runs commands where its checkout cannot be seen."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("KVASSAY_BUILD_DIR", ROOT / "build/default"))
# Nothing that points into the checkout, or that chooses a compiler.
CLEAN = {
    name: value
    for name, value in os.environ.items()
    if name not in ("PYTHONPATH", "CC", "CXX") and not name.startswith("KVASSAY_")
}

needs_cuda = pytest.mark.skipif(
    not (BUILD / "bin/kvassay-worker-cuda").exists(), reason="built without nvcc"
)


def run(*command, status=0, **options):
    """Gives all that the command printed."""
    done = subprocess.run(
        list(map(str, command)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **{"env": CLEAN} | options,
    )
    assert done.returncode == status, done.stdout
    return done.stdout


def run_without_checkout(*command, cwd, **options):
    """In a mount namespace where the checkout, build folder included, is an empty folder."""
    hiding = ["unshare", "-Urm", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', ROOT]
    if subprocess.run([*hiding, "true"], capture_output=True).returncode != 0:
        pytest.skip("this machine allows no mount namespace, in which to hide the checkout")
    return run(*hiding, *command, cwd=cwd, **options)


def install(build, folder):
    """Gives the installation, which has been moved since it was made."""
    run("cmake", "--install", build, "--prefix", folder / "first place")
    return (folder / "first place").rename(folder / "second place")


def fetch_python(folder, python):
    """Gives the bin/ of a bare conda environment. The tests' own Python lies in the checkout."""
    variables = CLEAN | {"PYTHONPATH": str(ROOT / "build/toolchain/rattler")}
    run(sys.executable, ROOT / "scripts/fetch_tools.py", folder, python, env=variables)
    return folder / python / "bin"


def assert_package_works(programs, folder):
    """`programs` is the bin/ of an environment in which kvassay has been installed."""

    def kvassay(*words, path=programs, **options):
        # With nothing else on the PATH, the machine's LLVM cannot be found.
        command = ("env", f"PATH={path}", programs / "kvassay", *words)
        return run_without_checkout(*command, cwd=folder, **options)

    modules = "kvassay._bench_loop, kvassay._guard, kvassay.kv_canary.verify, kvassay.guard"
    version = run(programs / "python", "-c", f"import {modules}; print(kvassay.__version__)")
    assert kvassay("--version") == f"kvassay {version}"
    assert "No findings" in kvassay("fuzz", "--backend", "emulator", "--time", 2, "--until-tested")
    assert " 0 failed" in kvassay("replay", "--backend", "emulator")
    assert "No alarm" in kvassay("simulate", "--backend", "emulator", "--steps", 20)
    assert "Saved in" in kvassay("bench", "--filter", "scatter/8x512")

    example = (ROOT / "examples/scatter.py").read_text()
    (folder / "right.py").write_text(example)
    # A file in the current folder must not stand in for one of Python's modules.
    (folder / "faulthandler.py").write_text("raise ImportError")
    assert "No findings" in kvassay("fuzz", "--plugin", "right.py", "--time", 2, "--until-tested")

    (folder / "own.py").write_text((ROOT / "examples/topk.py").read_text())
    assert "No findings" in kvassay("fuzz", "--plugin", "own.py", "--time", 2, "--until-tested")
    assert "topk/default" in kvassay("bench", "--plugin", "own.py")

    example = (ROOT / "examples/topk_capture.c").read_text()
    (folder / "mine.c").write_text(example)
    build = ("build", "mine.c", "-o", "mine.so")
    assert "conda install" in kvassay(*build, status=2)
    kvassay(*build, path=os.environ["PATH"])
    assert "No findings" in kvassay("fuzz", "--plugin", "mine.so", "--time", 2, "--until-tested")

    example = (ROOT / "examples/scatter.cu").read_text()
    (folder / "wrong.cu").write_text(example.replace("[bounds[0] + ", "[bounds[1] + "))
    kvassay("build", "wrong.cu", "-o", "wrong.so", path=os.environ["PATH"])
    assert "none was launched" in kvassay("exec", "--", "python", "-c", "print(1)", status=2)
    found = kvassay(
        "fuzz", "--plugin", "wrong.so", "--backend", "ptx", "--time", 3, "--seed", 1, status=1
    )
    assert "at wrong.cu:" in found
