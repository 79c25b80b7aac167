"""Installs the package as a user does, and uses it far from the checkout."""

import json
import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from installations import CLEAN, ROOT, run, run_without_checkout

NEWEST_PYTHON = "python3.15"


def pip_wheel(source, folder, *flags, **options):
    return run(
        sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", folder, *flags, source, **options
    )


def fetch(folder, *groups):
    """With the py-rattler that the scripts have installed."""
    variables = CLEAN | {"PYTHONPATH": str(ROOT / "build/toolchain/rattler")}
    run(sys.executable, ROOT / "scripts/fetch_tools.py", folder, *groups, env=variables)


def assert_it_works(programs, folder):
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

    example = (ROOT / "examples/scatter.cu").read_text()
    (folder / "wrong.cu").write_text(example.replace("[bounds[0] + ", "[bounds[1] + "))
    build = ("build", "wrong.cu", "-o", "wrong.so")
    assert "conda install" in kvassay(*build, status=2)
    kvassay(*build, path=os.environ["PATH"])
    found = kvassay("fuzz", "--plugin", "wrong.so", "--time", 3, "--seed", 1, status=1)
    assert "at wrong.cu:" in found


@pytest.fixture(scope="module")
def released_wheel():
    return Path(run(ROOT / "scripts/package", "--wheel").splitlines()[-1])


def test_the_released_wheel_is_for_manylinux_and_every_gpu(released_wheel, tmp_path):
    assert released_wheel.name.endswith("-cp310-abi3-manylinux_2_28_x86_64.whl")
    audit = json.loads(run(sys.executable, "-m", "auditwheel", "show", "--json", released_wheel))
    assert audit["external_libs"] == {}

    run(sys.executable, "-m", "zipfile", "--extract", released_wheel, tmp_path)
    (cuobjdump,) = Path(sys.prefix).glob("lib/*/site-packages/nvidia/*/bin/cuobjdump")
    listing = run(cuobjdump, "--list-elf", tmp_path / "kvassay/lib/libkvassay.so")
    for gpu in ("sm_80", "sm_90", "sm_90a", "sm_100", "sm_120"):
        assert f".{gpu}.cubin" in listing


@pytest.mark.parametrize("python", ["python3.10", "python3.11", NEWEST_PYTHON])
def test_the_released_wheel_works_in_a_bare_conda_environment(released_wheel, python, tmp_path):
    fetch(tmp_path, python)
    programs = tmp_path / python / "bin"
    installed = run(programs / "python", "-m", "pip", "install", released_wheel)
    (line,) = (line for line in installed.splitlines() if line.startswith("Successfully installed"))
    assert [word.split("-")[0] for word in line.split()[2:]] == ["kvassay", "numpy"]
    assert_it_works(programs, tmp_path)


def test_a_git_url_installs_with_fetched_tools_when_the_machine_s_nvcc_is_broken(tmp_path):
    clone, broken = tmp_path / "clone", tmp_path / "broken"
    run("git", "clone", "--quiet", ROOT, clone)
    broken.mkdir()
    (broken / "nvcc").symlink_to("/bin/false")
    # As in a conda environment, whose compiler is not clang.
    variables = {"PATH": f"{broken}:{os.environ['PATH']}", "CXX": "g++", "CUDAARCHS": "90-real"}
    pip_wheel(f"git+file://{clone}", tmp_path, env=CLEAN | variables)
    subprocess.run(["rm", "-rf", clone], check=True)
    venv.create(tmp_path / "env", with_pip=True)
    run(tmp_path / "env/bin/pip", "install", *tmp_path.glob("*.whl"))
    assert_it_works(tmp_path / "env/bin", tmp_path)


@pytest.mark.parametrize(
    ("setting", "advice"),
    [
        ({"CXX": "clang++-absent"}, "CXX is clang++-absent, which was not found"),
        ({"CMAKE_ARGS": "-DCMAKE_DISABLE_FIND_PACKAGE_Eigen3=ON"}, "apt-get install libeigen3-dev"),
        ({"KVASSAY_CONDA_CHANNEL": "file:///absent"}, "could not fetch the compiler tools"),
        ({"CUDACXX": "/bin/false"}, "cannot be built, because /bin/false does not run"),
    ],
)
def test_a_source_install_names_what_it_lacks(tmp_path, setting, advice):
    printed = pip_wheel(ROOT, tmp_path, env=CLEAN | setting, status=1)
    assert advice in " ".join(printed.split())
