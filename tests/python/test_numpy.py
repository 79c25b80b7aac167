"""Where NumPy's versions differ. scripts/test runs this with the oldest one too."""

import numpy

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
