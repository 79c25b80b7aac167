"""Turns the live arguments of a call into a Recording."""

import dataclasses
import enum
import inspect
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy

from .._frameworks import NOT_IN_NUMPY, dtype_name, framework_of
from .._reproducer_numbers import array_of
from .._secrets import source_without_secrets
from . import NoReport
from .recording import Recording, Tensor

_NAMES_OF_THE_SCRIPT = ("torch", "numpy", "result", "got", "data", "inf", "nan")


def is_tensor(value: object) -> bool:
    return hasattr(value, "__dlpack__")


def address_of(tensor: Any) -> int:
    return int(tensor.data_ptr() if framework_of(tensor) == "torch" else tensor.ctypes.data)


def values_of(tensor: Any) -> Any:
    """A copy in NumPy. The dtypes that NumPy lacks become float32."""
    is_widened = dtype_name(tensor) in NOT_IN_NUMPY
    if framework_of(tensor) != "torch":
        return tensor.astype("float32" if is_widened else tensor.dtype)
    on_host = tensor.detach().cpu()
    return (on_host.float() if is_widened else on_host).numpy().copy()


def _addresses(tensor: Tensor) -> Any:
    cells = numpy.array([0])
    for extent, stride in zip(tensor.values.shape, tensor.strides, strict=True):
        cells = (cells[:, None] + numpy.arange(extent) * stride).ravel()
    return tensor.address + cells * tensor.item_size


class Arguments:
    """Adds to `recording` what each argument needs. `filler` is the bytes round the tensors."""

    def __init__(self, recording: Recording, filler: bytes) -> None:
        self._recording = recording
        self._filler = filler
        self._taken = {*_NAMES_OF_THE_SCRIPT, *re.findall(r"\w+", recording.function)}
        self.live: dict[str, Any] = {}  # The tensors, by their names in the script.

    def listed(
        self, signature: inspect.Signature, args: Sequence[Any], keywords: Mapping[str, Any]
    ) -> str:
        """Leaves out defaults, and names each argument whose meaning would not show otherwise."""
        parameters = signature.parameters
        leading = [each for each in parameters.values() if each.kind <= each.POSITIONAL_OR_KEYWORD]
        if len(args) > len(leading) or any(each.kind == each.POSITIONAL_ONLY for each in leading):
            names = [each.name for each in leading] + ["argument"] * len(args)
            parts = [self._source(*each) for each in zip(names, args, strict=False)]
        else:
            parts, names = [], [each.name for each in leading]
            keywords = dict(zip(names, args, strict=False)) | dict(keywords)
        for name, value in keywords.items():
            default = parameters[name].default if name in parameters else inspect.Parameter.empty
            if not is_tensor(value) and type(value) is type(default) and value == default:
                continue
            source = self._source(name, value)
            is_next = names[len(parts) :][:1] == [name] and "=" not in "".join(parts)
            parts.append(source if is_next and source == name else f"{name}={source}")
        return ", ".join(parts)

    def _source(self, name: str, value: Any) -> str:
        if is_tensor(value):
            return self._tensor(name, value)
        if isinstance(value, enum.Enum):
            return f"{self._imported(type(value))}.{value.name}"
        if isinstance(value, numpy.generic):
            return self._source(name, value.item())
        if isinstance(value, float) and not math.isfinite(value):
            return f'float("{value}")'
        if value is None or type(value) in (bool, int, float, str):
            return source_without_secrets(repr(value))
        if type(value).__module__ == "torch" and type(value).__name__ in ("dtype", "device"):
            return repr(value) if type(value).__name__ == "dtype" else f"torch.{value!r}"
        if isinstance(value, (list, tuple)) and not hasattr(value, "_fields"):
            items = ", ".join(self._source(name, each) for each in value)
            return (
                f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
            )
        if type(value) is dict:
            pairs = (f"{key!r}: {self._source(str(key), each)}" for key, each in value.items())
            return f"{{{', '.join(pairs)}}}"
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return self._object(name, value)
        raise NoReport(f"a script cannot make the {type(value).__name__} that is passed as {name}")

    def _new_name(self, wanted: str) -> str:
        name = base = wanted if wanted.isidentifier() else "tensor"
        for number in range(2, len(self._taken) + 2):
            name = f"{base}_{number}" if name in self._taken else name
        self._taken.add(name)
        return name

    def _imported(self, kind: type) -> str:
        self._recording.imports.append(f"from {kind.__module__} import {kind.__name__}")
        return kind.__name__

    def _object(self, name: str, value: Any) -> str:
        fields = {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
        signature = inspect.signature(type(value))
        given = {key: each for key, each in fields.items() if key in signature.parameters}
        made = f"{self._imported(type(value))}({self.listed(signature, (), given)})"
        name = self._new_name(name)
        self._recording.objects.append(f"{name} = {made}")
        return name

    def _tensor(self, name: str, value: Any) -> str:
        dtype, is_torch = dtype_name(value), framework_of(value) == "torch"
        if framework_of(value) != self._recording.framework or (
            not is_torch and dtype in NOT_IN_NUMPY
        ):
            raise NoReport(f"a short script cannot make the kind of tensor that {name} is")
        if is_torch:
            strides, size = tuple(value.stride()), value.element_size()
            is_pinned = not value.is_cuda and value.is_pinned()
            place = "cuda" if value.is_cuda else "pinned" if is_pinned else "cpu"
        else:
            size, place = value.itemsize, "cpu"
            strides = tuple(each // size for each in value.strides)
        gap = array_of(self._filler * 4, dtype)[0]
        made = Tensor(name, dtype, values_of(value), strides, address_of(value), size, place, gap)
        for other in self._recording.tensors:
            if numpy.intersect1d(_addresses(made), _addresses(other)).size == 0:
                continue
            layouts = {(t.address, t.dtype, t.values.shape, t.strides) for t in (made, other)}
            if len(layouts) > 1:
                raise NoReport(f"{name} and {other.name} are different views of the same memory")
            return other.name
        made.name = self._new_name(name)
        self._recording.tensors.append(made)
        self.live[made.name] = value
        return made.name
