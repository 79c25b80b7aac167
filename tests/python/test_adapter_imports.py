"""An adapter skips a kernel that a release lacks, and never one that fails to import."""

import sys

import pytest

from kvassay import Unsupported
from kvassay.adapters._imports import Kernels, skip_init

FILES = {
    "peer/__init__.py": "",
    "peer/norm.py": "def rms(): return 'ran'",
    "peer/needy.py": "import a_package_that_is_missing",
    "peer/incomplete.py": "import peer.lost",
    "peer/mismatched.py": "from os import a_name_that_is_missing",
    "peer/faulty.py": "import os\nos.a_name_that_is_missing",
}


@pytest.fixture(autouse=True)
def peer(tmp_path, monkeypatch):
    (tmp_path / "peer").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    for name in [each for each in sys.modules if each.partition(".")[0] == "peer"]:
        del sys.modules[name]


@pytest.mark.parametrize("module", ["peer.norm", "peer.newer", "peer.newer.norm"])
def test_what_the_release_lacks_is_skipped(module):
    assert Kernels("peer.norm").rms() == "ran"
    with pytest.raises(Unsupported, match=f"^this release has no {module}.layer$"):
        Kernels(module).layer()


@pytest.mark.parametrize(
    "module", ["peer.needy", "peer.incomplete", "peer.mismatched", "peer.faulty", "absent.norm"]
)
def test_a_broken_installation_is_no_skip(module):
    with pytest.raises((ImportError, AttributeError)):
        Kernels(module).rms()


def test_only_a_project_that_is_missing_altogether_stops_the_plug_in():
    skip_init("peer.newer", "peer")
    skip_init("peer.newer.ops", "peer")
    with pytest.raises(ModuleNotFoundError, match="pip install absent-python"):
        skip_init("absent", "absent-python")
