"""The Python guard on the emulator. test_guard.py runs this in a process with ASan's runtime."""

import ctypes
import gc
import importlib.machinery
import importlib.util
import logging
import os
import subprocess
import sys
import textwrap
import weakref
from pathlib import Path

import numpy
import pytest

from kvassay.guard import Group, Guard, GuardAlarm
from kvassay.kv_canary.consts import FailReason
from kvassay.kv_canary.verify import RealKvSource

spec = importlib.machinery.PathFinder.find_spec(
    "_guard", [os.environ["KVASSAY_BUILD_DIR"] + "/emulated"]
)
sys.modules["kvassay._guard"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["kvassay._guard"])

CPU, CUDA = 1, 2
pointer_of = ctypes.pythonapi.PyCapsule_GetPointer
pointer_of.restype, pointer_of.argtypes = ctypes.c_void_p, [ctypes.py_object, ctypes.c_char_p]


class Moved:
    """A tensor that claims another device. The emulator's GPU shares the CPU's memory."""

    def __init__(self, array, device=CUDA):
        self.array, self.device = array, device

    def __dlpack_device__(self):
        return self.device, 0

    def __dlpack__(self, **_):
        capsule = self.array.__dlpack__()
        ctypes.c_int32.from_address(pointer_of(capsule, b"dltensor") + 8).value = self.device
        return capsule


def integers(*values):
    return Moved(numpy.array(values, dtype=numpy.int64))


class Engine:
    """Row 1 has the slots from 8 on, in pages of 4."""

    def __init__(self, **settings):
        self.table = numpy.arange(16, dtype=numpy.int32).reshape(2, 8)
        self.kv = numpy.zeros((2, 5, 4, 4, 2, 8), dtype=numpy.float16)
        k, v = ([Moved(layer) for layer in half] for half in self.kv)
        usual = {
            "req_to_token": Moved(self.table),
            "groups": [Group(slots=16, k_layers=k, v_layers=v, page_size=4)],
            "write_req_capacity": 2,
            "write_entry_capacity": 8,
        }
        self.guard = Guard(**usual | settings)

    def prefill(self):
        with self.guard.forward(
            req_pool_indices=integers(1),
            prefix_lens=integers(0),
            extend_seq_lens=integers(3),
            input_ids=integers(7, 8, 9),
            positions=integers(0, 1, 2),
            out_cache_loc=integers(8, 9, 10),
        ):
            self.kv[:, :, 2, :3] = 1.5
        self.guard.flush()

    def decode(self, **changes):
        batch = {
            "req_pool_indices": integers(1),
            "input_ids": integers(5),
            "positions": integers(3),
            "out_cache_loc": integers(11),
        } | changes
        self.guard.before_forward(**batch)
        self.guard.after_forward()
        self.guard.poll()
        self.guard.flush()


@pytest.fixture(autouse=True)
def kernels_run_as_the_tensors_live(monkeypatch):
    # Frameworks free memory in the stream's order. NumPy frees at once, before the emulator runs.
    kept = []
    make = Moved.__init__
    monkeypatch.setattr(
        Moved, "__init__", lambda self, *given: (make(self, *given), kept.append(self))[0]
    )
    yield kept
    gc.collect()


def test_damage_raises_with_the_report_and_the_evidence():
    engine = Engine(mode="raise")
    engine.prefill()
    engine.decode()
    engine.kv[1, 4, 2, 1, 1, 7] = 2
    with pytest.raises(GuardAlarm, match="^kv_canary violation: launch_tag=TAIL_V_FULL ") as raised:
        engine.decode()
    (found,) = raised.value.violations
    assert (found.slot, found.req_pool_idx, found.step, found.expected_position) == (9, 1, 2, 1)
    assert found.reasons == FailReason.VERIFY_REAL_KV_HASH_MISMATCH
    stats = engine.guard.stats()
    assert (stats.steps, stats.protected_tokens, stats.violations) == (2, 4 * 11, 1)


@pytest.mark.parametrize("layer", range(5))
@pytest.mark.parametrize("element", [(0, 7), (1, 7)], ids=["byte 15", "byte 31"])
def test_by_default_a_slots_start_is_hashed_and_all_of_it_in_the_outer_layers(layer, element):
    engine = Engine()
    engine.prefill()
    engine.kv[0, layer, 2, 1][element] = 2
    engine.decode()
    assert engine.guard.stats().violations == (element[0] == 0 or layer in (0, 4))


def test_a_guard_logs_once_what_it_checks(caplog):
    with caplog.at_level(logging.INFO, "kvassay.guard"):
        engine = Engine()
        engine.prefill()
        engine.decode()
    (text,) = caplog.messages
    checked, unchecked = text.split("It does not check:")
    assert "the whole slot in 2 layers and the start of the slot in 3 layers" in checked
    assert "the rest of the slot in 3 layers" in unchecked


def test_close_raises_what_is_unreported_and_lets_the_tensors_go(kernels_run_as_the_tensors_live):
    rows = numpy.zeros((16, 32), dtype=numpy.uint8)
    engine = Engine(mode="raise", groups=[Group(slots=16, k_layers=[Moved(rows)])])
    alive = weakref.ref(rows)
    lists = {"req_pool_indices": 1, "input_ids": 5, "positions": 3, "out_cache_loc": 11}
    batch = {name: integers(value) for name, value in lists.items()}
    with pytest.raises(GuardAlarm), engine.guard as guard, guard.forward(**batch):
        pass
    del rows
    kernels_run_as_the_tensors_live.clear()
    assert alive() is None
    assert guard.stats().device_bytes == 0
    guard.close()
    with pytest.raises(ValueError, match="the guard is closed"):
        guard.poll()


