def test_every_kernel_file_is_fuzzed_through_ops_that_exist(bench, monkeypatch):
    monkeypatch.syspath_prepend(bench.root / "fuzz")
    from mutation.lab import kernel_units, ops_of

    listed = bench.kvassay("ops").stdout.split()
    ops = ops_of(kernel_units(bench.root))
    assert "guard_step" in ops
    assert [op for op in ops if op not in listed] == []
