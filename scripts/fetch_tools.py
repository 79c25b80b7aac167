"""Fetches pinned tools and libraries from conda-forge into a folder. It needs no root and no conda.

Usage: fetch_tools.py FOLDER GROUP...

Each group lands in FOLDER/GROUP, and is fetched again only when its list below changes. The
scripts and cmake/toolchain.cmake call this. KVASSAY_CONDA_CHANNEL may name a mirror of the channel.
"""

import asyncio
import fcntl
import os
import re
import shutil
import sys
from pathlib import Path

GROUPS = {
    "compiler": [
        "clang-19=19.1.7",
        "clang-format-19=19.1.7",
        "compiler-rt_linux-64=19.1.7",
        "llvmdev=19.1.7",
        "cmake=4.4",
        "ninja=1.13",
        # This is nvcc's host compiler, and has the C++ library. CUDA 12.0 refuses a later one.
        "gxx_impl_linux-64=12.4",
        # What is built runs on any Linux with this glibc or a later one.
        "sysroot_linux-64=2.28",
        # Later builds need a newer libstdc++ than such a Linux has.
        "benchmark=1.6.1",
        "cli11=2.3.2",
        "dlpack=1.3",
        "eigen=5.0.1",
        "fmt=12.2.0",
        "gmock=1.17.0",
        "gtest=1.17.0",
        "libboost-devel=1.85.0",
        "lz4-c=1.9.4",
        "lz4-c-static=1.9.4",
        "nlohmann_json=3.11.3",
        "rapidcheck=2023.4.13",
        "rapidjson==1.1.0",
        "zstd-static=1.5",
    ],
    # The last CUDA 12. It knows sm_100 and sm_120, and its code runs with any driver for CUDA 12.
    "cuda": ["cuda-nvcc-impl=12.9.86", "cuda-nvcc-tools=12.9.86"],
    # clang-tidy needs the built-in headers of its own version, which only the compiler has.
    "linters": ["actionlint=1.7.12", "clang-22=22.1.0", "clang-tools=22.1.0", "shellcheck=0.11.0"],
}
# PyPI's PyTorch comes with gigabytes of CUDA, and this one does not.
FOR_PYTORCH_TESTS = ["ml_dtypes", "numpy", "pytest"]
# What each kind of environment holds besides its Python.
ENVIRONMENTS = {
    "python": ["pip"],
    "pytorch": ["pytorch >=2.8 cpu_generic*", *FOR_PYTORCH_TESTS],
    "oldest-pytorch": ["pytorch 2.8.* cpu_generic*", *FOR_PYTORCH_TESTS],
}


def packages_of(group: str) -> list[str]:
    if parts := re.fullmatch(rf"({'|'.join(ENVIRONMENTS)})(3\.\d+)", group):
        kind, version = parts.groups()
        # The build's name rules out the free-threaded Python of that version.
        python = [f"python={version}", "python_abi * *_cp" + version.replace(".", "")]
        return python + ENVIRONMENTS[kind]
    if group not in GROUPS:
        names = [*GROUPS, *(f"{kind}3.N" for kind in ENVIRONMENTS)]
        sys.exit(f"kvassay: the groups are {', '.join(names)}")
    return GROUPS[group]


async def install(packages: list[str], prefix: Path, cache: Path) -> None:
    import rattler

    records = await rattler.solve(
        [os.environ.get("KVASSAY_CONDA_CHANNEL") or "conda-forge"],
        packages,
        gateway=rattler.Gateway(cache_dir=cache / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    megabytes = sum(record.size or 0 for record in records) // 10**6
    print(f"kvassay: fetching {megabytes} MB from conda-forge into {prefix}", file=sys.stderr)
    shutil.rmtree(prefix, ignore_errors=True)
    await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=False)
    # An installation of kvassay passes on the licences of what it holds.
    for record in records:
        name = record.name.normalized
        facts = cache / f"packages/{name}-{record.version}-{record.build}/info"
        kept = prefix / "licences" / name
        if (facts / "licenses").is_dir():
            shutil.copytree(facts / "licenses", kept)
        elif (facts / "LICENSE.txt").is_file():
            kept.mkdir(parents=True)
            shutil.copy(facts / "LICENSE.txt", kept)


def fetch(folder: Path, group: str) -> None:
    packages, prefix = packages_of(group), folder / group
    # The tools hold their own paths, so they do not survive a move.
    record, wanted = prefix / "fetched", "\n".join([str(prefix), *packages])
    if record.exists() and record.read_text() == wanted:
        return
    try:
        asyncio.run(install(packages, prefix, folder / "cache"))
    except Exception as error:
        sys.exit(
            f"kvassay: could not fetch the {group} tools from conda-forge: {error}\n"
            "Name a mirror in KVASSAY_CONDA_CHANNEL, or see docs/installing.md for how to build "
            "with the system's own packages."
        )
    record.write_text(wanted)


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    folder = Path(sys.argv[1]).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    # The scripts put py-rattler there. Under pip it is one of the build's requirements.
    sys.path.append(str(folder / "rattler"))
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for group in sys.argv[2:]:
            fetch(folder, group)


if __name__ == "__main__":
    main()
