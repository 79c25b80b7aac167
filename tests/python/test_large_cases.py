"""Calls of a real size: how they are saved, and what replaying them takes."""

import json
import os
import shutil
import subprocess
import sys
import warnings
import zlib

import numpy
import pytest
import safetensors.numpy

import kvassay
from kvassay._paths import PROGRAM

# Runs a command, and prints the most bytes that it or any child of its held at once.
PEAK_MEMORY = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""

SAVE_ATTENTION = """
import resource, numpy, kvassay
def noise(heads):
    bits = numpy.random.default_rng(heads).integers(0, 0x3C00, (4096, heads, 128), "uint16")
    return bits.view("float16")
ends = numpy.array([0, 4096], "int32")
call = dict(q=noise(32), k=noise(8), v=noise(8), cu_seqlens_q=ends, cu_seqlens_k=ends)
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
kvassay.save_case("prefill.json", "attention_varlen", causal=True, **call)
print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024)
"""


def python(code, *arguments, folder):
    command = [sys.executable, "-c", code, *map(os.fspath, arguments)]
    return int(subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE).stdout)


def scatter_call(tokens=20_000, rows=4):
    return {
        "flat_in": numpy.arange(tokens),
        "offsets": numpy.array([0, 1, tokens]),
        "req_pool_indices": numpy.array([3, 1]),
        "pool_out": numpy.zeros((rows, tokens), "int32"),
    }


def test_a_4096_token_attention_call_takes_its_own_size_on_disk_and_twice_that_in_memory(tmp_path):
    size = 4096 * 48 * 128 * 2
    assert python(SAVE_ATTENTION, folder=tmp_path) < 2 * size
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < size + 4096
    assert python(PEAK_MEMORY, PROGRAM, "show", "prefill.json", folder=tmp_path) < 2 * size


def test_the_safetensors_package_reads_our_file_and_we_read_its(bench):
    call = scatter_call()
    kvassay.save_case(bench.folder / "a.json", "scatter_req_token_ids", **call)
    loaded = safetensors.numpy.load_file(bench.folder / "a.safetensors")
    assert list(loaded) == ["flat_in"]
    numpy.testing.assert_array_equal(loaded["flat_in"], call["flat_in"], strict=True)
    stored = json.loads((bench.folder / "a.json").read_text())["args"]["flat_in"]["safetensors"]
    assert stored["crc32"] == zlib.crc32(call["flat_in"])

    safetensors.numpy.save_file(
        {"other": numpy.ones(3, "int8"), **loaded}, bench.folder / "a.safetensors"
    )
    assert bench.kvassay("replay", "--backend", "reference", "a.json").returncode == 0


def test_only_the_named_rows_of_a_pool_are_saved(bench):
    call = scatter_call(rows=40_000)  # The pool spans 3.2 GB, but its pages are never touched.
    call["pool_out"][1:4, 5] = [11, 12, 13]
    kvassay.save_case(bench.folder / "a.json", "scatter_req_token_ids", **call)
    pool = json.loads((bench.folder / "a.json").read_text())["args"]["pool_out"]
    assert (pool["shape"], pool["rows"]) == ([40_000, 20_000], [1, 3])
    assert (bench.folder / "a.safetensors").stat().st_size < 400_000
    shown = bench.kvassay("show", "a.json").stdout
    assert "[1] 0 0 0 0 0 11 0" in shown
    assert "[3] 0 0 0 0 0 13 0" in shown
    for backend in (("--backend", "emulator"), ("--plugin", bench.root / "examples/scatter.py")):
        done = bench.kvassay("replay", *backend, "a.json")
        assert done.returncode == 0, done.stdout + done.stderr


