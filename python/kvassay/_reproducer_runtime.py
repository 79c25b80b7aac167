"""The part of a reproducer that is the same in all. It is copied into each."""

import base64
import faulthandler
import importlib
import resource
import time
import zlib
from collections.abc import Callable
from typing import Any

import numpy

GUARD = 4096  # Elements before and after each tensor.
CHUNK = 1 << 20  # The bytes that are compared at once.
MOST_LEAKED_KIB = 1 << 20


class StrayWrite(AssertionError):
    pass


def returned_results(
    returned: Any, results: list[str], taken: dict[str, Any], in_place: list[str]
) -> dict[str, Any]:
    """A kernel returns the results that it does not take, or all of them.

    What it returns for a result that it must write in place does not count.
    """
    values = returned if isinstance(returned, (tuple, list)) else [returned]
    missing = [name for name in results if name not in taken]
    pairs = zip(missing if len(values) <= len(missing) else results, values, strict=False)
    return {name: value for name, value in pairs if name not in in_place}


def numbers(values: Any, dtype: Any) -> Any:
    """Many numbers are written as a string: their dtype, and their compressed bytes in base64."""
    if isinstance(values, str):
        stored_dtype, text = values.split(":")
        values = numpy.frombuffer(zlib.decompress(base64.b64decode(text)), stored_dtype)
    return numpy.array(values, dtype)


def on_host(array: Any) -> Any:
    array = array.cpu() if hasattr(array, "cpu") else array
    return numpy.asarray(array.get() if hasattr(array, "get") else array)


# NumPy lacks these dtypes, so their bits are held in integers and their values in float32.
HELD_AS = {"bfloat16": "uint16", "float8_e4m3fn": "uint8", "float8_e5m2": "uint8"}


def from_bits(cells: Any, dtype: str) -> Any:
    if dtype == "bfloat16":
        return (cells.astype("uint32") << 16).view("float32")
    if dtype == "float8_e5m2":
        return (cells.astype("uint16") << 8).view("float16").astype("float32")
    if dtype == "float8_e4m3fn":  # In a float16's fields, a value is 256 times too small.
        bits = cells.astype("uint16")
        small = ((bits & 0x80) << 8 | (bits & 0x7F) << 7).astype("uint16").view("float16")
        return numpy.where(bits & 0x7F == 0x7F, numpy.nan, small * 256).astype("float32")
    return cells


def to_bits(values: Any, dtype: str) -> Any:
    if dtype == "bfloat16":
        return values.view("uint32") >> 16
    if dtype == "float8_e5m2":
        return values.astype("float16").view("uint16") >> 8
    if dtype == "float8_e4m3fn":
        bits = (values / 256).astype("float16").view("uint16")
        return numpy.where(numpy.isnan(values), 0x7F, bits >> 8 & 0x80 | bits >> 7 & 0x7F)
    return values


