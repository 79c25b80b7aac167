"""The PTX machine runs Hopper's instructions as an H100 does, and finds mistakes in their use."""

import subprocess
import sys
from pathlib import Path

import pytest
from marked_lines import marked_line

PLUGINS = Path(__file__).parents[1] / "plugins"
RECORDED = Path(__file__).with_name("hopper_results.txt")


def build(name, folder):
    command = ["build", "--program", PLUGINS / f"{name}.cu", "-o", folder / name]
    target = "-gencode=arch=compute_90a,code=compute_90a"
    subprocess.run([sys.executable, "-m", "kvassay", *command, "--", target], check=True)
    return folder / name


@pytest.fixture(scope="module")
def forms(nvcc, tmp_path_factory):
    return build("hopper_forms", tmp_path_factory.mktemp("forms"))


@pytest.fixture(scope="module")
def pipeline(nvcc, tmp_path_factory):
    return build("hopper_pipeline", tmp_path_factory.mktemp("pipeline"))


def test_each_form_gives_what_it_gave_on_an_h100(bench, forms):
    done = bench.kvassay("exec", "--", forms)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == RECORDED.read_text().splitlines()


def test_a_gpu_still_gives_that(torch_on_gpu, forms):
    if torch_on_gpu.cuda.get_device_capability() != (9, 0):
        pytest.skip("the GPU is no Hopper")
    assert subprocess.check_output(forms, text=True) == RECORDED.read_text()


@pytest.mark.parametrize("seed", range(8))
def test_a_right_pipeline_passes(bench, pipeline, seed):
    done = bench.kvassay("exec", "--seed", seed, "--", pipeline, "none")
    assert (done.returncode, done.stdout) == (0, f"{128 * 6 * 16}\n"), done.stderr


@pytest.mark.parametrize(
    ("fault", "says"),
    [
        ("no_wait", "multiply_tiles: a race on shared memory"),
        ("early_release", "multiply_tiles: a race on shared memory"),
        ("wrong_bytes", "multiply_tiles: a deadlock"),
        ("late_init", "an mbarrier that has not been initialised"),
        ("no_dependency", "whose block has not waited for that launch"),
        ("long_map", "multiply_tiles: a read past the end"),
        (
            "no_fence",
            "may miss the store at " + marked_line(PLUGINS / "hopper_pipeline.cu", "masking"),
        ),
    ],
)
def test_a_fault_is_found(bench, pipeline, fault, says):
    runs = (bench.kvassay("exec", "--seed", seed, "--", pipeline, fault) for seed in range(4))
    assert any(done.returncode == 1 and says in done.stderr for done in runs)


@pytest.fixture(scope="module")
def launches(nvcc, tmp_path_factory):
    return build("hopper_launches", tmp_path_factory.mktemp("launches"))


@pytest.mark.parametrize("launch", ["pairs", "fence_then_trigger", "fence_then_exit"])
def test_a_right_launch_passes(bench, launches, launch):
    done = bench.kvassay("exec", "--", launches, launch)
    assert (done.returncode, done.stdout) == (0, "cudaSuccess 7\n"), done.stderr


@pytest.mark.parametrize("launch", ["trigger_then_fence", "no_fence"])
def test_a_store_that_is_not_fenced_before_the_next_launch_starts_races(bench, launches, launch):
    done = bench.kvassay("exec", "--", launches, launch)
    assert done.returncode == 1
    assert "whose block has not waited for that launch" in done.stderr


def test_a_grid_must_be_made_of_whole_clusters(bench, launches):
    done = bench.kvassay("exec", "--", launches, "half_a_pair")
    assert done.stdout == "cudaErrorInvalidClusterSize 0\n"


def test_blocks_that_use_their_cluster_are_not_supported(bench, launches):
    done = bench.kvassay("exec", "--", launches, "rank")
    assert done.returncode == 2
    assert "blocks of a cluster that work together" in done.stderr


def test_a_discarded_line_holds_junk(bench, launches):
    assert bench.kvassay("exec", "--seed", 0, "--", launches, "discard").stdout != "cudaSuccess 7\n"
