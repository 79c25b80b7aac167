"""Times SGLang's Triton kernels on the PTX machine, beside Triton's own interpreter.

Run it with a Python that has kvassay, PyTorch, Triton and SGLang 1.0 or later. The interpreter of
Triton 3.6 also needs a NumPy before 2.4.

    python bench/ptx_speed.py

Both sides run the same calls on one core, and must give the same results. Compiling is not timed.
"""

import importlib
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from kvassay.adapters._sglang_import import bypass_top_level_imports

HEADS, KV_HEADS, HEAD_SIZE = 8, 2, 128
PAGE_SIZE = 16
LEAST_SECONDS = 1.0

# Each makes its tensors on a device, and gives a function that launches the kernels and its output.
Workload = Callable[[str], tuple[Callable[[], object], Any]]


def kernels(module: str) -> Any:
    return importlib.import_module(f"sglang.kernels.ops.{module}")


def ragged(count: int, most: int) -> Any:
    return torch.tensor([1 + 977 * (request + 1) % most for request in range(count)])


def offsets_of(lengths: Any) -> Any:
    return torch.nn.functional.pad(lengths.cumsum(0), (1, 0)).int()


def kv_indices(device: str) -> tuple[Callable[[], object], Any]:
    lengths = ragged(64, 2048)
    table = torch.randperm(64 * 2048).int().view(64, 2048).to(device)
    out = torch.zeros(int(lengths.sum()), dtype=torch.int32).to(device)
    inputs = [each.to(device) for each in (torch.arange(64), lengths, offsets_of(lengths))]
    launch = kernels("attention.kv_indices").create_flashinfer_kv_indices_triton[(64,)]
    return lambda: launch(table, *inputs, None, out, 2048), out


def allocate(device: str, added: Any, name: str) -> tuple[Callable[[], object], Any]:
    cached = ragged(len(added), 500)
    last_slots = torch.arange(len(added)) * PAGE_SIZE + (cached - 1) % PAGE_SIZE
    lengths = [cached + added] if name == "decode" else [cached, cached + added]
    inputs = [each.to(device) for each in (*lengths, last_slots, torch.arange(1000, 5000))]
    out = torch.zeros(int(added.sum()), dtype=torch.int64).to(device)
    launch = getattr(kernels("memory.allocator"), f"alloc_{name}_kernel")[(len(added),)]
    return lambda: launch(*inputs, out, PAGE_SIZE), out


def heads(device: str, tokens: int, count: int) -> Any:
    return torch.randn(tokens, count, HEAD_SIZE).half().to(device)


def cache(device: str, lengths: Any) -> list[Any]:
    """Gives K, V, each request's start in the list of slots, and that list."""
    slots = int(lengths.sum())
    buffers = [heads(device, slots, KV_HEADS) for _ in "kv"]
    return [*buffers, offsets_of(lengths).to(device), torch.randperm(slots).to(device)]


def decode_attention(device: str, most_keys: int) -> tuple[Callable[[], object], Any]:
    requests, splits = 4, 8
    q, out = heads(device, requests, HEADS), heads(device, requests, HEADS)
    k, v, starts, slots = cache(device, ragged(requests, most_keys))
    partial = torch.zeros(requests, HEADS, splits, HEAD_SIZE).to(device)
    lse = torch.zeros(requests, HEADS, splits).to(device)
    counts = torch.full((requests,), splits, dtype=torch.int32).to(device)
    attend = kernels("attention.decode_attention").decode_attention_fwd
    scales = (HEAD_SIZE**-0.5, 1.0, 1.0)
    return lambda: attend(q, k, v, out, starts, slots, partial, lse, counts, splits, *scales), out


def extend_attention(device: str, most_keys: int) -> tuple[Callable[[], object], Any]:
    added = ragged(2, most_keys * 2 // 3)
    q, new_k, new_v, out = (
        heads(device, int(added.sum()), count) for count in (HEADS, KV_HEADS, KV_HEADS, HEADS)
    )
    k, v, starts, slots = cache(device, ragged(2, most_keys))
    tensors = (q, new_k, new_v, out, k, v, offsets_of(added).to(device), starts, slots)
    attend = kernels("attention.extend_attention").extend_attention_fwd
    return lambda: attend(*tensors, None, True, None, int(added.max()), 1.0, 1.0), out


WORKLOADS: dict[str, Workload] = {
    "kv_indices": kv_indices,
    "alloc_extend": lambda device: allocate(device, ragged(32, 300), "extend"),
    "alloc_decode": lambda device: allocate(device, torch.ones(64, dtype=torch.int64), "decode"),
    # The short calls are of the size that the fuzzer mostly makes.
    "decode_attention/short": lambda device: decode_attention(device, 30),
    "decode_attention/long": lambda device: decode_attention(device, 512),
    "extend_attention/short": lambda device: extend_attention(device, 30),
    "extend_attention/long": lambda device: extend_attention(device, 300),
}


def measure(device: str, folder: Path) -> None:
    """Saves each workload's shortest time and its output, and the lines that it has logged."""
    if device == "cpu":
        # SGLang chooses its tiles by the GPU, so the interpreter gets those of the PTX machine.
        torch.cuda.get_device_capability = lambda *_: (8, 9)
    bypass_top_level_imports("attention", "memory")
    log, results = folder / "launches", {}
    for name, workload in WORKLOADS.items():
        torch.default_generator.manual_seed(0)
        launch, out = workload(device)
        launch()
        log.write_text("")
        times: list[float] = []
        while sum(times) < LEAST_SECONDS:
            start = time.perf_counter()
            launch()
            times.append(time.perf_counter() - start)
        results[name] = (min(times), out.tolist(), log.read_text())
    torch.save(results, folder / device)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        settings = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        child = [sys.executable, __file__, folder]
        subprocess.run(
            [sys.executable, "-m", "kvassay", "exec", "--", *child, "cuda"],
            env=settings | {"KVASSAY_PTX_LAUNCH_LOG": f"{folder}/launches"},
            check=True,
        )
        subprocess.run([*child, "cpu"], env=settings | {"TRITON_INTERPRET": "1"}, check=True)
        machine, interpreter = (torch.load(f"{folder}/{device}") for device in ("cuda", "cpu"))
    print("| Workload | `ptx`, ms | Interpreter, ms | Ratio | Million warp instructions a second |")
    print("|---|--:|--:|--:|--:|")
    rates = []
    for name, (seconds, out, log) in machine.items():
        peer_seconds, peer_out, _ = interpreter[name]
        torch.testing.assert_close(torch.tensor(out), torch.tensor(peer_out), atol=4e-3, rtol=0)
        _, instructions, times = zip(*map(str.split, log.splitlines()), strict=True)
        rates.append(sum(map(int, instructions)) / sum(map(float, times)) / 1e6)
        cells = (f"{seconds * 1e3:.2f}", f"{peer_seconds * 1e3:.0f}")
        print(f"| {name} | {' | '.join(cells)} | {peer_seconds / seconds:.0f}x | {rates[-1]:.1f} |")
    print(f"| Geometric mean | | | | {math.prod(rates) ** (1 / len(rates)):.1f} |")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        measure(sys.argv[2], Path(sys.argv[1]))
    else:
        main()