class Guarded:
    """A tensor in the middle of a larger buffer, whose other bytes are `filler`."""

    def __init__(self, spec: dict[str, Any], filler: bytes, framework: str, device: str) -> None:
        shape, self.name, self.is_sparse = spec["shape"], spec["dtype"], "rows" in spec
        self.dtype = numpy.dtype(HELD_AS.get(self.name, self.name))
        packed = [int(numpy.prod([max(n, 1) for n in shape[d + 1 :]])) for d in range(len(shape))]
        strides, first = spec.get("strides", packed), GUARD + spec.get("offset", 0)
        self.cells = numpy.array([first])
        for dim, (extent, stride) in enumerate(zip(shape, strides, strict=True)):
            steps = spec["rows"] if dim == 0 and "rows" in spec else numpy.arange(extent)
            self.cells = (self.cells[:, None] + numpy.array(steps, "int64") * stride).ravel()
        reach = sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True))
        size = (first + (reach + 1 if all(shape) else 0) + GUARD) * self.dtype.itemsize
        # Zeros take no memory until they are written, so neither buffer is a copy of the other.
        self.before, data = numpy.zeros(size, "uint8"), numpy.zeros(size + 256, "uint8")
        data = data[-data.ctypes.data % 256 :][:size]  # It starts at a multiple of 256 bytes.
        for each in (self.before, data):
            if not self.is_sparse:
                each[0::2], each[1::2] = filler
            if "values" in spec:
                values = numbers(spec["values"], "float32" if self.name in HELD_AS else self.dtype)
                each.view(self.dtype)[self.cells] = to_bits(values, self.name)

        is_on_host = device == "cpu" or spec.get("host", False)
        module = importlib.import_module(
            "numpy" if framework == "cupy" and is_on_host else framework
        )
        if framework == "torch":
            self.buffer = module.from_numpy(data).to("cpu" if is_on_host else device)
            if is_on_host and device != "cpu":
                self.buffer = self.buffer.pin_memory()
            typed = self.buffer.view(getattr(module, spec["dtype"]))
            self.tensor = typed.as_strided(shape, strides, first)
        else:
            self.buffer = module.asarray(data)
            in_bytes = [stride * self.dtype.itemsize for stride in strides]
            typed = self.buffer.view(self.dtype)[first:]
            self.tensor = module.lib.stride_tricks.as_strided(typed, shape, in_bytes)
            if self.name in HELD_AS:
                self.tensor = self.tensor.view(
                    getattr(importlib.import_module("ml_dtypes"), self.name)
                )

    def values(self) -> Any:
        elements = self.buffer.reshape(-1, self.dtype.itemsize)[self.cells]
        return from_bits(on_host(elements).ravel().view(self.dtype), self.name)

    def changed_elements(self) -> Any:
        """A sparse tensor may span gigabytes, and is compared only at its ends and its values."""
        starts = numpy.arange(0, len(self.before), CHUNK)
        if self.is_sparse:
            used = self.cells * self.dtype.itemsize // CHUNK * CHUNK
            starts = numpy.unique([*starts[:1], *starts[-2:], *numpy.unique(used)])
        changed = [
            at + numpy.flatnonzero(on_host(self.buffer[at:][:CHUNK]) != self.before[at:][:CHUNK])
            for at in starts.tolist()
        ]
        return numpy.concatenate(changed) // self.dtype.itemsize


def wait_for_all_streams(framework: str, device: str) -> None:
    if device != "cpu":
        cuda = importlib.import_module(framework).cuda
        (cuda if framework == "torch" else cuda.Device()).synchronize()


def check_for_stray_writes(placed: dict[str, Guarded], outputs: list[str]) -> None:
    complaints = []
    for name, each in placed.items():
        changed = each.changed_elements()
        stray = changed[~numpy.isin(changed, each.cells)] if name in outputs else changed
        if len(stray) > 0:
            offsets = (numpy.unique(stray[:64])[:8] - GUARD).tolist()
            complaints.append(f"{name} was written at offsets {offsets}, as it must not be")
    if complaints:
        raise StrayWrite("; ".join(complaints))


def call_with(kernel: Callable[..., Any], call: dict[str, Any], placed: dict[str, Guarded]) -> None:
    """Calls the kernel, and copies the results that it returns into their tensors."""
    keywords = dict(call["keywords"])
    for name, value in [*call["items"].items(), *((n, each.tensor) for n, each in placed.items())]:
        if "[" in name:  # As in real_kv_sources[0].tensor
            argument, index, member = name.replace("].", "[").split("[")
            items = keywords[argument] = list(keywords[argument])
            items += [{} for _ in range(len(items), int(index) + 1)]
            items[int(index)][member] = value
        elif name in keywords:
            keywords[name] = value
    returned = returned_results(kernel(**keywords), call["results"], keywords, call["in_place"])
    wait_for_all_streams(*call["on"])
    for name in set(call["results"]) & set(placed):
        got: Any = returned.get(name)
        tensor = placed[name].tensor
        if got is not None or name not in keywords:
            assert hasattr(got, "shape"), f"{name} was neither written nor returned"
            is_alike = (got.dtype, got.shape) == (tensor.dtype, tensor.shape)
            assert is_alike, f"{name} has the wrong dtype or shape"
            tensor[...] = got


def run(
    kernel: Callable[..., Any], call: dict[str, Any], filler: bytes = b"\xf5\x7f"
) -> dict[str, Any]:
    """Calls the kernel, requires it to write only its outputs, and gives their values."""
    placed = {name: Guarded(spec, filler, *call["on"]) for name, spec in call["tensors"].items()}
    faulthandler.dump_traceback_later(call["timeout"] + call["compile_time"], exit=True)
    try:
        call_with(kernel, call, placed)
    except SystemExit as error:
        raise RuntimeError("the kernel called exit()") from error
    finally:
        faulthandler.cancel_dump_traceback_later()
        check_for_stray_writes(placed, call["outputs"])
    return {name: placed[name].values() for name in call["outputs"]}


