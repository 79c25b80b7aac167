"""What only the assembler's output shows. Skipped without nvcc or cuobjdump."""

import functools
import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

import kvassay


@functools.cache
def hopper_kernels():
    folders = [*map(str, Path(sysconfig.get_path("purelib")).glob("nvidia/*/bin"))]
    path = os.pathsep.join([*folders, os.environ["PATH"]])
    tool = shutil.which("cuobjdump", path=path)
    try:
        library = kvassay.library_path()
    except FileNotFoundError as reason:
        pytest.skip(str(reason))
    if tool is None:
        pytest.skip("there is no cuobjdump")
    listing = subprocess.check_output(
        [tool, "-sass", library], text=True, env={**os.environ, "PATH": path}
    )
    parts = [part for part in listing.split("code for sm_") if part.startswith("90")]
    return [code for part in parts for code in part.split("Function : ")[1:]]


def test_no_kernel_touches_memory_before_it_has_waited_for_the_last():
    # The assembler is free to move a read-only load, even across a barrier.
    kernels = hopper_kernels()
    assert len(kernels) > 15
    for code in kernels:
        before, wait, _ = code.partition("ACQBULK")
        assert wait, code.split()[0]
        forbidden = r"\b(LDG|STG|LD|ST|ATOMG?|REDG?|LDGSTS|UTMALDG|UTMASTG|UBLKCP|BRX|CALL|EXIT)\b"
        assert not re.search(forbidden, before), before
        # A kernel may prepare its shared memory first, but no branch may lead past the wait.
        place_of_wait = int(re.findall(r"/\*([0-9a-f]{4,})\*/", before)[-1], 16)
        for branch in re.findall(r"\bBRA\b[^;]*", before):
            assert int(branch.split()[-1], 16) <= place_of_wait, before


def test_the_warpgroup_products_are_not_serialized():
    # Short of registers, the assembler waits after each product, and only prints a note.
    kernels = [code for code in hopper_kernels() if "HGMMA" in code]
    assert len(kernels) == 28
    for code in kernels:
        assert any("gsb0" not in product for product in re.findall("HGMMA.*", code))
    overlapping = [code for code in kernels if re.search(r"DEPBAR.LE gsb0, 0x1\b", code)]
    assert len(overlapping) == 14