def test_the_named_rows_of_a_pool_are_copied_from_a_gpu(bench, torch_on_gpu):
    call = scatter_call(rows=100)
    call["pool_out"][:] = numpy.arange(100 * 20_000).reshape(100, -1)
    on_gpu = {name: torch_on_gpu.from_numpy(array).cuda() for name, array in call.items()}
    kvassay.save_case(bench.folder / "a.json", "scatter_req_token_ids", **on_gpu)
    saved = safetensors.numpy.load_file(bench.folder / "a.safetensors")
    numpy.testing.assert_array_equal(saved["pool_out"], call["pool_out"][[1, 3]])
    done = bench.kvassay("replay", "--backend", "cuda", "a.json")
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_write_to_a_large_kv_cache_keeps_only_its_slots_and_pages(bench):
    slots = 1 << 16
    cache = numpy.random.default_rng(1).integers(0, 256, (2, slots // 4, 4 * 32), "uint8")
    sizes = {"page_size": 4, "num_bytes_per_token": 32, "read_bytes": 32}
    kvassay.save_case(
        bench.folder / "a.json",
        "write",
        canary_buf=numpy.zeros((slots, 32), "uint8"),
        kernel_kind=0,
        violation_ring=numpy.zeros((4, 8), "int64"),
        violation_write_index=numpy.zeros(1, "int32"),
        slot_run_counter=numpy.zeros(1, "int64"),
        kernel_run_counter=numpy.zeros(1, "int64"),
        real_kv_sources=[{"tensor": half} | sizes for half in cache],
        real_kv_hash_mode="all",
        write_offsets=numpy.array([0, 3]),
        write_seed_slot_indices=numpy.array([-1]),
        write_num_valid_reqs=numpy.ones(1, "int32"),
        enable_chain_position_assert=numpy.zeros(1, "int32"),
        input_ids=numpy.array([5, 6, 7]),
        positions=numpy.arange(3),
        out_cache_loc=numpy.array([60_000, 9, 10]),
    )
    saved = json.loads((bench.folder / "a.json").read_text())["args"]
    assert saved["canary_buf"]["rows"] == [9, 10, 60_000]
    for half, source in enumerate(saved["real_kv_sources"]):
        assert source["tensor"]["rows"] == [2, 15_000]
        assert bytes.fromhex(source["tensor"]["hex"]) == cache[half, [2, 15_000]].tobytes()
    done = bench.kvassay("replay", "--backend", "emulator", "a.json")
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"offsets": numpy.array([0, 1])}, "is refused"),
        ({"req_pool_indices": numpy.array([3, 99])}, "holds bad data"),
    ],
)
def test_saving_and_replaying_both_say_that_a_call_is_invalid(bench, change, problem):
    with pytest.warns(UserWarning, match=problem):
        kvassay.save_case(
            bench.folder / "a.json", "scatter_req_token_ids", **scatter_call() | change
        )
    done = bench.kvassay("replay", "--backend", "reference", "a.json")
    assert done.returncode == 2
    assert f"SKIP a.json: the call {problem}" in done.stdout


def test_saving_a_valid_call_warns_of_nothing(tmp_path):
    with warnings.catch_warnings(action="error"):
        kvassay.save_case(tmp_path / "a.json", "scatter_req_token_ids", **scatter_call())


WRONG_PAST_9000_TOKENS = """
import kvassay

@kvassay.kernel("scatter_req_token_ids")
def scatter(flat_in, offsets, req_pool_indices, pool_out):
    for row, begin, end in zip(req_pool_indices, offsets, offsets[1:]):
        if end > begin:
            tokens = flat_in[begin:end][: min(pool_out.shape[1], 9000)]
            pool_out[row, : len(tokens)] = tokens
"""


def test_each_command_reads_the_tensor_file_and_says_when_it_is_missing(bench):
    bench.write("wrong.py", WRONG_PAST_9000_TOKENS)
    (bench.folder / "cases").mkdir()
    kvassay.save_case(bench.folder / "cases/a.json", "scatter_req_token_ids", **scatter_call())
    shutil.move(bench.folder / "cases", bench.folder / "moved")
    plugin = ("--plugin", "wrong.py", "moved/a.json")
    commands = {
        ("show", "moved/a.json"): 0,
        ("replay", *plugin): 1,
        ("shrink", *plugin, "--time", "1", "--out", "small.json"): 0,
        ("reproducer", "--full", *plugin): 0,
    }
    for command, status in commands.items():
        done = bench.kvassay(*command)
        assert done.returncode == status, done.stdout + done.stderr
    assert bench.kvassay("replay", "--plugin", "wrong.py", "small.json").returncode == 1

    (bench.folder / "moved/a.safetensors").unlink()
    for command in commands:
        done = bench.kvassay(*command)
        assert done.returncode == 2
        assert "a.safetensors is missing" in done.stdout + done.stderr


