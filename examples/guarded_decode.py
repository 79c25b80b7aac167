"""A small transformer that decodes from a paged KV cache, under a CUDA graph, with a guard.

It times a step without a guard, with the default one and with other settings of the hashing, and
then damages the cache to show a report.
The weights are random. Its attention gathers each layer's cache first, and so is slower than an
engine's: go by the microseconds that the guard adds. Needs PyTorch on a GPU.
"""

import argparse
import contextlib
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from kvassay.guard import Group, Guard, GuardAlarm

VOCABULARY, HEADS, KV_HEADS, HEAD_SIZE, PAGE = 32000, 16, 4, 128, 16
WIDTH = HEADS * HEAD_SIZE


class Engine:
    """Request r has row r + 1 of the table, since row 0 and page 0 are padding."""

    def __init__(self, requests: int, context: int, layers: int, device: str = "cuda") -> None:
        def weights(*shape: int) -> torch.Tensor:
            return torch.randn(shape, device=device, dtype=torch.bfloat16) / shape[-1] ** 0.5

        pages = -(-context // PAGE)
        self.slots = (requests * pages + 1) * PAGE
        shuffled = 1 + torch.randperm(requests * pages, device=device)
        slots = (PAGE * shuffled[:, None] + torch.arange(PAGE, device=device)).view(requests, -1)
        self.req_to_token = functional.pad(slots, (0, 0, 1, 0)).int()
        self.rows = 1 + torch.arange(requests, device=device)
        self.embedding = weights(VOCABULARY, WIDTH)
        self.layers = [
            [weights(WIDTH + 2 * KV_HEADS * HEAD_SIZE, WIDTH), weights(WIDTH, WIDTH)]
            + [weights(4 * WIDTH, WIDTH), weights(WIDTH, 4 * WIDTH)]
            for _ in range(layers)
        ]
        self.k, self.v = (weights(layers, self.slots, KV_HEADS, HEAD_SIZE) for _ in range(2))
        # A graph's inputs and outputs.
        self.tokens, self.positions = (torch.zeros_like(self.rows) for _ in range(2))

    def prefill(self, length: int, guard: Guard | None) -> None:
        """The cache's random values stand in for the prompts' KV."""
        self.positions.fill_(length)
        if guard is None:
            return
        slots = self.req_to_token[1:, :length].flatten().long()
        with guard.forward(
            req_pool_indices=self.rows,
            prefix_lens=torch.zeros_like(self.rows),
            extend_seq_lens=self.positions,
            input_ids=torch.randint_like(slots, VOCABULARY),
            positions=torch.arange(length, device=slots.device).repeat(len(self.rows)),
            out_cache_loc=slots,
        ):
            pass
        guard.poll()

    def decode(self, guard: Guard | None) -> None:
        slots = self.req_to_token[self.rows, self.positions].long()
        guarded: Any = contextlib.nullcontext()
        if guard is not None:
            guarded = guard.forward(
                req_pool_indices=self.rows,
                input_ids=self.tokens,
                positions=self.positions,
                out_cache_loc=slots,
            )
        with guarded, sdpa_kernel([SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]):
            torch.argmax(self.forward(slots), -1, out=self.tokens)
        self.positions += 1

    def forward(self, new_slots: torch.Tensor) -> torch.Tensor:
        table = self.req_to_token[1:].long()
        seen = torch.arange(table.shape[1], device=table.device) <= self.positions[:, None]
        x = self.embedding[self.tokens]
        for k, v, (qkv, out, up, down) in zip(self.k, self.v, self.layers, strict=True):
            heads = functional.linear(functional.rms_norm(x, [WIDTH]), qkv).view(
                len(x), -1, HEAD_SIZE
            )
            q, k[new_slots], v[new_slots] = heads.split([HEADS, KV_HEADS, KV_HEADS], dim=1)
            attended = functional.scaled_dot_product_attention(
                q.unflatten(1, (KV_HEADS, -1)),
                k[table].transpose(1, 2),
                v[table].transpose(1, 2),
                seen[:, None, None],
            )
            x = x + functional.linear(attended.reshape(x.shape), out)
            hidden = functional.linear(functional.rms_norm(x, [WIDTH]), up)
            x = x + functional.linear(functional.silu(hidden), down)
        return functional.linear(x, self.embedding)


def make_guard(engine: Engine, prompt: int, **hashing: Any) -> Guard:
    return Guard(
        mode="raise",
        req_to_token=engine.req_to_token,
        groups=[Group(slots=engine.slots, k_layers=list(engine.k), v_layers=list(engine.v))],
        write_req_capacity=len(engine.rows),
        write_entry_capacity=len(engine.rows) * prompt,
        **hashing,
    )


def graphed_step(engine: Engine, guard: Guard | None) -> Callable[[], None]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        engine.decode(guard)

    def step() -> None:
        graph.replay()
        engine.tokens.tolist()  # An engine waits for its sampled tokens.
        if guard is not None:
            guard.poll()

    return step


def microseconds(step: Callable[[], None], steps: int) -> list[float]:
    times = []
    for _ in range(steps):
        start = time.perf_counter()
        step()
        times.append(1e6 * (time.perf_counter() - start))
    return times


def bare_calls(engine: Engine, prompt: int, steps: int) -> float:
    """A guard's two calls outside a graph, with no model between them, and the wait."""
    guard = make_guard(engine, prompt, real_kv_hash_mode="none")
    engine.prefill(prompt, guard)
    batch = {
        "req_pool_indices": engine.rows,
        "input_ids": engine.tokens,
        "positions": engine.positions,
        "out_cache_loc": engine.req_to_token[1:, prompt].long(),
    }

    def step() -> None:
        guard.before_forward(**batch)
        guard.after_forward()
        torch.cuda.synchronize()

    median = statistics.median(microseconds(step, steps))
    guard.close()
    return median


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"requests": 64, "prompt": 1024, "layers": 16, "steps": 40}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    sizes = parser.parse_args()
    if not torch.cuda.is_available():
        raise SystemExit(
            "This example needs a GPU, and PyTorch finds none. "
            "`kvassay simulate` shows the guard at work without one."
        )
    engine = Engine(sizes.requests, sizes.prompt + max(sizes.steps, 2), sizes.layers)
    engine.decode(None)  # PyTorch sets its libraries up at their first call, which no graph may do.

    guards = {
        "no guard": None,
        "the default": make_guard(engine, sizes.prompt),
        "chains": make_guard(engine, sizes.prompt, real_kv_hash_mode="none"),
        "16 bytes of every layer": make_guard(engine, sizes.prompt, real_kv_hash_mode="partial"),
        "all of layer 0": make_guard(
            engine, sizes.prompt, real_kv_hash_mode="all", hashed_layers=[0]
        ),
    }
    steps = {name: graphed_step(engine, guard) for name, guard in guards.items()}
    times: dict[str, list[float]] = {name: [] for name in guards}
    for _ in range(5):  # In turns, since a GPU's clock drifts.
        for name, guard in guards.items():
            engine.prefill(sizes.prompt, guard)
            times[name] += microseconds(steps[name], sizes.steps)
            if guard is not None:
                guard.flush()
    print(f"{torch.cuda.get_device_name()}: {vars(sizes)}")
    bare = statistics.median(times["no guard"])
    for name, samples in times.items():
        median = statistics.median(samples)
        print(
            f"{name:<24} {median:9.1f} us a step {median - bare:+8.1f} ({median / bare - 1:+.2%})"
        )

    bare = bare_calls(engine, sizes.prompt, 10 * sizes.steps)
    print(f"{'chains alone, no graph':<24} {bare:9.1f} us a step")

    print("\nOne bit of the cache is flipped:")
    engine.prefill(sizes.prompt, guards["the default"])
    engine.k.view(torch.int16)[0, engine.req_to_token[1, 0], -1, -1] ^= 1
    try:
        microseconds(steps["the default"], 2)
    except GuardAlarm as alarm:
        print(alarm)
    else:
        raise SystemExit("The guard has not noticed.")


if __name__ == "__main__":
    main()
