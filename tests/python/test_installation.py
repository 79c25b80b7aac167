"""`cmake --install` and the .deb give a command that works with the checkout gone."""

import json
import re
import shutil
import stat

import pytest
from installations import BUILD, ROOT, install, run, run_without_checkout


@pytest.fixture(scope="module")
def deb(tmp_path_factory):
    if not shutil.which("dpkg-shlibdeps"):
        pytest.skip("no dpkg-shlibdeps")
    folder = tmp_path_factory.mktemp("package")
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder, cwd=folder, umask=0o077)
    (package,) = folder.glob("kvassay_*.deb")
    return package


@pytest.fixture(scope="module", params=["cmake", "deb"])
def prefix(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    if request.param == "cmake":
        return install(BUILD, folder)
    run("dpkg-deb", "--extract", request.getfixturevalue("deb"), folder)
    return folder / "usr"


@pytest.fixture
def kvassay(prefix, tmp_path):
    """The command as a link in some folder of the PATH would give it."""
    link = tmp_path / "kvassay"
    link.symlink_to(prefix / "bin/kvassay")
    return lambda *words, **options: run_without_checkout(link, *words, cwd=tmp_path, **options)


def test_it_fuzzes_replays_and_times(kvassay):
    assert "No findings" in kvassay("fuzz", "--backend", "emulator", "--time", 2, "--until-tested")
    assert " 0 failed" in kvassay("replay", "--backend", "emulator")
    assert "No alarm" in kvassay("simulate", "--backend", "emulator", "--steps", 20)
    assert "Saved in" in kvassay("bench", "--backend", "reference", "--filter", "scatter/8x512")


def test_the_manual_s_links_to_cases_work(prefix):
    assert (prefix / "share/doc/kvassay/corpus/topk_get/error-start_len-minus-one.json").is_file()


def test_a_finding_names_its_source_line(kvassay, prefix, tmp_path):
    example = (prefix / "share/doc/kvassay/examples/scatter.cu").read_text()
    (tmp_path / "wrong.cu").write_text(example.replace("[bounds[0] + ", "[bounds[1] + "))
    kvassay("build", "wrong.cu", "-o", "wrong.so")
    found = kvassay(
        "fuzz", "--plugin", "wrong.so", "--backend", "ptx", "--time", 3, "--seed", 1, status=1
    )
    assert "at wrong.cu:" in found


def test_a_night_has_its_corpus_properties_and_coverage(kvassay, tmp_path):
    only = ("--backend", "emulator", "--op", "scatter_req_token_ids", "--skip", "benchmarks")
    kvassay("nightly", "--time", 30, "--out", "night", *only)
    night = json.loads((tmp_path / "night/summary.json").read_text())
    passed = {stage["name"]: stage["passed"] for stage in night["stages"]}
    assert passed["corpus"] > 0 and passed["properties"] > 0
    assert night["coverage"]


def test_no_link_search_path_or_text_names_the_checkout(prefix):
    for path in filter(lambda path: not path.is_dir(), prefix.rglob("*")):
        assert not path.is_symlink(), path
        content = path.read_bytes()
        # Debug lines and assertions do hold the names of source files, which nothing opens.
        if content.startswith(b"\x7fELF"):
            for paths in re.findall(r"PATH\).*\[(.*)\]", run("readelf", "--dynamic", path)):
                assert all(each.startswith("$ORIGIN") for each in paths.split(":")), path
        elif path.suffix != ".a":
            assert f"{ROOT}/".encode() not in content, path


def test_the_headers_lie_in_one_folder(prefix):
    assert [path.name for path in (prefix / "include").iterdir()] == ["kvassay"]


def test_the_package_says_what_it_needs(deb):
    def field(name):
        return run("dpkg-deb", "--field", deb, name).strip()

    assert run(BUILD / "bin/kvassay", "--version").split() == [field("Package"), field("Version")]
    assert "libc6" in field("Depends")
    assert "cuda" not in field("Depends")
    # Built with the fetched tools it holds these, and built with the system's it asks for them.
    contents = run("dpkg-deb", "--contents", deb)
    for library in ("libbenchmark", "libfmt", "libstdc++"):
        assert (library in field("Depends")) != (f"/lib/kvassay/{library}.so" in contents)
    if "/libexec/kvassay/llvm-symbolizer" not in contents:
        assert "/llvm-symbolizer" in run("dpkg-query", "--listfiles", field("Recommends"))


def test_the_package_is_roots_and_for_all_to_read(deb):
    entries = [line.split() for line in run("dpkg-deb", "--contents", deb).splitlines()]
    modes = {stat.filemode(mode) for mode in (0o100644, 0o100755, 0o040755, 0o120777)}
    assert [entry for entry in entries if entry[0] not in modes or entry[1] != "root/root"] == []
    assert "./usr/share/doc/kvassay/copyright" in [entry[-1] for entry in entries]
