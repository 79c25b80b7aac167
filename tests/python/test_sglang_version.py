"""SGLang's adapter checks the release that it finds."""

import pytest

from kvassay.adapters._sglang_import import is_newest_interface


@pytest.fixture
def check(tmp_path, monkeypatch):
    def with_release(version):
        folder = tmp_path / f"sglang-{version}.dist-info"
        folder.mkdir()
        (folder / "METADATA").write_text(f"Name: sglang\nVersion: {version}\n")
        monkeypatch.syspath_prepend(tmp_path)
        return is_newest_interface.__wrapped__()

    return with_release


@pytest.mark.parametrize(
    ("version", "is_newest", "held_to"),
    [
        ("0.5.17", False, ""),
        ("1.0.1", True, ""),
        ("0.5.23", False, "0.5.17"),
        ("1.2.0", True, "1.0.1"),
    ],
)
def test_a_release_that_was_never_tried_gets_a_warning(check, capsys, version, is_newest, held_to):
    assert check(version) is is_newest
    warning = capsys.readouterr().err
    assert f"held to the interface of {held_to}." in warning if held_to else warning == ""


def test_an_old_release_is_refused(check):
    with pytest.raises(ImportError, match="SGLang 0.5.16 is too old"):
        check("0.5.16")