@pytest.mark.slow
def test_a_night_keeps_the_tensor_file_with_each_copy_of_a_finding(bench):
    bench.write("wrong.py", WRONG_PAST_9000_TOKENS)
    (bench.folder / "cases").mkdir()
    kvassay.save_case(bench.folder / "cases/a.json", "scatter_req_token_ids", **scatter_call())
    night = ("nightly", "--plugin", "wrong.py", "--corpus", "cases", "--out", "out", "--time", "30")
    done = bench.kvassay(*night, "--skip", "fuzzing,properties,benchmarks")
    assert done.returncode == 1, done.stdout + done.stderr
    shutil.rmtree(bench.folder / "cases")
    (finding,) = json.loads((bench.folder / "out/summary.json").read_text())["finding_list"]
    assert bench.kvassay("promote", finding["id"], "--state", "out").returncode == 0

    for folder in ("out/findings", "out/state/cases", "corpus/scatter_req_token_ids"):
        (case,) = (bench.folder / folder).glob("*.json")
        assert case.with_suffix(".safetensors").exists()
        assert bench.kvassay("replay", "--plugin", "wrong.py", case).returncode == 1
    assert not list((bench.folder / "out/state/pending").rglob("*.safetensors"))


def filled(dtype, shape, value=0):
    return {"dtype": dtype, "shape": shape, "fill": value}


def bounds(end):
    return {"dtype": "int64", "shape": [2], "data": [0, end]}


def long_row(tokens):
    tensors = {
        "flat_in": filled("int64", [tokens], 8),
        "offsets": bounds(tokens),
        "req_pool_indices": filled("int64", [1]),
        "pool_out": filled("int32", [1, tokens], 7),
    }
    expect = {"tensors": {"pool_out": filled("int32", [1, tokens], 8)}}
    return {"op": "scatter_req_token_ids", "args": tensors, "expect": expect}


def many_keys(keys):
    zeros = {"dtype": "float16", "shape": [keys, 1, 1], "rows": [], "data": []}
    tensors = {"q": filled("float16", [1, 1, 1]), "k": zeros, "v": zeros}
    ends = {"cu_seqlens_q": bounds(1), "cu_seqlens_k": bounds(keys)}
    return {"op": "attention_varlen", "args": tensors | ends}


def many_empty_sequences(sequences):
    tensors = dict.fromkeys("qkv", filled("float16", [0, 1, 1]))
    zeros = {"dtype": "int32", "shape": [sequences + 1], "rows": [], "data": []}
    ends = {"cu_seqlens_q": zeros, "cu_seqlens_k": zeros, "allow_empty": True}
    return {"op": "attention_varlen", "args": tensors | ends}


def wide_head(size):
    out, lse = filled("float16", [1, 1, size]), filled("float32", [1, 1])
    tensors = {"out_a": out, "lse_a": lse, "out_b": out, "lse_b": lse}
    return {"op": "attention_merge", "args": tensors}


@pytest.mark.parametrize(
    ("make_case", "backend"),
    [
        (long_row, "reference"),
        (long_row, "emulator"),
        (many_keys, "reference"),
        (many_empty_sequences, "reference"),
        (wide_head, "reference"),
    ],
)
def test_the_largest_case_that_max_memory_admits_stays_within_it(bench, make_case, backend):
    replay = ("replay", "--backend", backend, "--max-memory", "64MiB", "a.json")

    def write(size):
        bench.write("a.json", json.dumps({"format": "kvassay-case/1"} | make_case(size)))

    write(1)
    idle = python(PEAK_MEMORY, PROGRAM, *replay, folder=bench.folder)
    for size in (2**power for power in range(22, 16, -1)):
        write(size)
        if "--max-memory raises it" not in bench.kvassay(*replay).stderr:
            break
    assert python(PEAK_MEMORY, PROGRAM, *replay, folder=bench.folder) - idle < 64 << 20
