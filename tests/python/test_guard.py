import gc
import os
import subprocess
import sys
from pathlib import Path

import pytest

from kvassay.guard import Group, Guard, GuardAlarm


def test_the_guard_works_from_python_on_the_emulator():
    asked = [os.environ["KVASSAY_CXX"], "--print-file-name=libclang_rt.asan-x86_64.so"]
    runtime = subprocess.check_output(asked, text=True).strip()
    checks = Path(__file__).with_name("guard_checks.py")
    done = subprocess.run(
        [sys.executable, "-B", "-m", "pytest", "-q", "--capture=sys", checks],
        env=os.environ | {"LD_PRELOAD": runtime, "ASAN_OPTIONS": "detect_leaks=0"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_example_guards_a_decode_loop_under_a_graph(bench, torch_on_gpu):
    example = bench.root / "examples/guarded_decode.py"
    done = bench.python(example, "--requests", 4, "--prompt", 40, "--layers", 5, "--steps", 30)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "launch_tag=TAIL_K_FULL fail_reason=verify_real_kv_hash" in done.stdout


def test_the_example_says_that_it_needs_a_gpu(bench, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    done = bench.python(bench.root / "examples/guarded_decode.py")
    assert done.returncode == 1
    assert "needs a GPU" in done.stderr and "Traceback" not in done.stderr


def test_pytorch_shares_the_canary_buffers(torch_on_gpu):
    def integers(*values):
        return torch_on_gpu.tensor(values, device="cuda")

    guard = Guard(
        mode="raise",
        req_to_token=integers(0, 0, 3, 2).int().view(2, 2),
        groups=[Group(slots=4)],
        write_req_capacity=1,
        write_entry_capacity=1,
    )

    def decode(position, slot):
        batch = {"positions": integers(position), "out_cache_loc": integers(slot)}
        with guard.forward(req_pool_indices=integers(1), input_ids=integers(7), **batch):
            pass
        guard.flush()

    decode(0, 3)
    head, tail = (each.view(torch_on_gpu.int64) for each in guard.canary_buffers())
    assert head[3, 0] == tail[3, 0] == 7
    head[3, 1] = 5
    with pytest.raises(GuardAlarm, match="HEAD_K_FULL fail_reason=verify_position"):
        decode(1, 2)
    guard.close()
    assert head[3, 0] == 7


def test_a_default_guard_sees_its_layers_overwritten_and_once_closed_spoils_no_graph(torch_on_gpu):
    torch = torch_on_gpu

    def integers(*values):
        return torch.tensor(values, device="cuda")

    layers = torch.ones(3, 4, 2, 128, dtype=torch.bfloat16, device="cuda")
    guard = Guard(
        mode="raise",
        req_to_token=integers(0, 0, 3, 2).int().view(2, 2),
        groups=[Group(slots=4, k_layers=list(layers))],
        write_req_capacity=1,
        write_entry_capacity=1,
    )
    one = {"req_pool_indices": integers(1), "input_ids": integers(7)}
    with guard.forward(**one, positions=integers(0), out_cache_loc=integers(3)):
        pass
    guard.flush()
    layers[2, 3, -1, -1] = 5
    with guard.forward(**one, positions=integers(1), out_cache_loc=integers(2)):
        pass
    with pytest.raises(GuardAlarm, match="TAIL_K_FULL fail_reason=verify_real_kv_hash slot_idx=3"):
        guard.close()

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        layers.fill_(9)
        del guard
        gc.collect()
    graph.replay()
    assert (layers == 9).all()


@pytest.mark.slow
def test_the_example_decodes_with_a_real_model_s_layers(bench):
    pytest.importorskip("transformers")
    done = bench.python(bench.root / "examples/real_model.py", "--random-weights", "--steps", 3)
    assert done.returncode == 0, done.stdout + done.stderr
