"""Our ops under `torch.library` and `torch.compile`. Skipped without PyTorch."""

from types import SimpleNamespace

import pytest

import kvassay
from kvassay.attention import attention_merge, fused_infer_attention_varlen
from kvassay.kv_cache import (
    apply_rope_inplace,
    apply_rope_inplace_with_kvcache,
    store_cache,
    store_kv,
)
from kvassay.kv_canary.canary_info import launch_canary_info_kernel
from kvassay.kv_canary.consts import RealKvHashMode
from kvassay.kv_canary.plan import launch_canary_plan_kernels
from kvassay.kv_canary.plan.offsets_kernel import launch_plan_offsets_kernel
from kvassay.kv_canary.scatter_req_token_ids import launch_scatter_req_token_ids_kernel
from kvassay.kv_canary.verify import (
    CanaryLaunchTag,
    RealKvSource,
    VerifyOrWriteContext,
    VerifyPlan,
    launch_canary_verify_kernel,
)
from kvassay.kv_canary.write import WritePlan, launch_canary_write_kernel
from kvassay.moe import moe_fused_gate
from kvassay.norm import fused_scale_residual_norm_scale_shift
from kvassay.paged_attention import flash_attn_with_kvcache
from kvassay.ragged_verify import (
    RaggedVerifyLayout,
    build_ragged_target_verify_geometry,
    ragged_verify_token_rows,
)


@pytest.fixture(params=["cpu", "cuda"])
def on(request):
    is_gpu = request.param == "cuda"
    torch = request.getfixturevalue("torch_on_gpu") if is_gpu else pytest.importorskip("torch")
    torch.manual_seed(0)
    torch.compiler.reset()
    # Inductor needs a C++ compiler for the CPU. This backend checks the mutations just as well.
    backend = "inductor" if is_gpu else "aot_eager"
    with torch.device(request.param):
        yield SimpleNamespace(
            torch=torch,
            device=request.param,
            compile=lambda function: torch.compile(function, fullgraph=True, backend=backend),
        )