def peak_memory_in_kib() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def repeat(check: Callable[[], None], call: dict[str, Any], times: int, seconds: float) -> None:
    """A fault may show in only one call of many. The repeats stop early if the kernel leaks."""
    check()
    call["compile_time"] = 0
    end = time.monotonic() + seconds
    most_memory = peak_memory_in_kib() + MOST_LEAKED_KIB
    for _ in range(times - 1):
        if time.monotonic() > end or peak_memory_in_kib() > most_memory:
            break
        check()


def in_order(name: str, values: Any, call: dict[str, Any]) -> Any:
    """The order of a ring's rows is free, so they are sorted."""
    if name not in call["unordered"]:
        return values
    rows = values.reshape(-1, call["tensors"][name]["shape"][-1])
    return rows[numpy.lexsort(rows.T[::-1])].ravel()


def require_values(
    kernel: Callable[..., Any], call: dict[str, Any], expected: dict[str, dict[str, Any]]
) -> None:
    """An output must hold its `values`, or else values from `low` to `high`.

    The positions in `unspecified` may hold anything, and those in `non_finite` infinity or NaN.
    """
    outputs = run(kernel, call)
    for name, wanted in expected.items():
        got = in_order(name, outputs[name], call)
        if "values" in wanted:
            low = high = in_order(name, numbers(wanted["values"], got.dtype), call)
        else:
            low, high = numbers(wanted["low"], "float64"), numbers(wanted["high"], "float64")
        is_right = ((low <= got) & (got <= high)) | (numpy.isnan(low) & numpy.isnan(got))
        is_right[numbers(wanted.get("unspecified", []), "int64")] = True
        non_finite = numbers(wanted.get("non_finite", []), "int64")
        is_right[non_finite] = ~numpy.isfinite(got[non_finite])
        if not is_right.all():
            at = is_right.argmin()
            right = low[at] if low[at] == high[at] else f"from {low[at]} to {high[at]}"
            right = "infinite or NaN" if at in non_finite else right
            raise AssertionError(f"{name}[{at}] is {got[at]}, not {right}")


def require_precision(
    kernel: Callable[..., Any], call: dict[str, Any], name: str, usual_errors: Any
) -> None:
    """Beyond its leeway, each value's error should be within its spread, in the mean."""
    at, exact, leeway, spread = numbers(usual_errors, "float64").reshape(-1, 4).T
    errors = abs(run(kernel, call)[name][at.astype("int64")] - exact)
    rms = numpy.sqrt(numpy.mean((numpy.maximum(errors - leeway, 0) / spread) ** 2))
    excess = rms / (1 + 6 / numpy.sqrt(len(at)))
    assert excess <= 1, f"{name} has {excess:.2f} times the RMS error that float32 sums may give"


def require_no_stray_read(
    kernel: Callable[..., Any], call: dict[str, Any], spare_rows: dict[str, list[int]]
) -> None:
    """Changes only bytes that the result does not need."""
    usual = run(kernel, call)
    for name, rows in spare_rows.items():
        spec = call["tensors"][name]
        values = spec["values"] = numbers(spec["values"], spec["dtype"])
        values ^= numpy.isin(numpy.arange(len(values)) // max(spec["shape"][1], 1), rows)
    for name, changed in run(kernel, call, filler=b"\0\0").items():
        was, now = in_order(name, usual[name], call), in_order(name, changed, call)
        is_same = numpy.array_equal(was, now, equal_nan=True)
        assert is_same, f"{name} depends on memory outside the call: {was} or {now}"


def require_refusal(
    kernel: Callable[..., Any], call: dict[str, Any], kind: type[Exception], message: str | None
) -> None:
    has_run = f"the call ran, but should raise {kind.__name__}: {message or ''}"
    try:
        run(kernel, call)
    except StrayWrite as written:
        if written.__context__ is not None:  # The kernel raised an error, and wrote all the same.
            raise
        raise StrayWrite(f"{has_run}; {written}") from None
    except kind as error:
        assert message in (None, str(error)), f"the message is {str(error)!r}, not {message!r}"
    else:
        raise AssertionError(has_run)
