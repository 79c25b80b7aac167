"""`flash_attn_with_kvcache`, on the reference with NumPy and on a GPU with PyTorch."""

import numpy
import pytest

from kvassay._reproducer_runtime import from_bits, to_bits
from kvassay.paged_attention import flash_attn_with_kvcache

TABLE = numpy.array([[3, 0, 2], [1, 4, -1]], "int32")
LENGTHS = numpy.array([11, 6], "int32")


def arrays(dtype="float32"):
    normal = numpy.random.default_rng(1).standard_normal
    return [normal(shape).astype(dtype) for shape in [(2, 3, 4, 8), (5, 4, 2, 8), (5, 4, 2, 8)]]


def by_hand(q, k_cache, v_cache, left):
    outs, lses = [], []
    for queries, pages, length in zip(q.astype("float64"), TABLE, LENGTHS, strict=True):
        k, v = (each[pages].reshape(-1, 2, 8)[:length].repeat(2, 1) for each in (k_cache, v_cache))
        behind = numpy.arange(length - 3, length)[:, None] - numpy.arange(length)
        weights = numpy.exp(numpy.einsum("ihd,jhd->hij", queries, k) / 8**0.5)
        weights *= (behind >= 0) & (behind <= left)
        lses.append(numpy.log(weights.sum(2)))
        outs.append(numpy.einsum("hij,jhd->ihd", weights / weights.sum(2, keepdims=True), v))
    return numpy.array(outs), numpy.array(lses)


def test_batched_and_packed_queries_give_the_layouts_of_flash_attention():
    q, k, v = arrays()
    options = {"cache_seqlens": LENGTHS, "page_table": TABLE, "causal": True}
    options |= {"window_size": (4, -1), "return_softmax_lse": True}
    wanted_out, wanted_lse = by_hand(q, k, v, 4)
    out, lse = flash_attn_with_kvcache(q, k, v, **options)
    numpy.testing.assert_allclose(out, wanted_out, atol=1e-6)
    numpy.testing.assert_allclose(lse, wanted_lse, atol=1e-6)

    bounds = numpy.array([0, 3, 6], "int32")
    out, lse = flash_attn_with_kvcache(q.reshape(6, 4, 8), k, v, cu_seqlens_q=bounds, **options)
    numpy.testing.assert_allclose(out, wanted_out.reshape(6, 4, 8), atol=1e-6)
    numpy.testing.assert_allclose(lse, wanted_lse.swapaxes(0, 1).reshape(4, 6), atol=1e-6)


def test_bad_data_sets_a_status_that_is_given():
    status = numpy.zeros(1, "int32")
    flash_attn_with_kvcache(*arrays(), cache_seqlens=100, status=status)
    assert status[0] == 1


def test_a_strided_out_is_filled():
    q, k, v = arrays()
    out = numpy.zeros((2, 5, 4, 8), "float32")[:, :3]
    options = {"cache_seqlens": LENGTHS, "page_table": TABLE, "causal": True}
    assert flash_attn_with_kvcache(q, k, v, out=out, **options) is out
    numpy.testing.assert_allclose(out, by_hand(q, k, v, 99)[0], atol=1e-6)


def test_one_length_or_none_serves_the_whole_batch():
    q, k, v = arrays()
    for given, length in [(3, 3), (numpy.int32(2), 2), (None, 4)]:
        listed = flash_attn_with_kvcache(q, k, v, cache_seqlens=numpy.full(2, length, "int32"))
        assert (flash_attn_with_kvcache(q, k, v, cache_seqlens=given) == listed).all()


@pytest.mark.parametrize(
    ("changes", "kind", "message"),
    [
        ({"v_cache": None}, ValueError, "^v_cache must be provided$"),
        ({"q": None}, ValueError, "^q can only be None when only_qv=True$"),
        ({"q": None, "only_qv": True}, ValueError, "^q must be provided unless qv is provided"),
        ({"k_cache": arrays()[1][..., ::2]}, AssertionError, "^k_cache must have contiguous last"),
        ({"k": arrays()[0]}, NotImplementedError, "k can only be None"),
        ({"cache_leftpad": LENGTHS}, NotImplementedError, "cache_leftpad can only be None"),
        ({"attention_chunk": 8}, NotImplementedError, "attention_chunk can only be None or 0"),
        ({"num_splits": 4}, NotImplementedError, "num_splits can only be 0 or 1"),
        ({"q": arrays()[0][0]}, ValueError, "must be 4-D, or 3-D with cu_seqlens_q"),
        ({"cache_seqlens": LENGTHS[:1]}, ValueError, r"must have shape \(2,\)"),
        ({"cache_seqlens": [3, 3]}, TypeError, "cache_seqlens must be a tensor, .* got list"),
        ({"qv": arrays()[0].swapaxes(0, 1)}, ValueError, "differ only in their last dimension"),
        ({"window_size": (-1, -1, 5)}, ValueError, r"window_size must be \(left, right\)"),
        ({"cache_seqlens": 100}, ValueError, "a length that its pages cannot hold"),
        ({"page_table": TABLE + 2, "cache_seqlens": LENGTHS}, ValueError, "outside the cache"),
    ],
)
def test_what_it_cannot_do_is_refused(changes, kind, message):
    call = dict(zip(["q", "k_cache", "v_cache"], arrays(), strict=True))
    with pytest.raises(kind, match=message):
        flash_attn_with_kvcache(**call | changes)