def calls_of_every_op(on):
    """By op, the arguments with which our Python functions call it."""
    from kvassay import torch_ops

    calls = {}

    def record(op, arguments):
        calls[op] = arguments
        torch_ops.launch_now(op, arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("kvassay._calls.launch_now", record)
        for step in STEPS:
            function, arguments = step(on.torch)
            function(*arguments)
    return {op: torch_ops._flattened(op, call) for op, call in calls.items()}


def kv_path(torch):
    def step(q, k, v, pools, table, slots, lengths):
        apply_rope_inplace_with_kvcache(q, k, v, *pools, table, slots, slots, is_neox=True)
        store_cache(v, k, *pools, slots + 3)
        paged = flash_attn_with_kvcache(
            q[None], *pools[:, None], cache_seqlens=lengths, causal=True
        )
        bounds = torch.tensor([0, 3], dtype=torch.int32, device=q.device)
        host = {"cu_seqlens_q_host": [0, 3], "cu_seqlens_k_host": [0, 3]}
        out, lse = fused_infer_attention_varlen(
            q, k, v, bounds, bounds, return_softmax_lse=True, **host
        )
        return paged, *attention_merge(out, lse, paged[0], lse)

    heads = [torch.randn(3, count, 16, dtype=torch.float16) for count in (4, 2, 2)]
    pools = torch.zeros(2, 8, 2, 16, dtype=torch.float16)
    return step, (
        *heads,
        pools,
        torch.rand(8, 16),
        torch.arange(3),
        torch.tensor([6], dtype=torch.int32),
    )


def forward(torch):
    def step(x, row, count, lengths):
        out, total = fused_scale_residual_norm_scale_shift(x, x, row, None, None, row, row, "rms")
        weights, ids = moe_fused_gate(out[0], row, 4, num_token_non_padded=count)
        layout = RaggedVerifyLayout.from_verify_lens_device(verify_lens=lengths, graph_num_tokens=9)
        return total, weights, ids, layout.padded_to_bucket(padded_bs=4).qo_indptr_device

    return step, (torch.randn(1, 3, 256), torch.randn(256), torch.tensor([2]), torch.tensor([3, 1]))


def server_options(torch):
    """Calls that are made of several launches, or of the framework's own functions too."""

    def step(q, k, table, caches, scores, lengths, packed):
        apply_rope_inplace(q, k, table, lengths, is_neox=False)
        store_cache(k, k, *caches, lengths, row_bytes=32, size_limit=5)
        tokens = {"bias_alt": scores[1], "input_ids": lengths, "bias_alt_token_id": 1}
        rest = {"dp_real_rows": lengths[1:], "renormalize_epsilon": 0.5, "packed_out": packed}
        routes = moe_fused_gate(scores, scores[0], 1, **tokens, **rest)
        layout = RaggedVerifyLayout.from_verify_lens_device(verify_lens=lengths, graph_num_tokens=9)
        geometry = build_ragged_target_verify_geometry(seq_lens=lengths, layout=layout)
        return routes[1], geometry.cu_seqlens_k, ragged_verify_token_rows(layout, 9)

    return step, (
        torch.randn(2, 4, 16, dtype=torch.float16),
        torch.randn(2, 1, 16, dtype=torch.bfloat16),
        torch.rand(4, 16),
        torch.zeros(2, 6, 16, dtype=torch.bfloat16),
        torch.randn(2, 8),
        torch.tensor([3, 1]),
        torch.zeros(2, 1, dtype=torch.int32),
    )


def canaries(torch):
    def step(buffer, cache, table, tokens, zero, ring, counters):
        rows, slots = zero[:1] + 1, tokens + 1
        launch_scatter_req_token_ids_kernel(
            flat_in=slots,
            offsets=torch.tensor([0, 3], device=slots.device),
            req_pool_indices=rows,
            pool_out=table,
        )
        verify = VerifyPlan.allocate(verify_capacity=4, device=table.device).zero_for_testing_()
        write = WritePlan.allocate(write_req_capacity=1, device=table.device).zero_for_testing_()
        batch = {
            "req_pool_indices": rows,
            "prefix_lens": zero,
            "extend_seq_lens": rows + 2,
            "req_to_token": table,
        }
        window = {"swa_window_size": 0, "full_to_swa_index_mapping": None, "verify_capacity": 4}
        launch_plan_offsets_kernel(
            out_verify_offsets_scratch=torch.zeros(4097, dtype=torch.int64),
            **{f"out_{name}": getattr(write, name) for name in WritePlan.__annotations__},
            out_verify_num_valid=verify.verify_num_valid,
            out_verify_enable=verify.enable,
            **batch,
            **window,
        )
        launch_canary_plan_kernels(
            verify_plan_out=verify,
            write_plan_out=write,
            req_to_verify_expected_tokens=None,
            req_to_verify_expected_tokens_valid_lens=None,
            kv_token_id_vs_position_offset=0,
            **batch,
            **window,
        )
        source = RealKvSource(tensor=cache, page_size=1, num_bytes_per_token=32, read_bytes=32)
        context = VerifyOrWriteContext(
            canary_buf=buffer,
            kernel_kind=CanaryLaunchTag.TAIL_K_FULL,
            violation_ring=ring,
            violation_write_index=zero.int(),
            slot_run_counter=counters[0],
            kernel_run_counter=counters[1],
            real_kv_sources=(source,),
            real_kv_hash_mode=RealKvHashMode.ALL,
            enable_chain_position_assert=zero.int(),
        )
        new = {"input_ids": tokens, "positions": tokens.clone(), "out_cache_loc": slots}
        unchecked = {"expected_input_tokens": None, "expected_input_positions": None}
        launch_canary_write_kernel(
            context=context, plan=write, enable_write_input_assert=False, **new, **unchecked
        )
        launch_canary_verify_kernel(context=context, plan=verify, check_verify_expected_token=False)
        info = torch.zeros(1, 3, dtype=torch.int64)
        sampling = {name: cache[0, :1] for name in ("temperatures", "top_ps", "min_ps")}
        launch_canary_info_kernel(
            canary_buf=buffer,
            out_cache_loc=slots[None],
            next_token_ids=tokens[None],
            accept_lens=None,
            top_ks=zero.int(),
            out=info,
            **sampling,
        )
        guard = {name: torch.zeros_like(buffer) for name in ("k_head", "k_tail")}
        guard |= {name: zero.repeat(12) for name in ("slot_run_counter", "kernel_run_counter")}
        kvassay.run(
            "guard_step",
            violation_ring=zero.repeat(2, 13),
            violation_count=zero.clone(),
            swa_window_size=0,
            **guard,
            **batch,
            **new,
        )
        return info, guard["k_tail"]

    zero = torch.zeros(1, dtype=torch.int64)
    buffer = torch.zeros(5, 32, dtype=torch.uint8)
    counters = [zero.clone(), zero.clone()]
    table = zero.repeat(2, 4).int()
    return step, (
        buffer,
        torch.randn(5, 8),
        table,
        torch.arange(3),
        zero,
        zero.repeat(2, 8),
        counters,
    )


def host_memory(torch):
    from kvassay.state_capturer import BaseTopkCapturer

    device = torch.get_default_device()
    capturer = BaseTopkCapturer(8, 4, 1, 2, device, "experts")

    slots, pages = torch.tensor([5, 2]), torch.arange(2)
    batch = SimpleNamespace(out_cache_loc=slots)
    pool = SimpleNamespace(req_to_token=slots[None].int())

    def step(ids, layers, host):
        capturer.capture(0, ids)
        capturer.on_forward_end(batch, False, None)
        store_kv([1, 2], slots, layers, host, pages)
        return (capturer.get_topk(0, 3, pool),)

    host = torch.zeros(2, 2, 1, 4, device="cpu", pin_memory=device.type == "cuda")
    return step, (
        torch.tensor([[1, 2], [3, 4]]),
        [torch.randn(6, 4), torch.randn(6, 4)],
        host,
    )


STEPS = [server_options, kv_path, forward, canaries, host_memory]


@pytest.mark.parametrize("step", STEPS)
def test_a_whole_graph_gives_the_results_and_the_mutations_of_eager_calls(on, step):
    outcomes = []
    for wrap in (lambda function: function, on.compile):
        on.torch.manual_seed(0)
        function, arguments = step(on.torch)
        outcomes.append((wrap(function)(*arguments), arguments))
    on.torch.testing.assert_close(*outcomes, rtol=0, atol=0)


def test_opcheck_passes_for_every_op(on):
    from kvassay import _native, torch_ops

    calls = calls_of_every_op(on)
    assert set(calls) == {op for op in _native.op_names() if not op.endswith("_allocate")}
    for op, call in calls.items():
        # On a GPU, opcheck's copies of pinned tensors would not be pinned.
        if on.device == "cpu" or op not in ("topk_commit", "kv_offload"):
            on.torch.library.opcheck(torch_ops._OPERATORS[op], (), call)
