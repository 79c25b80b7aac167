"""The KV path, the gate and the norm under SGLang's names, on NumPy arrays."""

import numpy as np
import pytest

import kvassay
from kvassay import ragged_verify
from kvassay.kv_cache import (
    FusedSetKVBufferArg,
    KvOffloader,
    apply_rope_with_cos_sin_cache_inplace,
    can_use_store_cache,
    load_kv,
    rope_pool_fused,
    store_cache,
    store_kv,
)
from kvassay.kv_canary import consts
from kvassay.kv_canary.canary_info import launch_canary_info_kernel
from kvassay.kv_canary.verify import RealKvSource, VerifyPlan
from kvassay.kv_canary.write import WritePlan
from kvassay.moe import moe_fused_gate
from kvassay.norm import fused_norm_scale_shift, fused_scale_residual_norm_scale_shift
from kvassay.ragged_verify import RaggedVerifyLayout


def floats(*shape):
    return np.random.default_rng(len(shape)).standard_normal(shape).astype("float32")


def test_a_store_takes_heads_and_never_writes_to_a_copy():
    k, cache = floats(2, 3, 4), np.zeros((2, 5, 3, 4), "float32")
    store_cache(k, -k, *cache, np.array([4, 0]))
    assert (cache[0, 4] == k[0]).all() and (cache[1, 4] == -k[0]).all() and not cache[:, 0].any()
    heads_last = np.zeros((5, 4, 3), "float32").swapaxes(1, 2)
    with pytest.raises(ValueError, match="each row of k_cache must be one run of memory"):
        store_cache(k, k, heads_last, cache[1], np.array([4, 0]))


def test_a_store_takes_the_hints_of_sglang_s_memory_pool():
    k, cache, status = floats(2, 3), np.zeros((2, 5, 3), "float32"), np.zeros(1, "int32")
    hints = {"row_bytes": 12, "v_row_bytes": 12, "num_split": 2}
    assert can_use_store_cache(12, 12) and not can_use_store_cache(-4)
    store_cache(k, k, *cache, np.array([4, 2]), size_limit=5, status=status, **hints)
    assert (cache[:, [4, 2]] == k).all() and status == 0
    store_cache(-k, -k, *cache, np.array([4, 2]), size_limit=4, status=status, **hints)
    assert (cache[:, 4] == k[0]).all() and status == 1
    with pytest.raises(ValueError, match="v_row_bytes is 6, but a row has 12 bytes"):
        store_cache(k, k, *cache, np.array([4, 2]), v_row_bytes=6)


@pytest.mark.parametrize("stores", [False, True])
@pytest.mark.parametrize("q_dtype", ["float16", "bfloat16"])
def test_the_server_s_rotation_stores_only_when_it_is_asked_to(stores, q_dtype):
    pytest.importorskip("ml_dtypes")
    q, k = np.array([[[1, 2, 3]]] * 2, q_dtype), np.array([[[4, 5, 6]]] * 2, "float16")
    caches, quarter_turns = np.zeros((2, 3, 3), "float16"), np.array([[0, 1], [-1, 0]], "float32")
    fused = FusedSetKVBufferArg(k.copy(), *caches, np.array([2, -1])) if stores else None
    apply_rope_with_cos_sin_cache_inplace(
        q, k, quarter_turns, np.array([0, 1]), is_neox=True, fused_args=fused
    )
    assert q[:, 0].tolist() == [[-2, 1, 3], [-1, -2, 3]]
    assert k[:, 0].tolist() == [[-5, 4, 6], [-4, -5, 6]]
    assert caches[:, 2].tolist() == ([[-5, 4, 6], [4, 5, 6]] if stores else [[0] * 3] * 2)
    assert not caches[:, :2].any()


def test_rope_pool_fused_leaves_its_inputs_and_documents_its_pools():
    q = np.array([[[1, 0]]], "float32")
    pools = np.zeros((2, 3, 1, 2), "float32")
    sizes = {"head_dim": 2, "num_qo_heads": 1, "num_kv_heads": 1, "rope_base": 1e4}
    where = (np.array([2], "int32"), np.array([0], "int32"))
    rotated, *_ = rope_pool_fused(q, q, q, *where, *pools, **sizes)
    np.testing.assert_allclose(rotated.ravel(), [np.cos(2), np.sin(2)], atol=1e-6)
    assert q.ravel().tolist() == pools[1, 0, 0].tolist() == [1, 0]
    assert (pools[0, 0] == rotated[0]).all()
    with pytest.raises(ValueError, match="rope_pool_fused expects pool tensors to be 3-D"):
        rope_pool_fused(q, q, q, *where, *pools[:, :, 0], **sizes)


