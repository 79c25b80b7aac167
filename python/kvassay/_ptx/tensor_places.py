"""Makes PyTorch's tensors on the CPU pass for tensors on a GPU, so that host code runs as it is."""

from collections.abc import Callable, Container
from typing import Any

import torch
from torch._ops import OpOverload, OpOverloadPacket
from torch.overrides import TorchFunctionMode
from torch.utils._device import _device_constructors
from torch.utils._pytree import tree_leaves

from . import machine, storages

GPU = torch.device("cuda", 0)
_CPU = torch.device("cpu")
_MOST_JUNK_BYTES = 1 << 28  # Filling more would take memory that the kernel may never touch.
_UNWRITTEN = {torch.empty, torch.empty_like, torch.empty_strided, torch.Tensor.new_empty}


# These put no work on the GPU, so a dependent launch after them may overlap the launch before.
_WITHOUT_WORK = {
    "__get__", "__len__", "data_ptr", "detach", "dim", "element_size", "empty", "empty_like",
    "is_contiguous", "new_empty", "numel", "size", "stride", "untyped_storage", "view",
}  # fmt: skip
# These take tensors of the host beside those of the GPU.
_MAY_MIX = {
    "__set__", "__setitem__", "_foreach_copy_", "_has_compatible_shallow_copy_type", "copy_",
    "expand_as", "index_put", "index_put_", "is_same_size", "is_set_to", "new_tensor", "reshape_as",
    "resize_as_", "result_type", "tensor_split", "view_as",
}  # fmt: skip


def _place_of(tensor: torch.Tensor) -> torch.device | None:
    """Its storage holds it, so that views share it. Compiled code makes tensors that have none."""
    if tensor.layout != torch.strided:
        return None
    return getattr(tensor.untyped_storage(), "_kvassay_place", None)


def _placed(tensor: torch.Tensor, on_host: bool) -> torch.Tensor:
    if tensor.layout == torch.strided:
        tensor.untyped_storage()._kvassay_place = _CPU if on_host else GPU
        if not on_host:
            storages.add(tensor.untyped_storage())
    return tensor


def _is_on_host(tensor: torch.Tensor) -> bool:
    return _place_of(tensor) is _CPU


def _tensors_in(values: Any) -> list[torch.Tensor]:
    return [each for each in tree_leaves(values) if isinstance(each, torch.Tensor)]


def place(arguments: dict[str, Any], on_host: Container[str]) -> None:
    """Puts a call's tensors on the GPU, but for those that its op has on the host."""
    for name, value in arguments.items():
        for tensor in _tensors_in(value):
            _placed(tensor, name in on_host)
            if name in on_host:
                _pinned(tensor)


def is_beyond_kernels(tensor: torch.Tensor) -> bool:
    return _is_on_host(tensor) and not hasattr(tensor.untyped_storage(), "_kvassay_is_pinned")


def _pinned(tensor: torch.Tensor) -> torch.Tensor:
    tensor.untyped_storage()._kvassay_is_pinned = True
    storages.add(tensor.untyped_storage())
    return tensor


_QUERIES: dict[Any, Callable[[bool], Any]] = {
    torch.Tensor.is_cuda.__get__: lambda is_on_host: not is_on_host,
    torch.Tensor.is_cpu.__get__: lambda is_on_host: is_on_host,
    torch.Tensor.device.__get__: lambda is_on_host: _CPU if is_on_host else GPU,
    torch.Tensor.get_device: lambda is_on_host: -1 if is_on_host else 0,
}


def _names_host(device: Any) -> bool:
    return not isinstance(device, int) and bool(torch.device(device).type == "cpu")


def _moved(tensor: torch.Tensor, to_host: bool) -> torch.Tensor:
    return tensor if _is_on_host(tensor) == to_host else _placed(tensor.clone(), to_host)


