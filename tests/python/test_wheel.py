"""Builds the released wheel, installs it as a user does, and uses it far from the checkout."""

import json
import sys
from pathlib import Path

import pytest
from installations import ROOT, assert_package_works, fetch_python, run

NEWEST_PYTHON = "python3.15"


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
    programs = fetch_python(tmp_path, python)
    installed = run(programs / "python", "-m", "pip", "install", released_wheel)
    (line,) = (line for line in installed.splitlines() if line.startswith("Successfully installed"))
    assert [word.split("-")[0] for word in line.split()[2:]] == ["kvassay", "numpy"]
    assert_package_works(programs, tmp_path)
