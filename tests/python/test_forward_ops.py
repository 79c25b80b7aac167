"""The KV path, the gate and the norm under SGLang's names, on NumPy arrays."""

import numpy as np
import pytest

from kvassay.kv_cache import load_kv, rope_pool_fused, store_cache, store_kv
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