def test_an_offloaded_request_comes_back_in_other_slots():
    layers, host, page = list(floats(3, 8, 2, 2)), np.zeros((2, 3, 2, 4), "float32"), np.array([1])
    store_kv([7, 8, 9], np.array([5, 2, 0]), layers, host, page)
    load_kv([7, 8], np.array([6, 7]), layers, host, page)
    assert all((layer[[6, 7]] == layer[[5, 2]]).all() for layer in layers)
    with pytest.raises(ValueError, match="token_ids has 2 entries but kv_indices has 3 entries"):
        store_kv([7, 8], np.array([5, 2, 0]), layers, host, page)


def test_an_offloader_copies_as_the_functions_do():
    layers, host, page = list(floats(3, 8, 2, 2)), np.zeros((2, 3, 2, 4), "float32"), np.array([1])
    offloader = KvOffloader(layers, host)
    offloader.store_kv([7, 8], np.array([5, 2]), page)
    assert (host[1] == np.stack(layers)[:, [5, 2]].reshape(3, 2, 4)).all()
    offloader.load_kv([7, 8], np.array([6, 7]), page)
    assert all((layer[[6, 7]] == layer[[5, 2]]).all() for layer in layers)


def test_a_layout_is_padded_to_its_tier():
    layout = RaggedVerifyLayout.from_verify_lens(verify_lens_cpu=[3, 2], device="cpu", grid=[4, 8])
    assert (layout.graph_num_tokens, layout.qo_indptr_device.tolist()) == (8, [0, 3, 5])
    assert layout.padded_to_bucket(padded_bs=4).verify_lens.tolist() == [3, 2, 2, 1]
    with pytest.raises(AssertionError, match="padded_bs 1 < bs 2"):
        layout.padded_to_bucket(padded_bs=1)
    with pytest.raises(ValueError, match=r"verify the anchor \(verify_len >= 1\), got \[3, 0\]"):
        RaggedVerifyLayout.from_verify_lens(verify_lens_cpu=[3, 0], device="cpu", grid=[4])
    with pytest.raises(ValueError, match="requires at least one request"):
        RaggedVerifyLayout.from_verify_lens(verify_lens_cpu=[], device="cpu", grid=[4])


def test_attention_s_lengths_follow_from_a_layout():
    layout = RaggedVerifyLayout.from_verify_lens(verify_lens_cpu=[3, 2], device="cpu", grid=[4, 7])
    assert ragged_verify.ragged_verify_token_rows(layout, 7).tolist() == [0, 0, 0, 1, 1, 2, 2]
    before = layout.verify_lens * 10
    geometry = ragged_verify.build_ragged_target_verify_geometry(seq_lens=before, layout=layout)
    assert geometry.cache_seqlens_int32.tolist() == [33, 22]
    assert geometry.cu_seqlens_q.tolist() == [0, 3, 5]
    assert (geometry.cu_seqlens_k.tolist(), geometry.max_seq_len_q) == ([0, 33, 55], 3)
    uniform = ragged_verify.compute_uniform_extend_lengths(
        seq_lens=before, seq_lens_cpu=[30, 20], extend_len=4
    )
    assert uniform.seq_lens_extended.tolist() == uniform.seq_lens_cpu_extended == [34, 24]
    assert (uniform.extend_seq_lens_cpu, uniform.num_tokens) == ([4, 4], 8)


def test_a_graph_is_captured_and_found_by_its_tier():
    deal = ragged_verify.build_capture_verify_lens
    key = ragged_verify.compute_target_verify_graph_key
    lengths = deal(num_tokens=7, num_slots=3, num_draft_tokens=3)
    assert lengths == [3, 2, 2]
    layout = RaggedVerifyLayout.from_verify_lens(verify_lens_cpu=lengths, device="cpu", grid=[8])
    assert key(bs=3, num_draft_tokens=3, ragged_layout=layout) == (8, 8)
    assert key(bs=3, num_draft_tokens=3, ragged_layout=None) == (3, 9)
    with pytest.raises(AssertionError, match="graph_num_tokens=8 exceeds full block"):
        key(bs=3, num_draft_tokens=2, ragged_layout=layout)
    with pytest.raises(ValueError, match="cannot pack num_tokens=7 into 3 rows of at most 2"):
        deal(num_tokens=7, num_slots=3, num_draft_tokens=2)
    with pytest.raises(ValueError, match="got num_slots=3, num_tokens=2"):
        deal(num_tokens=2, num_slots=3, num_draft_tokens=2)
    for grid, message in (([], "a non-empty grid"), ([4, 8], "total 9 exceeds max grid tier 8")):
        with pytest.raises(ValueError, match=message):
            ragged_verify.round_up_grid(9, grid)