def _converted(tensor: torch.Tensor, *options: Any, **keywords: Any) -> torch.Tensor:
    """What `Tensor.to` gives."""
    to_host = _is_on_host(tensor)
    if options and isinstance(options[0], torch.Tensor):
        to_host = _is_on_host(options[0])
    elif options and isinstance(options[0], str | int | torch.device):
        to_host, options = _names_host(options[0]), (_CPU, *options[1:])
    elif keywords.get("device") is not None:
        to_host, keywords["device"] = _names_host(keywords["device"]), _CPU
    return _placed(_moved(tensor, to_host).to(*options, **keywords), to_host)


_MOVES: dict[Any, Callable[..., torch.Tensor]] = {
    torch.Tensor.to: _converted,
    torch.Tensor.type_as: _converted,
    torch.Tensor.cpu: lambda tensor, *_, **__: _moved(tensor, to_host=True),
    torch.Tensor.cuda: lambda tensor, *_, **__: _moved(tensor, to_host=False),
    torch.Tensor.pin_memory: lambda tensor, *_: _pinned(tensor),
}


def _check_devices(function: Any, inputs: list[torch.Tensor]) -> None:
    """Raises what PyTorch would for tensors that are on the wrong side."""
    name = getattr(function, "__name__", "")
    if not any(_place_of(each) is GPU for each in inputs):
        return
    if name in ("numpy", "__array__"):
        raise TypeError("a tensor on the GPU cannot become a NumPy array; call .cpu() first")
    # Indices may be on the host, and a user's own op decides for itself.
    is_lookup = name == "__getitem__" and not _is_on_host(inputs[0])
    if is_lookup or name in _MAY_MIX or isinstance(function, OpOverload | OpOverloadPacket):
        return
    # A number on the host, in a tensor with no axes, goes with any tensor.
    if any(_is_on_host(each) and each.dim() > 0 for each in inputs):
        raise RuntimeError(f"{name} was given tensors on two devices, the GPU and the CPU")


_defaults: list[torch.device] = []  # The device that `set_default_device` has named, if any.


def _set_default_device(device: Any) -> None:
    _defaults[:] = [] if device is None else [_CPU if _names_host(device) else GPU]


class OnGpu(TorchFunctionMode):  # type: ignore[misc]
    """A tensor is on the GPU unless it was made for the host, or only from tensors that were."""

    def __torch_function__(
        self, function: Any, _: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        keywords = dict(kwargs or {})
        if function in _QUERIES:
            return _QUERIES[function](_is_on_host(args[0]))
        if getattr(function, "__name__", "") not in _WITHOUT_WORK:
            machine.separate_launches()
        if function in _MOVES:
            return _MOVES[function](*args, **keywords)
        is_pinned = keywords.pop("pin_memory", False)
        if keywords.get("device") is None and _defaults and function in _device_constructors():
            keywords["device"] = _defaults[0]
        device = keywords.get("device")
        if device is not None and (isinstance(device, int) or torch.device(device).type == "cuda"):
            keywords["device"] = _CPU
        inputs = _tensors_in((args, keywords))
        for tensor in inputs:
            if _place_of(tensor) is None and tensor.layout == torch.strided:
                storages.add(tensor.untyped_storage())
        if device is None:
            _check_devices(function, inputs)
        result = function(*args, **keywords)
        if function in _UNWRITTEN and result.untyped_storage().nbytes() <= _MOST_JUNK_BYTES:
            result.untyped_storage().fill_(machine.junk_byte())
        on_host = all(map(_is_on_host, inputs)) if device is None else _names_host(device)
        for tensor in _tensors_in(result):
            if _place_of(tensor) is None:
                _placed(tensor, on_host)
        if device is not None and isinstance(result, torch.Tensor):
            result = _moved(result, on_host)  # It may be the very tensor that was given.
        return _pinned(result) if is_pinned else result


def follow_tensors() -> None:
    """From now on, each new tensor has a place."""
    from_numpy = torch.from_numpy
    torch.from_numpy = lambda array: _placed(from_numpy(array), on_host=True)
    torch.set_default_device = _set_default_device
    torch.get_default_device = lambda: _defaults[0] if _defaults else _CPU
    machine.serve_framework(storages.bounds_around)
    OnGpu().__enter__()
