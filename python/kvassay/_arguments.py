"""The words with which an op declares its arguments. docs/declaring-an-op.md explains each."""

import numbers
import operator
from collections.abc import Callable, Iterable
from typing import Any, Literal

Dtypes = str | type | Iterable[object] | object  # As "float16|bfloat16", or a framework's dtypes.
Judge = Callable[..., object]


def dtype_names(dtypes: Dtypes) -> list[str]:
    listed: Any = dtypes.split("|") if isinstance(dtypes, str) else dtypes
    return [
        str(getattr(each, "__name__", each)).strip().removeprefix("torch.")
        for each in (listed if isinstance(listed, Iterable) else [listed])
    ]


def plain(value: Any) -> Any:
    """Python's own number in place of NumPy's."""
    return value.item() if hasattr(value, "item") else value


def _ends(values: tuple[float, float] | range | None) -> tuple[float, float] | None:
    if not isinstance(values, range):
        return values
    if values.step != 1:
        raise ValueError(f"`values` takes every number between two ends, and not {values}")
    return values.start, values.stop - 1


class Argument:
    """Holds its part of the spec's JSON. The harness checks that, and names any mistake."""

    def __init__(self, **fields: object) -> None:
        given = {key: value for key, value in fields.items() if value is not None}
        self.fields: dict[str, Any] = {"is": type(self).__name__, **given}
        self.judge: Judge | None = None

    def __repr__(self) -> str:
        fields = (f"{key}={value!r}" for key, value in self.fields.items() if key != "is")
        return f"{self.fields['is']}({', '.join(fields)})"


class _Tensor(Argument):
    def __init__(self, shape: str, dtypes: Dtypes | None, like: str | None, **more: object) -> None:
        names = None if dtypes is None else dtype_names(dtypes)
        super().__init__(shape=shape, dtypes=names, like=like, **more)


class In(_Tensor):
    """A tensor that the op only reads."""

    def __init__(
        self,
        shape: str,
        dtypes: Dtypes | None = None,
        *,
        like: str | None = None,
        values: tuple[float, float] | range | None = None,
        optional: bool = False,
    ) -> None:
        super().__init__(shape, dtypes, like, values=_ends(values), optional=optional or None)


class InOut(_Tensor):
    """A tensor that the op changes in place, whole or in part."""

    def __init__(
        self,
        shape: str,
        dtypes: Dtypes | None = None,
        *,
        like: str | None = None,
        values: tuple[float, float] | range | None = None,
        optional: bool = False,
        judge: Judge | None = None,
    ) -> None:
        is_judged = True if judge else None
        super().__init__(
            shape, dtypes, like, values=_ends(values), optional=optional or None, judged=is_judged
        )
        self.judge = judge


class Out(_Tensor):
    """A tensor that the op writes. A `judge` decides on it, if more than one result is right."""

    def __init__(
        self,
        shape: str,
        dtypes: Dtypes | None = None,
        *,
        like: str | None = None,
        optional: bool = False,
        judge: Judge | None = None,
    ) -> None:
        super().__init__(
            shape, dtypes, like, optional=optional or None, judged=True if judge else None
        )
        self.judge = judge


class Index(_Tensor):
    """Integers that point `into` an axis. The `skip` value is padding, and may repeat."""

    def __init__(
        self,
        shape: str,
        dtypes: Dtypes | None = None,
        *,
        into: str,
        unique: bool | Literal["row"] = False,
        skip: int | None = None,
        like: str | None = None,
        optional: bool = False,
    ) -> None:
        super().__init__(
            shape,
            dtypes,
            like,
            into=into,
            unique=unique or None,
            skip=skip,
            optional=optional or None,
        )


class Offsets(_Tensor):
    """Running sums from 0 to `total`. There is one more of them than the axis `batch` counts."""

    def __init__(
        self,
        batch: str,
        dtypes: Dtypes | None = None,
        *,
        total: str,
        like: str | None = None,
        optional: bool = False,
    ) -> None:
        super().__init__(batch, dtypes, like, total=total, optional=optional or None)


class Lengths(_Tensor):
    """Integers from `least` to `most`, each of which may be an expression in sizes."""

    def __init__(
        self,
        shape: str,
        dtypes: Dtypes | None = None,
        *,
        most: int | str,
        least: int | str = 0,
        like: str | None = None,
        optional: bool = False,
    ) -> None:
        super().__init__(shape, dtypes, like, least=least, most=most, optional=optional or None)


class PageTable(_Tensor):
    """For each request, the pages that hold its `lengths` slots. The rest of its row is junk."""

    def __init__(
        self,
        shape: str,
        dtypes: Dtypes | None = None,
        *,
        into: str,
        page: str,
        lengths: str,
        like: str | None = None,
    ) -> None:
        super().__init__(shape, dtypes, like, into=into, page=page, lengths=lengths)


class Float(Argument):
    """A real number in a closed range."""

    def __init__(self, least: float, most: float) -> None:
        super().__init__(values=[float(least), float(most)])


class Int(Argument):
    """An integer in a closed range. It is a size too, so an axis may have its name."""

    def __init__(self, least: int, most: int) -> None:
        super().__init__(values=[operator.index(least), operator.index(most)])


class Choice(Argument):
    """One of these flags, numbers or words. None may be among them."""

    def __init__(self, *values: bool | float | str | None) -> None:
        listed = [plain(each) for each in values]
        for each in listed:
            if not isinstance(each, (numbers.Real, str, type(None))):
                raise TypeError(
                    f"a Choice takes flags, numbers, strings and None, one by one; got {each!r}"
                )
        kinds = {type(each) for each in listed}
        # The harness knows values of mixed kinds by their text.
        is_mixed = not any(kinds <= alike for alike in ({bool}, {int, float}, {str}))
        self.by_text = {repr(each): each for each in listed} if is_mixed else {}
        super().__init__(values=list(self.by_text) or listed)


class Rule:
    """An error that a kernel documents: unless `holds`, it raises `raises` with this `message`.

    `holds` is an expression in sizes, and the message may name sizes in braces.
    """

    def __init__(
        self, holds: str, raises: type[Exception] = ValueError, message: str | None = None
    ) -> None:
        self.fields = {"holds": holds, "raises": error_kind(raises).__name__, "message": message}


def error_kind(kind: type[BaseException]) -> type[BaseException]:
    """The built-in exception by which the harness knows this one."""
    known = (NotImplementedError, IndexError, TypeError, ValueError, AssertionError)
    return next((each for each in known if issubclass(kind, each)), kind)