def test_the_ragged_mode_is_read_from_the_environment(monkeypatch):
    monkeypatch.delenv("SGLANG_RAGGED_VERIFY_MODE", raising=False)
    assert not ragged_verify.ragged_verify_compact_enabled()
    monkeypatch.setenv("SGLANG_RAGGED_VERIFY_MODE", "compact")
    assert ragged_verify.ragged_verify_compact_enabled()
    monkeypatch.setenv("SGLANG_RAGGED_VERIFY_MODE", "dense")
    with pytest.raises(ValueError, match="'dense'; expected one of 'static', 'cap-accept', 'comp"):
        ragged_verify.read_ragged_verify_mode()


def test_the_gate_fills_its_padding():
    scores, bias = np.array([[0, 2, 0, 1]] * 2, "float32"), np.zeros(4, "float32")
    weights, ids = moe_fused_gate(scores, bias, 2, num_token_non_padded=np.array(1))
    assert ids.tolist() == [[1, 3], [-1, -1]]
    np.testing.assert_allclose(weights.sum(1), [1, 0], rtol=1e-6)
    with pytest.raises(TypeError, match="must be an integer tensor, got torch.float32"):
        moe_fused_gate(scores, bias, 2, num_token_non_padded=bias[:1])
    with pytest.raises(TypeError, match="must be a torch.Tensor"):
        moe_fused_gate(scores, bias, 2, num_token_non_padded=1)
    with pytest.raises(AssertionError, match="Unknown scoring_func 'relu'"):
        moe_fused_gate(scores, bias, 2, "relu")


def test_the_gate_has_another_bias_for_one_token_and_padding_on_each_rank():
    scores, (bias, other) = np.zeros((6, 4), "float32"), np.eye(4, dtype="float32")[[1, 3]]
    tokens = {"bias_alt": other, "input_ids": np.array([9, 5, 5, 5, 9, 9]), "bias_alt_token_id": 9}
    weights, ids = moe_fused_gate(scores, bias, 1, dp_real_rows=np.array([2, 0, 1]), **tokens)
    assert ids.ravel().tolist() == [3, 1, -1, -1, 3, -1]
    assert weights.ravel().tolist() == [1, 1, 0, 0, 1, 0]
    assert (weights.dtype, ids.dtype) == ("float32", "int32")
    with pytest.raises(ValueError, match="6 rows do not split into 4 DP slots"):
        moe_fused_gate(scores, bias, 1, dp_real_rows=np.ones(4, "int64"))
    with pytest.raises(AssertionError, match="input_ids needs bias, bias_alt"):
        moe_fused_gate(scores, bias, 1, input_ids=tokens["input_ids"])


@pytest.mark.parametrize(("scales", "factor"), [(False, 1), (True, 4)])
def test_the_gate_adds_its_epsilon_to_the_sum_of_the_routed_weights(scales, factor):
    zeros = np.zeros((1, 4), "float32")  # Each expert's weight is sigmoid(0), or a half.
    weights, _ = moe_fused_gate(
        zeros, zeros[0], 3, "sigmoid", 1, True, 4.0, scales, renormalize_epsilon=3
    )
    assert weights.tolist() == [[factor / 8, factor / 8, factor / 4]]


def test_the_gate_packs_each_id_with_its_weight_as_a_bfloat16():
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    scores, packed = floats(200, 16), np.zeros((200, 4), "int32")
    scores[0] = np.nan
    weights, ids = moe_fused_gate(
        scores, None, 4, "softmax", num_token_non_padded=np.array(190), packed_out=packed
    )
    assert (packed >> 16 == ids).all() and (ids[190:] == -1).all()
    unpacked = packed.astype("uint16").view(bfloat16).astype("float32")
    np.testing.assert_array_equal(unpacked, weights.astype(bfloat16).astype("float32"))
    with pytest.raises(AssertionError, match=r"packed_out must be \[M, topk\]"):
        moe_fused_gate(scores, None, 1, "softmax", packed_out=packed)


@pytest.mark.parametrize(("norm_type", "added"), [("layer", 1), ("rms", 0)])
def test_only_the_layer_norm_adds_its_bias_but_both_check_it(norm_type, added):
    x, bias, zero = np.zeros((1, 2, 256), "float32"), floats(256), np.zeros(1, "float32")
    assert (fused_norm_scale_shift(x, None, bias, zero, zero, norm_type) == added * bias).all()
    with pytest.raises(ValueError, match="Validate failed: unsupported tensor shape"):
        fused_norm_scale_shift(x, None, bias[:8], zero, zero, norm_type)


