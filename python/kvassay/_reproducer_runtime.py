"""The part of a reproducer that is the same in all. It is copied into each."""

import importlib
from collections.abc import Callable
from typing import Any

import numpy

GUARD = 4096  # Elements before and after each tensor.


class StrayWrite(AssertionError):
    pass


def returned_results(returned: Any, results: list[str], taken: dict[str, Any]) -> dict[str, Any]:
    """A kernel returns the results that it does not take, or all of them."""
    values = returned if isinstance(returned, (tuple, list)) else [returned]
    missing = [name for name in results if name not in taken]
    return dict(zip(missing if len(values) <= len(missing) else results, values, strict=False))


class Guarded:
    """A tensor in the middle of a larger buffer, whose other bytes are `filler`."""

    def __init__(self, spec: dict[str, Any], filler: bytes, framework: str, device: str) -> None:
        shape, self.is_bfloat16 = spec["shape"], spec["dtype"] == "bfloat16"
        self.dtype = numpy.dtype("uint16" if self.is_bfloat16 else spec["dtype"])
        packed = [int(numpy.prod([max(n, 1) for n in shape[d + 1 :]])) for d in range(len(shape))]
        strides, first = spec.get("strides", packed), GUARD + spec.get("offset", 0)
        self.cells = numpy.array([first])
        for dim, (extent, stride) in enumerate(zip(shape, strides, strict=True)):
            steps = spec["rows"] if dim == 0 and "rows" in spec else range(extent)
            self.cells = (self.cells[:, None] + numpy.array(steps, "int64") * stride).ravel()
        reach = sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True))
        size = (first + (reach + 1 if all(shape) else 0) + GUARD) * self.dtype.itemsize
        self.before = numpy.zeros(size, "uint8")
        if "rows" not in spec:
            self.before[0::2], self.before[1::2] = filler
        if "values" in spec:
            values = numpy.array(spec["values"], "float32" if self.is_bfloat16 else self.dtype)
            bits = values.view("uint32") >> 16 if self.is_bfloat16 else values
            self.before.view(self.dtype)[self.cells] = bits

        is_on_host = device == "cpu" or spec.get("host", False)
        module = importlib.import_module(
            "numpy" if framework == "cupy" and is_on_host else framework
        )
        if framework == "torch":
            self.buffer = module.tensor(self.before, device="cpu" if is_on_host else device)
            if is_on_host and device != "cpu":
                self.buffer = self.buffer.pin_memory()
            typed = self.buffer.view(getattr(module, spec["dtype"]))
            self.tensor = typed.as_strided(shape, strides, first)
        else:
            self.buffer = module.array(self.before)
            in_bytes = [stride * self.dtype.itemsize for stride in strides]
            typed = self.buffer.view(self.dtype)[first:]
            self.tensor = module.lib.stride_tricks.as_strided(typed, shape, in_bytes)

    def after(self) -> Any:
        buffer = self.buffer.cpu() if hasattr(self.buffer, "cpu") else self.buffer
        return numpy.asarray(buffer.get() if hasattr(buffer, "get") else buffer)

    def values(self) -> list[Any]:
        cells = self.after().view(self.dtype)[self.cells]
        return list(
            ((cells.astype("uint32") << 16).view("float32") if self.is_bfloat16 else cells).tolist()
        )

    def changed_elements(self) -> set[int]:
        return set((numpy.flatnonzero(self.after() != self.before) // self.dtype.itemsize).tolist())


def run(
    kernel: Callable[..., Any], call: dict[str, Any], filler: bytes = b"\xf5\x7f"
) -> dict[str, list[Any]]:
    """Calls the kernel, requires it to write only its outputs, and gives their values."""
    placed = {name: Guarded(spec, filler, *call["on"]) for name, spec in call["tensors"].items()}
    keywords = dict(call["keywords"])
    for name, value in [*call["items"].items(), *((n, each.tensor) for n, each in placed.items())]:
        if "[" in name:  # As in real_kv_sources[0].tensor
            argument, index, member = name.replace("].", "[").split("[")
            items = keywords[argument] = list(keywords[argument])
            items += [{} for _ in range(len(items), int(index) + 1)]
            items[int(index)][member] = value
        elif name in keywords:
            keywords[name] = value
    try:
        returned = returned_results(kernel(**keywords), call["results"], keywords)
        for name in set(call["results"]) & set(placed):
            got: Any = returned.get(name)
            tensor = placed[name].tensor
            if got is not None or name not in keywords:
                assert hasattr(got, "shape"), f"{name} was neither written nor returned"
                assert (got.dtype, got.shape) == (tensor.dtype, tensor.shape), f"{name}'s type"
                tensor[...] = got
    except SystemExit as error:
        raise RuntimeError("the kernel called exit()") from error
    finally:
        for name, each in placed.items():
            allowed = set(each.cells.tolist()) if name in call["outputs"] else set()
            stray = sorted(at - GUARD for at in each.changed_elements() - allowed)
            if stray:
                raise StrayWrite(f"{name} was written at offsets {stray[:8]}, as it must not be")
    return {name: placed[name].values() for name in call["outputs"]}


def in_rows(values: list[Any]) -> list[Any]:
    """The order of a ring's rows is free."""
    return sorted(values[at : at + 8] for at in range(0, len(values), 8))


def require_values(
    kernel: Callable[..., Any], call: dict[str, Any], expected: dict[str, list[Any]]
) -> None:
    """In `expected`, a pair is a range, and None allows anything."""
    outputs = run(kernel, call)
    for name, wanted in expected.items():
        got = outputs[name]
        if name in call["unordered"]:
            wanted, got = in_rows(wanted), in_rows(got)
        for index, (right, value) in enumerate(zip(wanted, got, strict=True)):
            is_in_range = isinstance(right, tuple) and right[0] <= value <= right[1]
            assert right in (None, value) or is_in_range, f"{name}[{index}] is {value}, not {right}"


def require_no_stray_read(
    kernel: Callable[..., Any], call: dict[str, Any], spare_rows: dict[str, list[int]]
) -> None:
    """Changes only bytes that the result does not need."""
    usual = run(kernel, call)
    for name, rows in spare_rows.items():
        spec = call["tensors"][name]
        width = spec["shape"][1]
        spec["values"] = [value ^ (at // width in rows) for at, value in enumerate(spec["values"])]
    for name, changed in run(kernel, call, filler=b"\0\0").items():
        arrange = in_rows if name in call["unordered"] else list
        was, now = str(arrange(usual[name])), str(arrange(changed))
        assert was == now, f"{name} depends on memory outside the call: {was:.300} or {now:.300}"


def require_refusal(
    kernel: Callable[..., Any], call: dict[str, Any], kind: type[Exception], message: str | None
) -> None:
    try:
        run(kernel, call)
    except StrayWrite:
        raise
    except kind as error:
        assert message in (None, str(error)), f"the message is {str(error)!r}, not {message!r}"
    else:
        raise AssertionError(f"the call ran, but should raise {kind.__name__}: {message or ''}")
