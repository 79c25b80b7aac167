"""Where NumPy's versions differ. scripts/test runs this with the oldest one too."""

import numpy
import pytest

import kvassay


def test_a_kernel_gets_writable_arrays_of_the_usual_types(bench):
    plugin = bench.plugin("""
        @kvassay.kernel("scatter_req_token_ids", strides="any", alignment=1)
        def scatter(flat_in, offsets, req_pool_indices, pool_out):
            assert flat_in.dtype.type is numpy.int64 and pool_out.dtype.type is numpy.int32
            for request, row in enumerate(req_pool_indices):
                tokens = flat_in[offsets[request] : offsets[request + 1]][: pool_out.shape[1]]
                if len(tokens) > 0:
                    pool_out[row, : len(tokens)] = tokens

        @kvassay.kernel("attention_merge", dtypes=["float16", "float32"])
        def merge(out_a, lse_a, out_b, lse_b):
            out, lse = numpy.empty_like(out_a), numpy.empty_like(lse_a)
            kvassay.run("attention_merge", **locals())
            return out, lse
    """)
    bench.assert_clean(plugin, "--jobs", 1, time=0.5)


def test_the_readme_s_example_is_clean(bench):
    bench.assert_clean(bench.root / "examples/scatter.py", "--jobs", 1, time=0.2)


def test_a_reproducer_fails_until_the_kernel_is_mended(bench):
    source = (bench.root / "examples/scatter.py").read_text()
    plugin = bench.write("mine.py", source.replace("] = tokens", "] = tokens + 1"))
    finding = bench.first_finding(plugin, "--shrink-time", 1)
    assert "AssertionError: pool_out[" in bench.reproduce(finding).stderr
    assert bench.reproduce(finding, mended=("tokens + 1", "tokens")).returncode == 0


def test_a_read_only_array_may_be_an_input(tmp_path):
    inputs = {
        "flat_in": numpy.array([7, 0, 8, 0])[::2],
        "offsets": numpy.array([0, 2]),
        "req_pool_indices": numpy.array([1]),
    }
    for array in inputs.values():
        array.flags.writeable = False
    pool = numpy.zeros((2, 3), "int32")
    kvassay.save_case(tmp_path / "call.json", "scatter_req_token_ids", **inputs, pool_out=pool)
    kvassay.run("scatter_req_token_ids", **inputs, pool_out=pool)
    assert pool.tolist() == [[0, 0, 0], [7, 8, 0]]


@pytest.mark.parametrize("is_writable", [True, False])
def test_a_table_without_columns_keeps_its_row_stride(is_writable):
    def plan(row_stride):
        table = numpy.lib.stride_tricks.as_strided(
            numpy.zeros(8, "int32"), (2, 0), (row_stride, 4), writeable=is_writable
        )
        batch = ["req_pool_indices", "prefix_lens", "extend_seq_lens"]
        entries = ["slot_indices", "expected_tokens", "expected_positions", "prev_slot_indices"]
        lists = [*(f"verify_{name}" for name in entries), "write_seed_slot_indices"]
        counts = ["verify_num_valid", "enable", "write_num_valid_reqs"]
        call = {name: numpy.zeros(0, "int64") for name in batch}
        call |= {name: numpy.zeros(1, "int64") for name in lists}
        call |= {name: numpy.zeros(1, "int32") for name in counts}
        offsets = numpy.zeros(2, "int64")
        kvassay.run("plan", **call, req_to_token=table, verify_capacity=1, write_offsets=offsets)
        return call

    assert plan(row_stride=16)["enable"] == 1
    with pytest.raises(ValueError, match="req_to_token_stride0 must be positive, got 0"):
        plan(row_stride=0)