def test_the_norm_has_sglang_s_limits():
    x, row = floats(1, 2, 256), floats(256)
    out, total = fused_scale_residual_norm_scale_shift(x, x, row, None, None, row, row, "rms")
    np.testing.assert_allclose(total, x + row * x, atol=1e-5)
    normed = total / np.sqrt((total**2).mean(-1, keepdims=True) + 1e-5)
    np.testing.assert_allclose(out, normed * (1 + row) + row, atol=1e-4)
    with pytest.raises(ValueError, match="Validate failed: unsupported dtype: torch.float64"):
        fused_norm_scale_shift(x.astype("float64"), None, None, row, row, "group")
    with pytest.raises(ValueError, match='must be one of "layer" and "rms"'):
        fused_norm_scale_shift(x, None, None, row, row, "group")


def test_canary_info_is_what_the_host_works_out():
    words, out = np.array([[17, 3, 99, 0]]), np.zeros((1, 1), "int64")
    half = np.full((1, 1), 0.5, "float32")
    launch_canary_info_kernel(
        canary_buf=words.view("uint8"),
        out_cache_loc=np.array([[0]]),
        next_token_ids=np.array([[5]]),
        accept_lens=None,
        temperatures=half,
        top_ps=half,
        top_ks=np.array([-1], "int32"),
        min_ps=half,
        out=out,
    )
    sampling = consts.sampling_digest_from_values(temperature=0.5, top_p=0.5, top_k=-1, min_p=0.5)
    info = consts.canary_info(consts.canary_chain_extend_hash(99, 17, 3), 5, sampling)
    assert out.item() == consts.to_signed_int64(info)


def test_a_plan_says_how_many_bytes_it_takes():
    for kind, name in ((VerifyPlan, "verify_capacity"), (WritePlan, "write_req_capacity")):
        plan = kind.allocate(**{name: 5}, device="cpu")
        assert kind.allocation_bytes(5) == sum(each.nbytes for each in vars(plan).values())


def test_a_source_may_have_gaps_between_its_rows():
    sizes = {"page_size": 1, "num_bytes_per_token": 32, "read_bytes": 32}
    RealKvSource(tensor=np.zeros((4, 48), "uint8")[:, :40], **sizes)
    with pytest.raises(ValueError, match="row stride must be a multiple of 16 bytes, got 40"):
        RealKvSource(tensor=np.zeros((4, 40), "uint8")[:, :32], **sizes)


def test_the_errors_of_the_guard_are_listed(bench):
    assert "guard.layers.coverage  ValueError" in bench.kvassay("errors").stdout


@pytest.mark.parametrize("shape", [(1,), (256,), (2, 256), (1, 6, 256), (2, 3, 1, 256)], ids=str)
def test_sglang_s_rms_norm_is_given_each_token_s_own_modulation(shape):
    torch = pytest.importorskip("torch")
    from kvassay.adapters._sglang_forward import _for_each_token

    x, shift = torch.zeros(2, 6, 256), torch.randn(shape)
    # The norm of zeros is zero, so the op's result is its shift.
    expected = fused_norm_scale_shift(x, None, None, shift, shift, "rms")
    assert torch.equal(_for_each_token(shift, x), expected)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_constant_row_is_normed_to_its_shift(dtype):
    x, scale, shift = np.full((1, 2, 256), 100, dtype), np.ones(1, dtype), np.full(1, 3, dtype)
    assert (fused_norm_scale_shift(x, None, None, scale, shift, "layer") == 3).all()
    out, _ = fused_scale_residual_norm_scale_shift(x, x, None, None, None, scale, shift, "layer")
    assert (out == 3).all()


def test_a_norm_that_gives_nan_for_a_constant_row_fails(bench):
    x = np.stack([np.full(256, 100), np.arange(256)])[None].astype("float32")
    one = np.ones(1, "float32")
    call = {"x": x, "scale": one, "shift": one, "norm_type": "layer", "out": x.copy()}
    kvassay.save_case(bench.folder / "flat.json", "norm_scale_shift", **call)
    plugin = """
        @kvassay.kernel("norm_scale_shift")
        def norm(x, scale, shift, norm_type):
            centred = x - x.mean(2, keepdims=True)
            return centred / numpy.sqrt(x.var(2, keepdims=True) + {eps}) * (1 + scale) + shift
    """
    for eps, status in ((1e-5, 0), (0, 1)):
        run = bench.kvassay("replay", "--plugin", bench.plugin(plugin.format(eps=eps)), "flat.json")
        assert run.returncode == status, run.stdout + run.stderr


def test_scores_too_low_for_float32_still_get_weights():
    scores = np.array([[-200] * 4, [-np.inf] * 4], "float32")
    weights, _ = moe_fused_gate(scores, np.zeros(4, "float32"), 2)
    assert weights.tolist() == [[0.5, 0.5], [0, 0]]
