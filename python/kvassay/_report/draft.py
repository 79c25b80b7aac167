"""What the worker hands to the program that writes a report."""

import base64
import os
import pickle
from dataclasses import dataclass, field
from typing import Any

from .._reproducer import Fault

IS_WANTED = bool(os.environ.get("KVASSAY_DRAFTS_REPORT"))  # In place of the full script's draft.


def _choice_of_gpu() -> dict[str, str]:
    names = ("CUDA_VISIBLE_DEVICES", "KVASSAY_PTX_ARCH")
    return {name: os.environ[name] for name in names if name in os.environ}


@dataclass
class Draft:
    call: dict[str, Any]  # As python/native/description.cpp describes it.
    fault: Fault
    is_on_ptx: bool
    variables: dict[str, str] = field(default_factory=_choice_of_gpu)

    def as_text(self) -> str:
        return base64.b64encode(pickle.dumps(self)).decode()

    @staticmethod
    def from_text(text: str) -> "Draft":
        draft: Draft = pickle.loads(base64.b64decode(text))
        return draft
