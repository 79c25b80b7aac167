"""Has pip build the package from source, and uses it far from the checkout."""

import os
import subprocess
import sys

import pytest
from installations import CLEAN, ROOT, assert_package_works, fetch_python, run


def pip_wheel(source, folder, *flags, **options):
    return run(
        sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", folder, *flags, source, **options
    )


def test_a_git_url_installs_with_fetched_tools_when_the_machine_s_nvcc_is_broken(tmp_path):
    clone, broken = tmp_path / "clone", tmp_path / "broken"
    run("git", "clone", "--quiet", ROOT, clone)
    broken.mkdir()
    (broken / "nvcc").symlink_to("/bin/false")
    # As in a conda environment, whose compiler is not clang.
    variables = {"PATH": f"{broken}:{os.environ['PATH']}", "CXX": "g++", "CUDAARCHS": "90-real"}
    pip_wheel(f"git+file://{clone}", tmp_path, env=CLEAN | variables)
    subprocess.run(["rm", "-rf", clone], check=True)
    programs = fetch_python(tmp_path, "python{}.{}".format(*sys.version_info))
    run(programs / "python", "-m", "pip", "install", *tmp_path.glob("*.whl"))
    assert_package_works(programs, tmp_path)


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