LACKED = """k v rotary_cos rotary_sin cache_batch_idx cache_leftpad rotary_seqlens
    score_mod aux_tensors attention_chunk num_splits pack_gqa sm_margin ver"""


@pytest.mark.parametrize("name", LACKED.split())
@pytest.mark.parametrize("value", [7, LENGTHS], ids=["a number", "a tensor"])
def test_each_argument_that_we_lack_is_refused(name, value):
    with pytest.raises(NotImplementedError, match=f": {name} can only be"):
        flash_attn_with_kvcache(*arrays(), **{name: value})


def test_arguments_that_sglang_passes_and_that_change_no_result_are_taken():
    call = {"cache_seqlens": LENGTHS, "page_table": TABLE}
    plain = flash_attn_with_kvcache(*arrays(), **call)
    hints = {"cu_seqlens_k_new": LENGTHS, "scheduler_metadata": LENGTHS}
    numpy.testing.assert_array_equal(flash_attn_with_kvcache(*arrays(), **call, **hints), plain)


def test_rows_of_no_request_are_left_as_they_were():
    q, cache = numpy.ones((3, 1, 8), numpy.float32), numpy.ones((1, 4, 1, 8), numpy.float32)
    out = numpy.full_like(q, 7)
    lengths, bounds = numpy.array([2], numpy.int32), numpy.array([0, 1], numpy.int32)
    flash_attn_with_kvcache(q, cache, cache, cache_seqlens=lengths, cu_seqlens_q=bounds, out=out)
    assert out[:, 0, 0].tolist() == [1, 7, 7]


def test_an_ordinary_call_does_not_go_through_the_arguments_that_we_lack(monkeypatch):
    monkeypatch.delattr("kvassay.paged_attention._refuse_lacked")
    flash_attn_with_kvcache(*arrays(), cache_seqlens=LENGTHS, page_table=TABLE, num_splits=1)


@pytest.mark.parametrize("windows", ["", "window_left, window_right"])
def test_a_plug_in_may_take_the_windows_or_not(bench, windows):
    plugin = bench.plugin(f"""
        @kvassay.kernel("attention_paged", dtypes=["float32", "int32"])
        def paged(q, k_cache, v_cache, cache_seqlens, page_table, cu_seqlens_q, out, {windows}):
            kvassay.run("attention_paged", **locals())
    """)
    bench.assert_clean(plugin, "--jobs", 1, time=2)


def test_a_script_keeps_every_float8_value():
    bits = numpy.arange(0xFF, dtype="uint8")
    values = from_bits(bits, "float8_e4m3fn")
    assert values[[0x01, 0x38, 0xFE]].tolist() == [2**-9, 1, -448]
    assert numpy.isnan(values[0x7F])
    assert (to_bits(values, "float8_e4m3fn") == bits).all()


def test_a_graph_on_a_float8_cache_follows_the_lengths(torch_on_gpu):
    torch = torch_on_gpu
    q = torch.randn(4, 1, 32, 128, dtype=torch.bfloat16, device="cuda")
    k, v = torch.randn(2, 1024, 16, 8, 128, device="cuda").to(torch.float8_e4m3fn)
    table = torch.randperm(1024, device="cuda").int().view(4, 256)
    lengths = torch.full((4,), 4096, dtype=torch.int32, device="cuda")
    flash_attn_with_kvcache(q, k, v, cache_seqlens=lengths, page_table=table)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = flash_attn_with_kvcache(q, k, v, cache_seqlens=lengths, page_table=table)
    for each in ([4096, 1, 17, 700], [5, 3000, 3000, 64]):
        lengths.copy_(torch.tensor(each))
        graph.replay()
        for request, length in enumerate(each):
            keys, values = (
                cache.float()[table[request]].flatten(0, 1)[:length].transpose(0, 1)
                for cache in (k, v)
            )
            scores = q[request, 0].float().view(8, 4, 128) @ keys.mT / 128**0.5
            wanted = (scores.softmax(2) @ values).view(32, 128)
            torch.testing.assert_close(out[request, 0].float(), wanted, atol=2e-3, rtol=2**-8)