def test_canary_buffers_outlive_their_guard():
    engine = Engine(mode="raise")
    engine.prefill()
    head = numpy.from_dlpack(Moved(engine.guard.canary_buffers()[0], CPU))
    engine.guard.close()
    del engine
    assert head.copy().view("int64")[9, :2].tolist() == [8, 1]


def test_log_mode_logs_violations_and_wrong_batches(caplog):
    engine = Engine(check_tokens=True, stats_period=1)
    engine.guard.record_tokens(
        req_pool_indices=integers(1),
        start_lens=integers(0),
        tokens=integers(7, 0),
        lens=integers(2),
    )
    engine.prefill()
    with caplog.at_level(logging.INFO, "kvassay.guard"):
        engine.decode(expected_input_tokens=integers(6))
        engine.decode(positions=Moved(numpy.zeros(1, numpy.int32)))
    for text in ("=verify_token", "=write_token", "must have dtype torch.int64", "[canary] step=1"):
        assert text in caplog.text


def test_a_sweep_and_the_buffers_see_what_was_stamped():
    engine = Engine(mode="raise")
    engine.prefill()
    buffers = [numpy.from_dlpack(Moved(view, CPU)) for view in engine.guard.canary_buffers()]
    assert [each.view("int64")[9, :2].tolist() for each in buffers] == 4 * [[8, 1]]
    cache = {
        "slots": integers(8, 9, 10),
        "positions": integers(0, 1, 3),
        "previous_slots": integers(-1, 8, 9),
    }
    engine.guard.sweep(**cache, ends_pass=False)
    engine.guard.sweep(**cache)
    with pytest.raises(GuardAlarm, match="SWEEP_K_FULL fail_reason=verify_position"):
        engine.guard.flush()
    assert engine.guard.stats().sweep_passes == 1
    with pytest.raises(IndexError, match="no group 1"):
        engine.guard.canary_buffers(1)


def test_a_forward_pass_that_raises_ends_its_step():
    engine = Engine(mode="raise")
    none = integers()
    batch = dict.fromkeys(["req_pool_indices", "input_ids", "positions", "out_cache_loc"], none)
    with pytest.raises(ZeroDivisionError), engine.guard.forward(**batch):
        raise ZeroDivisionError
    engine.prefill()


def test_a_guard_keeps_its_layers_alive_and_lets_them_go(kernels_run_as_the_tensors_live):
    rows = numpy.zeros((16, 64), dtype=numpy.uint8)
    source = RealKvSource(tensor=Moved(rows), page_size=1, num_bytes_per_token=32, read_bytes=16)
    engine = Engine(groups=[Group(slots=16, k_layers=[source])])
    alive = weakref.ref(rows)
    del rows, source
    kernels_run_as_the_tensors_live.clear()
    assert alive() is not None
    del engine
    assert alive() is None


@pytest.mark.parametrize("stop", [KeyboardInterrupt, SystemExit])
def test_a_signal_that_arrives_while_logging_is_not_swallowed(stop, monkeypatch, capfd):
    def interrupted(*_):
        raise stop

    engine = Engine()
    engine.prefill()
    monkeypatch.setattr(logging.getLogger("kvassay.guard"), "log", interrupted)
    with pytest.raises(stop):
        engine.decode(expected_input_tokens=integers(6))
    assert "fail_reason=write_token" in capfd.readouterr().err
    engine.guard.flush()


@pytest.mark.parametrize("mode", ["log", "raise"])
def test_a_guard_that_is_never_destroyed_logs_what_is_unreported_at_exit(mode):
    program = """
        import logging
        import sys
        from guard_checks import Engine, integers

        class Prefixed(logging.Formatter):
            def format(self, record):
                return "app: " + record.getMessage()

        logging.basicConfig()
        logging.root.handlers[0].setFormatter(Prefixed())
        engine = Engine(mode=sys.argv[1])
        lists = [integers(value) for value in (1, 5, 3, 11)]
        names = ["req_pool_indices", "input_ids", "positions", "out_cache_loc"]
        engine.guard.before_forward(**dict(zip(names, lists)))
    """
    done = subprocess.run(
        [sys.executable, "-B", "-c", textwrap.dedent(program), mode],
        cwd=Path(__file__).parent,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "app: kv_canary violation:" in done.stderr
    assert "leaked" not in done.stderr


@pytest.mark.parametrize(
    ("settings", "kind", "message"),
    [
        ({"mode": "on"}, ValueError, "kv_canary must be one of none/log/raise, got 'on'"),
        ({"real_kv_hash_mode": 2}, ValueError, "one of none/partial/all"),
        ({"ring_capacity": 0}, ValueError, "ring_capacity must be positive, got 0"),
        ({"ring_capacity": 1.5}, TypeError, "ring_capacity must be an integer"),
        ({"hashed_layers": [5]}, ValueError, r"hashed_layers must be in \[0, 5\)"),
        ({"req_to_token": numpy.zeros((2, 2), "int32")}, ValueError, "on a CUDA device"),
        ({"req_to_token": None}, TypeError, "req_to_token must be a tensor"),
        ({"groups": [{"slots": 4}]}, TypeError, "kvassay.guard.Group"),
    ],
)
def test_a_wrong_setting_is_named(settings, kind, message):
    with pytest.raises(kind, match=message):
        Engine(**settings)
