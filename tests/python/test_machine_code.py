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


ACCESS_OR_LEAP = r"\b(LDG|STG|LD|ST|ATOMG?|REDG?|LDGSTS|UTMALDG|UTMASTG|UBLKCP|BRX|CALL|EXIT)\b"
EARLY_READER = "join_teams_kernel"
JOB_READER = "join_tall_tiles_kernel"
GUESSER = "decode_kernel"
EARLY = f"{EARLY_READER}|{JOB_READER}|{GUESSER}"


def kernels_named(name):
    return [code for code in hopper_kernels() if name in code.split()[0]]


def reachable_before_a_wait(code):
    """The instructions that a thread can run before it has waited for the last kernel."""
    listed = re.findall(r"/\*([0-9a-f]{4,})\*/\s+([^;]*);", code)
    instructions = {int(place, 16): text for place, text in listed}
    # A branch may skip a wait in exactly those threads that do not take the exit after it.
    for place, text in list(instructions.items()):
        skips = re.match(r"@(!?)(P\d) BRA (0x\w+)", text)
        if skips and int(skips[3], 16) == place + 32 and "ACQBULK" in instructions[place + 16]:
            end = place + (48 if instructions[place + 32].startswith("BSYNC") else 32)
            if instructions[end].split() == [f"@{'' if skips[1] else '!'}{skips[2]}", "EXIT"]:
                instructions[end] = "NOP"
    reached, places = {}, [0]
    while places:
        place = places.pop()
        text = instructions[place]
        if place in reached or text.startswith("ACQBULK"):
            continue
        reached[place] = text
        if re.search(r"\bBRA\b", text):
            places.append(int(text.split()[-1], 16))
        if not re.match(r"BRA 0x|EXIT", text):
            places.append(place + 16)
    return list(reached.values())


def test_no_kernel_touches_memory_or_ends_before_it_has_waited_for_the_last():
    # The assembler is free to move a read-only load, even across a barrier.
    kernels = [code for code in hopper_kernels() if not re.search(EARLY, code.split()[0])]
    assert len(kernels) > 15
    for code in kernels:
        early = [text for text in reachable_before_a_wait(code) if re.search(ACCESS_OR_LEAP, text)]
        assert not early, code.split()[0]


def test_a_decode_s_join_reads_only_inputs_early_and_only_once_they_are_complete():
    joins = kernels_named(EARLY_READER)
    assert joins
    for join in joins:
        before, wait, _ = join.partition("ACQBULK")
        assert wait
        # The inputs are read as constants, and the decode kernel's partial results are not.
        assert not re.search(ACCESS_OR_LEAP, re.sub(r"LDG\S*\.CONSTANT", "", before)), before
    decodes = kernels_named("decode_kernel")
    assert decodes
    for code in decodes:
        assert code.index("ACQBULK") < code.index("PREEXIT"), code.split()[0]


def test_the_join_of_tall_tiles_reads_only_its_job_and_inputs_early():
    (join,) = kernels_named(JOB_READER)
    before, wait, _ = join.partition("ACQBULK")
    assert wait
    assert len(re.findall(r"LDG\S*\.STRONG\.GPU", before)) == 4  # The words of the job.
    assert not re.search(ACCESS_OR_LEAP, re.sub(r"LDG\S*\.(CONSTANT|STRONG\.GPU)", "", before))


def test_a_decode_only_guesses_and_prefetches_just_before_it_waits():
    # Whether it guesses is decided as it runs, so the path before a wait cannot be followed here.
    # A load that the assembler had moved up across a wait would stand just before it.
    access = r"\b(?:LDG|STG|ATOMG?|REDG?|LDGSTS|CCTL|EXIT|ACQBULK)\b\S*"
    for code in kernels_named(GUESSER):
        accesses = ["the start", *re.findall(access, code)]
        waits = [index for index, each in enumerate(accesses) if each == "ACQBULK"]
        assert len(waits) == 2, code.split()[0]
        for index in waits:
            assert accesses[index - 1] in ("the start", "CCTL.E.PF2", "LDG.E.STRONG.GPU")
            assert accesses[index + 1] == "EXIT"  # The way out that no load is moved across.


def test_the_warpgroup_products_are_not_serialized():
    # Short of registers, the assembler waits after each product, and only prints a note.
    kernels = [code for code in hopper_kernels() if "HGMMA" in code]
    assert kernels
    for code in kernels:
        assert any("gsb0" not in product for product in re.findall("HGMMA.*", code))


def test_consumers_that_overlap_their_softmax_leave_a_product_running():
    sources = Path(__file__).parents[2] / "optimized/attention/hopper"
    overlapping = r"struct (\w+) \{\s+static constexpr Shape kShape\{[^}]*\.overlaps = true"
    shapes = [
        (name, is_packed)
        for file, is_packed in (("packed_shapes.cuh", True), ("paged_shapes.cuh", False))
        for name in re.findall(overlapping, (sources / file).read_text())
    ]
    assert shapes
    for name, is_packed in shapes:
        kernels = [
            code
            for code in kernels_named(f"{len(name)}{name}E")
            if ("PackedParams" in code.split()[0]) == is_packed
        ]
        assert kernels, name
        for code in kernels:
            assert re.search(r"DEPBAR.LE gsb0, 0x1\b", code), code.split()[0]
