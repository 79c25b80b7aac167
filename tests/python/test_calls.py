"""Our ops from Python. On the CPU these test the interface, and the reference does the work."""

import json

import numpy
import pytest

import kvassay
from kvassay.kv_canary import consts
from kvassay.kv_canary.verify import RealKvSource, VerifyPlan


def scatter_call():
    return {
        "flat_in": numpy.array([7, 1, 2, 3]),
        "offsets": numpy.array([0, 1, 4]),
        "req_pool_indices": numpy.array([1, 0]),
        "pool_out": numpy.full((2, 4), -7, "int32")[:, ::2],
    }


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_any_dlpack_tensor_is_used_in_place():
    call = scatter_call()
    kvassay.run("scatter_req_token_ids", **{name: OnlyDlpack(each) for name, each in call.items()})
    assert call["pool_out"].base.tolist() == [[1, -7, 2, -7], [7, -7, -7, -7]]


def test_only_an_input_may_be_read_only():
    call = scatter_call()
    call["flat_in"].flags.writeable = False
    kvassay.run("scatter_req_token_ids", **call)
    call["pool_out"].flags.writeable = False
    with pytest.raises(ValueError, match="pool_out is written to, but it is read-only"):
        kvassay.run("scatter_req_token_ids", **call)


@pytest.mark.parametrize(
    ("change", "kind", "message"),
    [
        ({"flat_in": [7]}, TypeError, "flat_in must be a tensor with __dlpack__, got list"),
        ({"flat_in": None}, TypeError, "needs the argument flat_in"),
        ({"flat": 1}, TypeError, "has no argument flat"),
        ({"limits": "mine"}, ValueError, "limits must be one of default, sglang"),
        ({"limits": 2**64}, ValueError, "64-bit integer"),
        ({"flat_in": numpy.zeros(4, "complex64")}, ValueError, "flat_in: unsupported DLPack dtype"),
        ({"flat_in": numpy.zeros(4, "int32")}, TypeError, "flat_in must be int64, got torch.int32"),
    ],
)
def test_a_wrong_call_is_named(change, kind, message):
    with pytest.raises(kind, match=message):
        kvassay.run("scatter_req_token_ids", **scatter_call() | change)


def test_plans_and_sources_are_checked_when_they_are_made():
    with pytest.raises(ValueError, match="verify_capacity must be positive, got 0") as raised:
        VerifyPlan.allocate(verify_capacity=0, device="cpu")
    assert raised.value.rule == "verify_plan_allocate.verify_capacity.positive"
    with pytest.raises(ValueError, match="RealKvSource.page_size must be >= 1, got 0"):
        RealKvSource(
            tensor=numpy.zeros((1, 16), "uint8"), page_size=0, num_bytes_per_token=16, read_bytes=16
        )
    RealKvSource(
        tensor=numpy.zeros((1, 8), "uint16"), page_size=1, num_bytes_per_token=16, read_bytes=16
    )


def test_the_hash_in_python_is_the_kernels():
    canary_buf = numpy.zeros((3, 32), "uint8")
    counters = {
        name: numpy.zeros(1, "int64") for name in ("slot_run_counter", "kernel_run_counter")
    }
    kvassay.run(
        "write",
        canary_buf=canary_buf,
        kernel_kind=0,
        violation_ring=numpy.zeros((1, 8), "int64"),
        violation_write_index=numpy.zeros(1, "int32"),
        write_offsets=numpy.array([0, 2]),
        write_seed_slot_indices=numpy.array([-1]),
        write_num_valid_reqs=numpy.ones(1, "int32"),
        enable_chain_position_assert=numpy.ones(1, "int32"),
        input_ids=numpy.array([-5, 6]),
        positions=numpy.array([0, 1]),
        out_cache_loc=numpy.array([1, 2]),
        **counters,
    )
    head = consts.splitmix64(consts.CANARY_CHAIN_ANCHOR)
    stored = canary_buf.view("uint64")[1:, consts.CANARY_FIELD_PREV_HASH].tolist()
    assert stored == [head, consts.splitmix64_mix3(head, -5, 0)]


def test_the_sglang_interface_gives_every_result_and_error(bench):
    # A busy machine needs one of the longer runs.
    plugin = "kvassay.adapters.own"
    summaries = (bench.assert_clean(plugin, time=seconds) for seconds in (10, 30, 120))
    assert any(summary["rules_fired"] > 200 for summary in summaries)


def test_a_saved_call_keeps_its_strides_and_overlaps_and_replays(bench):
    both = numpy.array([0, 1, 4, 1, 0])
    call = scatter_call() | {"offsets": both[:3], "req_pool_indices": both[:2]}
    kvassay.save_case(bench.folder / "live.json", "scatter_req_token_ids", note="é", **call)
    saved = json.loads((bench.folder / "live.json").read_text())["args"]
    assert saved["pool_out"]["strides"] == [4, 2]
    assert saved["flat_in"]["data"] == [7, 1, 2, 3]
    assert saved["offsets"]["storage"] == saved["req_pool_indices"]["storage"]
    done = bench.kvassay("replay", "-v", "--backend", "emulator", "live.json")
    assert done.stdout.endswith("1 passed, 0 failed, 0 skipped\n")


def test_a_call_that_cannot_be_saved_leaves_no_file(tmp_path):
    with pytest.raises(ValueError, match="offsets"):
        kvassay.save_case(tmp_path / "a.json", "scatter_req_token_ids", flat_in=numpy.zeros(1))
    huge = numpy.broadcast_to(numpy.int64(0), (2**33,))
    with pytest.raises(ValueError, match="with flat_in, .* over the limit of 8 GiB"):
        kvassay.save_case(
            tmp_path / "a.json", "scatter_req_token_ids", **scatter_call() | {"flat_in": huge}
        )
    with pytest.raises(OSError, match="absent"):
        kvassay.save_case(tmp_path / "absent/a.json", "scatter_req_token_ids", **scatter_call())
    assert not list(tmp_path.iterdir())


def test_the_scatter_s_batch_block_is_its_real_limit():
    from kvassay.kv_canary import scatter_req_token_ids as scatter

    def scatter_nothing(requests):
        scatter.launch_scatter_req_token_ids_kernel(
            flat_in=numpy.zeros(0, "int64"),
            offsets=numpy.zeros(requests + 1, "int64"),
            req_pool_indices=numpy.zeros(requests, "int64"),
            pool_out=numpy.zeros((4, 4), "int32"),
        )

    scatter_nothing(scatter._SCATTER_BATCH_BLOCK - 1)
    with pytest.raises(ValueError):
        scatter_nothing(scatter._SCATTER_BATCH_BLOCK)
