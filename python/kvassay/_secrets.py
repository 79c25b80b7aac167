"""Decides which environment variables may appear in a script that is meant to be published."""

import os
import re
from pathlib import Path

# They describe the machine and not the fault. A script is always run with them, and holds none.
_OF_THE_MACHINE = re.compile(
    r"PATH|HOME|USER|LOGNAME|LANG|LC_\w+|TMPDIR|XDG_\w+|LD_\w+|PYTHON\w+|VIRTUAL_ENV|CONDA_\w+"
    r"|CC|CXX|CPATH|LIBRARY_PATH|CUDA_(HOME|PATH|VISIBLE_DEVICES|DEVICE_ORDER)|NVIDIA_\w+"
    r"|\w+_CACHE_DIR"
)
_SECRET_NAME = re.compile(
    r"SECRET|PASS|PWD|CRED|AUTH(?!OR_)|COOKIE|PRIVATE|LICEN[CS]E|SESSION|BEARER|(TOKEN|KEY)(?!S)"
    r"|(^|_)(PW|PIN|PAT|SALT|OTP|SIG)($|_)",
    re.IGNORECASE,
)
_SECRET_UNLESS_A_COUNT = re.compile("TOKENS|KEYS", re.IGNORECASE)  # As in MAX_TOKENS=256.
# A word, a number, or something as short as `sm90a` and `bfloat16`.
_PLAIN_WORD = re.compile(r"[A-Z]?[a-z]{0,15}|[A-Z]{1,16}|\d{1,10}|[a-z]{0,8}\d{1,3}[a-z]?")
_LONGEST_VALUE = 200
_SHORTEST_SECRET = 6  # A shorter one would be found by chance in ordinary text.


def is_of_the_machine(name: str) -> bool:
    return bool(_OF_THE_MACHINE.fullmatch(name)) and not _SECRET_NAME.search(name)


def may_be_published(name: str, value: str) -> bool:
    """Only a value of plain words and numbers may, and only if the name suggests no secret."""
    if _SECRET_NAME.search(name) or (_SECRET_UNLESS_A_COUNT.search(name) and not value.isdigit()):
        return False
    if len(value) > _LONGEST_VALUE or "://" in value:
        return False
    return all(_PLAIN_WORD.fullmatch(word) for word in re.split(r"[-+,;:=/._ ]", value))


def _is_a_file(value: str) -> bool:
    try:
        return value.startswith("/") and Path(value).exists()
    except OSError:
        return False


def _possible_secrets() -> dict[str, str]:
    """This process's variables that may not be published. The longest value comes first."""
    return {
        name: value
        for name, value in sorted(os.environ.items(), key=lambda item: -len(item[1]))
        if len(value) >= _SHORTEST_SECRET
        and not (may_be_published(name, value) or is_of_the_machine(name) or _is_a_file(value))
    }


def text_without_secrets(text: str) -> str:
    for name, value in _possible_secrets().items():
        text = text.replace(value, f"<the value of {name}>")
    return text


def source_without_secrets(source: str) -> str:
    """For a plug-in that sets a variable itself, as in `os.environ["HF_TOKEN"] = "..."`."""
    for name, value in _possible_secrets().items():
        if _SECRET_NAME.search(name):
            source = source.replace(repr(value), repr(f"<the value of {name}>"))
    return source
