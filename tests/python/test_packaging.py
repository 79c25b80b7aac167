"""Installs the package as a user does, and uses it far from the checkout."""

import os
import subprocess
import sys
import venv

import pytest

CLEAN = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def run(*command, **options):
    options.setdefault("env", CLEAN)
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)


def succeed(*command, **options):
    done = run(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_wheel_from_a_git_url_works_without_the_checkout(bench):
    clone = bench.folder / "clone"
    succeed("git", "clone", "--quiet", bench.root, clone)
    succeed(
        sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", bench.folder, f"git+file://{clone}"
    )
    succeed("rm", "-rf", clone)
    venv.create(bench.folder / "env", with_pip=True)
    programs = bench.folder / "env/bin"
    succeed(programs / "pip", "install", *bench.folder.glob("*.whl"))

    def kvassay(*arguments):
        return succeed(programs / "kvassay", *arguments, cwd=bench.folder)

    version = succeed(programs / "python", "-c", "import kvassay; print(kvassay.__version__)")
    assert kvassay("--version") == f"kvassay {version}"
    assert list(bench.folder.glob(f"kvassay-{version.strip()}-*.whl"))
    assert "No findings" in kvassay("fuzz", "--backend", "emulator", "--time", 2, "--until-tested")
    assert " 0 failed" in kvassay("replay", "--backend", "emulator")
    assert "No alarm" in kvassay("simulate", "--backend", "emulator", "--steps", 20)
    assert "Saved in" in kvassay("bench", "--filter", "scatter/8x512")
    assert "No findings" in kvassay(
        "fuzz", "--plugin", bench.root / "examples/scatter.py", "--time", 2, "--until-tested"
    )
    kvassay("build", bench.root / "examples/scatter.cu", "-o", "scatter.so")
    assert "No findings" in kvassay("fuzz", "--plugin", "scatter.so", "--time", 2, "--until-tested")


@pytest.mark.parametrize(
    ("setting", "advice"),
    [
        ({"CXX": "clang++-absent"}, "apt-get install clang-19"),
        ({"CMAKE_ARGS": "-DCMAKE_DISABLE_FIND_PACKAGE_Eigen3=ON"}, "apt-get install libeigen3-dev"),
    ],
)
def test_a_source_install_names_what_it_lacks(bench, setting, advice):
    done = run(
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "--no-deps",
        "-w",
        bench.folder,
        bench.root,
        env=CLEAN | setting,
    )
    assert done.returncode != 0
    assert advice in done.stdout + done.stderr
