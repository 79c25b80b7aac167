def test_every_kernel_file_is_fuzzed_through_ops_that_exist(bench, monkeypatch):
    monkeypatch.syspath_prepend(bench.root / "fuzz")
    from mutation.emulator_lab import ops_of, units_in

    listed = bench.kvassay("ops").stdout.split()
    ops = ops_of(units_in(bench.root, "optimized"))
    assert "guard_step" in ops
    assert [op for op in ops if op not in listed] == []
