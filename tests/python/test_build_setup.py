"""What the scripts and CMake choose for a machine, and what a build without CUDA then says."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from installations import BUILD, CLEAN, ROOT, run


def stand_in(folder, name, script):
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)
    return folder / name


@pytest.mark.parametrize(
    ("gpus", "also", "architectures"),
    [
        ("9.0 9.0", "", "90-real"),
        ("12.0 8.9 8.0", "", "80-real;120-real"),
        ("10.0", "9", "90-real;100-real"),
        # CMake's default has PTX for a GPU that is newer than any that we know.
        ("9.0 13.0", "", ""),
        ("[N/A]", "9", ""),
    ],
)
def test_the_scripts_build_for_the_gpus_that_are_there(tmp_path, gpus, also, architectures):
    stand_in(tmp_path, "nvidia-smi", f"set -f; printf '%s\\n' {gpus}")
    script = 'source "$0" && has_gpu && architectures_here "$1"'
    variables = CLEAN | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    printed = run("bash", "-euc", script, ROOT / "scripts/setup.sh", also, env=variables)
    assert printed.strip() == architectures


@pytest.mark.parametrize(
    ("nvcc", "cause"),
    [
        ("exit 3", "nvcc does not run (3)"),
        ("echo release 11.5, V11.5.119", "nvcc is of CUDA 11.5, and the kernels need 12 or later"),
        (
            '[ "$1" = --version ] && exec echo release 12.0; echo unsupported GNU version; exit 1',
            "nvcc could not compile an empty kernel: unsupported GNU version",
        ),
    ],
)
def test_cmake_gives_the_true_cause_of_a_failed_nvcc(tmp_path, nvcc, cause):
    variables = {"CUDACXX": str(stand_in(tmp_path, "nvcc", nvcc)), "CXX": os.environ["KVASSAY_CXX"]}
    command = ("cmake", "-S", ROOT, "-B", tmp_path / "build", "-GNinja", "-DKVASSAY_TOOLS=OFF")
    assert cause in " ".join(run(*command, env=CLEAN | variables, status=1).split())


@pytest.fixture
def without_cuda(tmp_path):
    """The command of a build that has recorded why it has no cuda backend."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "share/kvassay").mkdir(parents=True)
    (tmp_path / "share/kvassay/why-no-cuda.txt").write_text("nvcc said:\nno such compiler")
    return shutil.copy(BUILD / "bin/kvassay", tmp_path / "bin")


def test_the_command_gives_the_cause_that_the_build_recorded(without_cuda):
    hidden = CLEAN | {"CUDA_VISIBLE_DEVICES": ""}
    answer = json.loads(run(without_cuda, "probe", env=hidden, status=2))
    assert answer["status"] == "no_gpu"
    assert answer["reason"].endswith("built without CUDA, because nvcc said:\nno such compiler")


def test_a_build_without_cuda_does_not_pass_over_a_gpu(without_cuda):
    script = 'mount -t tmpfs none /dev && touch /dev/nvidia0 && exec "$@"'
    with_gpu = ["unshare", "-Urm", "sh", "-c", script, "sh"]
    if subprocess.run([*with_gpu, "true"], capture_output=True).returncode != 0:
        pytest.skip("this machine allows no mount namespace, in which to show a GPU's device file")
    visible = CLEAN | {"CUDA_VISIBLE_DEVICES": "0"}
    answer = json.loads(run(*with_gpu, without_cuda, "probe", env=visible, status=2))
    assert answer["status"] == "broken"
    assert "a GPU at /dev/nvidia0, but this kvassay was built without CUDA" in answer["reason"]


def test_the_package_gives_the_cause_that_the_build_recorded(without_cuda, monkeypatch):
    from kvassay import _paths

    monkeypatch.setattr(_paths, "_PACKAGE", Path(without_cuda).parents[1])
    with pytest.raises(
        FileNotFoundError, match="without CUDA, because nvcc said:\nno such compiler"
    ):
        _paths.library_path()


def test_our_symbolizer_answers_as_llvm_s_does():
    ours = BUILD / "libexec/kvassay/llvm-symbolizer"
    if not ours.exists():
        pytest.skip("a build with the system's tools uses the system's symbolizer")
    tools = Path(os.environ["KVASSAY_CXX"]).parent
    worker = BUILD / "bin/kvassay-worker-emulator"
    symbols = [
        line.split() for line in run(tools / "llvm-nm", "--defined-only", worker).splitlines()
    ]
    requests = "".join(
        f'{"CODE" if kind in "tTW" else "DATA"} "{worker}" {int(address, 16) + 90:#x}\n'
        for address, kind, _ in symbols[::20]
    )
    requests += 'CODE "/no such/file" 0x10\n'

    def answers(program):
        return subprocess.run([program], input=requests, capture_output=True, text=True).stdout

    assert ".cuh:" in answers(ours)
    assert answers(ours) == answers(tools / "llvm-symbolizer")
