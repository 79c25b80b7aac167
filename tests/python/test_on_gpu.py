"""Skipped without PyTorch on a GPU."""

import json
from types import SimpleNamespace

import pytest

import kvassay
from kvassay.kv_cache import KvOffloader
from kvassay.kv_canary.scatter_req_token_ids import launch_scatter_req_token_ids_kernel


@pytest.fixture
def torch(torch_on_gpu):
    return torch_on_gpu


def scatter_call(torch):
    def integers(*values):
        return torch.tensor(values, device="cuda")

    return {
        "flat_in": integers(7, 1, 2),
        "offsets": integers(0, 1, 3),
        "req_pool_indices": integers(1, 0),
        "pool_out": torch.zeros(2, 2, dtype=torch.int32, device="cuda"),
    }


def test_a_call_follows_the_work_on_the_current_stream(torch):
    call = scatter_call(torch)
    launch_scatter_req_token_ids_kernel(**call)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        call["flat_in"].fill_(5)
        launch_scatter_req_token_ids_kernel(**call)
        assert call["pool_out"].tolist() == [[5, 5], [5, 0]]


def test_an_offloader_follows_the_work_on_the_current_stream(torch):
    layers = list(torch.zeros(3, 4, 2, 8, device="cuda"))
    host = torch.zeros(2, 3, 1, 16, pin_memory=True)
    offloader = KvOffloader(layers, host)
    slot, page = torch.tensor([[2], [1]], device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        layers[1][2] = 5
        offloader.store_kv([7], slot, page)
        offloader.load_kv([7], slot + 1, page)
        assert layers[1][:, 0, 0].tolist() == [0, 0, 5, 5]
    assert host[1, :, 0, 0].tolist() == [0, 5, 0]
    with pytest.raises(ValueError, match="must be pinned"):
        KvOffloader(layers, torch.zeros(2, 3, 1, 16))


def test_a_call_is_captured_in_a_graph(torch):
    call = scatter_call(torch)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        launch_scatter_req_token_ids_kernel(**call)
    assert not call["pool_out"].any()
    graph.replay()
    assert call["pool_out"].tolist() == [[1, 2], [7, 0]]


def test_cupy_arrays_run_on_its_stream(torch):
    cupy = pytest.importorskip("cupy")
    call = {name: cupy.asarray(each.cpu().numpy()) for name, each in scatter_call(torch).items()}
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        launch_scatter_req_token_ids_kernel(**call)
        graph = stream.end_capture()
        assert not call["pool_out"].any()
        graph.launch()
        assert call["pool_out"].tolist() == [[1, 2], [7, 0]]


def test_get_waits_for_a_commit_in_a_graph_on_another_stream(torch):
    from kvassay.state_capturer import BaseTopkCapturer

    capturer = BaseTopkCapturer(8, 4, 2, 2, "cuda", "experts", device_topk_size=3)
    indices = torch.zeros(2, 3, dtype=torch.int32, device="cuda")
    batch = SimpleNamespace(out_cache_loc=torch.tensor([5, 2], device="cuda"))
    pool = SimpleNamespace(req_to_token=torch.tensor([[2, 5, 0]], dtype=torch.int32, device="cuda"))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        torch.cuda._sleep(200_000_000)
        capturer.capture(1, indices)
        capturer.on_forward_end(batch, True, 2)
    indices.copy_(torch.tensor([[1, 2, 3], [4, 5, 6]]))
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        graph.replay()
    assert capturer.get_topk(0, 3, pool).tolist() == [[[0, 0], [4, 5]], [[0, 0], [1, 2]]]


def test_live_tensors_are_saved_from_the_gpu(torch, bench):
    kvassay.save_case(bench.folder / "live.json", "scatter_req_token_ids", **scatter_call(torch))
    assert json.loads((bench.folder / "live.json").read_text())["args"]["flat_in"]["data"] == [
        7,
        1,
        2,
    ]


def test_the_triton_example_is_clean(torch, bench):
    bench.assert_clean(bench.root / "examples/scatter_triton.py", time=10)


def test_a_dead_context_ends_only_a_worker(torch, bench):
    example = (bench.root / "examples/scatter_triton.py").read_text()
    plugin = bench.write(
        "wild.py", example.replace("(tokens + begin", "(tokens + begin + (begin // 200 << 34)")
    )
    summary = bench.fuzz(plugin, "--shrink-time", 0, time=10)
    finding = summary["finding_list"][0]
    assert "a CUDA fault" in finding["what"]
    assert finding["hits"] > 1
    assert "illegal memory access" in bench.reproduce(finding).stderr


def test_a_cupy_kernel_is_fuzzed_and_reproduced(torch, bench):
    pytest.importorskip("cupy")
    example = (bench.root / "examples/scatter.py").read_text()
    example = example.replace('ids")', 'ids", tensors="cupy")').replace("= tokens", "= tokens + 1")
    finding = bench.first_finding(bench.write("arrays.py", example), "--shrink-time", 3)
    assert "pool_out[" in bench.reproduce(finding).stderr
    assert bench.reproduce(finding, mended=("tokens + 1", "tokens")).returncode == 0


def test_the_cuda_example_is_clean_on_a_gpu(torch, bench):
    source = bench.root / "examples/scatter.cu"
    built = bench.kvassay("build", source, "-o", "scatter.so", "--backend", "cuda")
    assert built.returncode == 0, built.stderr
    assert "sm_" in bench.assert_clean("scatter.so")["device"]


def test_counts_past_2_31_do_not_wrap(torch):
    """Too much work for the reference, so the calls are ones whose results are plain."""
    from kvassay.attention import attention_merge, fused_infer_attention_varlen

    tokens = 2**31 + 70
    one = torch.ones(1, 1, 1, dtype=torch.float16, device="cuda")
    values = torch.tensor([2.0, 3.0], dtype=torch.float16, device="cuda").view(2, 1, 1)
    bounds = [torch.tensor(each, device="cuda") for each in ([0, tokens - 5, tokens], [0, 1, 2])]
    out, lse = fused_infer_attention_varlen(
        one.expand(tokens, 1, 1), one.expand(2, 1, 1), values, *bounds, return_softmax_lse=True
    )
    assert (out[:-5] == 2).all() and (out[-5:] == 3).all()
    assert ((lse - 1).abs() < 1e-5).all()
    merged, _ = attention_merge(out, lse, out, lse)
    assert torch.equal(merged, out)


PEER = """
    @kvassay.kernel("topk_capture", tensors="torch")
    def capture(device_buffer, layer_id, topk_indices):
        {}
        device_buffer[:, layer_id] = topk_indices
    """


@pytest.mark.parametrize(
    ("first_line", "status", "clocks"),
    [
        ("pass", 0, ["warm", "flushed", "wall"]),
        ("topk_indices.sum().item()", 0, ["wall"]),
        ("layer_id = 0", 1, []),
        ("raise KeyError(1)", 1, []),
        ("raise kvassay.Unsupported('not today')", 2, []),
    ],
)
def test_a_peer_is_timed_by_the_clocks_that_it_allows_if_it_is_right(
    torch, bench, first_line, status, clocks
):
    peer = bench.plugin(PEER.format(first_line))
    done = bench.kvassay("bench", "--peer", peer, "--filter", "topk_capture/(256|16384)")
    assert done.returncode == status, done.stdout + done.stderr
    for row in json.loads((bench.folder / "kvassay-out/bench.json").read_text())["workloads"]:
        by = {
            name: [each["clock"] for each in row["timings"] if each["subject"] == name]
            for name in ("kvassay", peer)
        }
        assert by == {"kvassay": ["warm", "flushed", "wall"], peer: clocks}
