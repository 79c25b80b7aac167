"""Follows the tutorial, with its files and its commands as they are printed."""

import importlib.util
import os
import re
import shlex
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(
    not all(map(importlib.util.find_spec, ["torch", "triton"])),
    reason="it needs PyTorch and Triton",
)


def run(bench, line):
    program, *arguments = shlex.split(line)
    command = [sys.executable, "-m", program] if program in ("kvassay", "pytest") else [program]
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    return subprocess.run(
        [*command, *arguments], cwd=bench.folder, env=environment, capture_output=True, text=True
    )


def test_the_tutorial_goes_from_a_finding_to_a_clean_night(bench):
    text = (bench.root / "docs/tutorial.md").read_text()
    last_run, last_file = None, None
    for prose, language, block in re.findall(r"(.*?)```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            names = re.findall(r"`(\w+\.py)`", prose)
            last_file = bench.folder / names[-1] if names else last_file
            with last_file.open("a") as file:
                file.write(block + "\n\n")
        elif language == "diff":
            old, new = (line[1:] for line in block.splitlines())
            assert old in last_file.read_text()
            last_file.write_text(last_file.read_text().replace(old, new))
        elif language == "text":
            assert block.strip() in last_run.stdout
        else:
            for line in block.splitlines():
                last_run = run(bench, line)
                status = 1 if line.startswith("kvassay fuzz") else 0
                assert last_run.returncode == status, line + last_run.stdout + last_run.stderr
    assert (bench.folder / "nights/report.html").exists()
