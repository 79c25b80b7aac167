"""Keeps PyTorch's live storages, since those are the memory that a kernel may touch."""

import weakref
from typing import Any

_live: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def add(storage: Any) -> None:
    _live[id(storage)] = storage


def bounds_around(address: int) -> tuple[int, int]:
    """They are empty if no storage holds the address."""
    # The newest ones are the likeliest.
    for storage in reversed(list(_live.values())):
        first = storage.data_ptr()
        if 0 <= address - first < storage.nbytes():
            return first, first + storage.nbytes()
    return 0, 0
