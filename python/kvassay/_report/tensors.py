"""Writes the statements that make one tensor of a script, in PyTorch or in NumPy."""

import math
from typing import Any

import numpy

from .patterns import formula_for
from .recording import ALIGNMENT, Tensor

_FEW = 16  # So many values are plainer as a list than in any other form.


def _nearest(number: float, dtype: str) -> float:
    """What a literal becomes in a tensor of float16, bfloat16 or float32."""
    with numpy.errstate(over="ignore"):
        single = numpy.float32(number)
        if dtype == "bfloat16":
            bits = int(single.view("uint32"))
            return float(
                numpy.uint32((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view("float32")
            )
        # PyTorch rounds to float16 by way of float32, and NumPy at once. Both must be right.
        direct = numpy.array(number, dtype).item()
        return float(direct) if direct == single.astype(dtype) else math.nan


def literal(value: Any, dtype: str = "") -> str:
    """The shortest one that gives exactly this value in that dtype, or without one in Python."""
    number = value.item()
    if not isinstance(number, float):
        return repr(number)
    if not math.isfinite(number):
        return f'float("{number}")'
    if dtype in ("float16", "bfloat16", "float32"):
        rounded = (float(f"{number:.{digits}g}") for digits in range(1, 10))
        # PyTorch refuses to fill a tensor with a number that is past its dtype's largest.
        fitting = (each for each in rounded if abs(each) <= abs(number) or abs(number) < 60_000)
        number = next((each for each in fitting if _nearest(each, dtype) == number), number)
    return "-0.0" if repr(number) == "-0.0" else repr(number).removesuffix(".0")


def _listed(values: Any, dtype: str) -> str:
    if values.ndim == 0:
        return literal(values, dtype)
    return f"[{', '.join(_listed(each, dtype) for each in values)}]"


def _is_uniform(values: Any) -> bool:
    return bool(values.tobytes() == values.ravel()[:1].tobytes() * values.size)


class TensorWriter:
    """`reach` lists positions, counted from the first element, that its memory must also hold."""

    def __init__(self, tensor: Tensor, framework: str, reach: tuple[int, ...]) -> None:
        self._tensor, self._framework, self._is_watched = tensor, framework, bool(reach)
        # Along an axis with a stride of 0, the values are made once.
        self._values = tensor.values[
            (*(slice(None if stride else 1) for stride in tensor.strides), ...)
        ]
        unit = ALIGNMENT // tensor.item_size
        self.offset = tensor.address % ALIGNMENT // tensor.item_size
        self.offset += -(min([0, *reach]) // unit) * unit
        axes = zip(tensor.values.shape, tensor.strides, strict=True)
        last = sum((extent - 1) * stride for extent, stride in axes) if tensor.values.size else -1
        self._span = self.offset + max([last, *reach]) + 1

    def statements(self, *, is_in_file: bool) -> list[str]:
        """With `is_in_file`, they take the values from the dictionary `data`."""
        tensor, name = self._tensor, self._tensor.name
        shape = tensor.values.shape
        packed = tuple(math.prod(max(n, 1) for n in shape[d + 1 :]) for d in range(len(shape)))
        is_packed = tensor.strides == packed and self.offset == 0
        if (is_packed or not tensor.values.size) and not self._is_watched:
            return [f"{name} = {self._made(tensor.values, is_in_file)}"]
        is_one_fill = _is_uniform(self._values) and self._values.size == self._span
        gap = self._values.flat[0] if is_one_fill else tensor.gap
        memory = self._filled((self._span,), gap)
        lines = [f"{name}_memory = {memory}"] if self._is_watched else []
        memory = f"{name}_memory" if self._is_watched else memory
        if self._framework == "torch":
            offset = f", {self.offset}" if self.offset else ""
            view = f"{memory}.as_strided({self._values.shape}, {tensor.strides}{offset})"
        else:
            offset = str(self.offset * tensor.item_size)
            strides = tuple(each * tensor.item_size for each in tensor.strides)
            layout = f"{memory}, {offset}, {strides}"
            view = f'numpy.ndarray({self._values.shape}, "{tensor.dtype}", {layout})'
        lines.append(f"{name} = {view}")
        if not _is_uniform(self._values):
            lines.append(f"{name}[...] = {self._made(self._values, is_in_file)}")
        elif self._values.size and self._values.flat[0].tobytes() != gap.tobytes():
            lines.append(f"{name}[...] = {literal(self._values.flat[0], tensor.dtype)}")
        if self._values.shape != shape:
            lines.append(f"{name} = {self._framework}.broadcast_to({name}, {shape})")
        return lines

    def values_for_file(self) -> Any:
        return self._values

    def count_listed(self) -> int:
        """How many values the statements would have to list."""
        is_short = _is_uniform(self._values) or self._formula(self._values)
        return 0 if is_short else int(self._values.size)

    def _options(self) -> str:
        if self._framework == "numpy":
            return f'dtype="{self._tensor.dtype}"'
        place = {"cuda": ', device="cuda"', "pinned": ", pin_memory=True", "cpu": ""}
        return f"dtype=torch.{self._tensor.dtype}{place[self._tensor.place]}"

    def _filled(self, shape: tuple[int, ...], value: Any) -> str:
        text = literal(value, self._tensor.dtype)
        if function := {"0": "zeros", "False": "zeros", "1": "ones", "True": "ones"}.get(text):
            size = shape[0] if len(shape) == 1 else shape
            return f"{self._framework}.{function}({size}, {self._options()})"
        return f"{self._framework}.full({shape}, {text}, {self._options()})"

    def _formula(self, values: Any) -> str | None:
        """An expression of the right shape. A plug-in may have transposed a patterned tensor."""
        if values.size <= _FEW or self._tensor.place == "pinned":
            return None
        in_order = list(range(values.ndim))
        for order in (in_order, sorted(in_order, key=lambda axis: -self._tensor.strides[axis])):
            turned = values.transpose(order)
            if formula := formula_for(turned.ravel(), f"{self._framework}.arange({values.size})"):
                formula = f"({formula})" if " " in formula else formula
                formula += f".reshape{turned.shape}" if values.ndim > 1 else ""
                method = "permute" if self._framework == "torch" else "transpose"
                back = tuple(map(order.index, in_order))
                return f"{formula}.{method}{back}" if order != in_order else formula
        return None

    def _made(self, values: Any, is_in_file: bool) -> str:
        tensor = self._tensor
        if _is_uniform(values):
            return self._filled(values.shape, values.flat[0] if values.size else numpy.int8(0))
        reshape = f".reshape{values.shape}" if values.ndim > 1 else ""
        if formula := self._formula(values):
            if self._framework == "numpy":
                return f'{formula}.astype("{tensor.dtype}")'
            return f'{formula}.to("{tensor.place}", torch.{tensor.dtype})'
        make = "torch.tensor" if self._framework == "torch" else "numpy.array"
        if is_in_file:
            return f'{make}(data["{tensor.name}"], {self._options()})'
        if values.size <= _FEW:
            return f"{make}({_listed(values, tensor.dtype)}, {self._options()})"
        return f"{make}({_listed(values.ravel(), tensor.dtype)}, {self._options()}){reshape}"
